"""Invented people, named as in the source's country."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Self

import numpy as np
import pandas as pd

from tree_assets.tables.fake.locales import NameLists, all_name_lists, likeliest_names, name_parts
from tree_assets.tables.fake.shuffle import hashed_integers, shuffled
from tree_assets.tables.fake.words import unused_words, words_at, words_in
from tree_assets.tables.frames import sample_of

FEMALE, MALE, EITHER = 1, 0, -1


@dataclass(frozen=True)
class People:
    """First and last names that the source does not use. Without a list of their own, women's are the same."""

    first: list[str]
    last: list[str]
    female_first: list[str] = field(default_factory=list)
    female_last: list[str] = field(default_factory=list)

    @classmethod
    def excluding(cls, columns: Sequence[pd.Series], others: Iterable[pd.Series] = ()) -> Self:
        """Names from the locale of these columns, of which none is a word in any of them or of `others`."""
        if not columns:
            return cls([], [])
        lists, used = names_like(*columns), words_in(chain(columns, others))
        last = unused_words(_tiers(lists, "male_last"), used)
        first = unused_words(_tiers(lists, "male_first"), used)
        female = [
            unused_words(_tiers(lists, f"female_{part}"), used) if differs else []
            for part, differs in (
                ("first", lists.male_first != lists.female_first),
                ("last", lists.male_last != lists.female_last),
            )
        ]
        return cls(first, last, *female)

    @property
    def capacity(self) -> int:
        """How many people can be told apart by their names."""
        return min(len(first) * len(last) for first, last in self._by_sex)

    def names(self, groups: np.ndarray, seed: int, person: int, sexes: np.ndarray) -> tuple[pd.Series, pd.Series]:
        """A first and a last name for each group. Groups below `capacity` get distinct pairs.

        `person` tells apart the people of one row, and `sexes` holds FEMALE, MALE or EITHER for each group.
        """
        key = ("names", person) if person else ("names",)
        is_female = np.where(sexes == EITHER, hashed_integers(groups, 2, seed, *key, "sex"), sexes) == FEMALE
        drawn = []
        for first, last in self._by_sex:
            pairs = len(first) * len(last)
            i, j = np.divmod(shuffled(groups % pairs, pairs, seed, *key), len(last))
            drawn.append((words_at(first, i), words_at(last, j)))
        (his_first, his_last), (her_first, her_last) = drawn
        return his_first.mask(is_female, her_first), his_last.mask(is_female, her_last)

    @property
    def _by_sex(self) -> list[tuple[list[str], list[str]]]:
        return [(self.first, self.last), (self.female_first or self.first, self.female_last or self.last)]


def names_like(*columns: pd.Series) -> NameLists:
    """The locale of the names in these columns. Where some are in another script, addresses in Latin do not count."""
    samples = [sample_of(column).dropna().astype("str").drop_duplicates().head(500) for column in columns]
    samples = [texts for texts in samples if not texts.str.contains("@").any()] or samples
    return likeliest_names([part for texts in samples for text in texts for part in name_parts(text)])


def _tiers(lists: NameLists, part: str) -> Iterator[frozenset[str]]:
    """The locale's names, then those of other countries with its language."""
    yield getattr(lists, part)
    kin = ("en_US", "en_GB", "en_NZ") if lists.locale.startswith("en") else lists.locale[:2]
    for other in all_name_lists():
        if other.locale.startswith(kin) and other.script == lists.script == "LATIN":
            yield getattr(other, part)
