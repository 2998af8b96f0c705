"""Invented people, named as in the source's country."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Self

import numpy as np
import pandas as pd

from tree_assets.core.seeds import stream
from tree_assets.tables.fake.locales import NameLists, all_name_lists, likeliest_names, name_parts
from tree_assets.tables.fake.pairs import bar_pairs, free_pairs
from tree_assets.tables.fake.shuffle import hashed_integers, shuffled
from tree_assets.tables.fake.words import romanized, unused_words, words_at, words_in
from tree_assets.tables.frames import sample_of

FEMALE, MALE, EITHER = 1, 0, -1
_MIN_NAMES, _MAX_NAMES = 100, 1_000  # in each list
_MIN_PEOPLE = 2_500


@dataclass(frozen=True)
class People:
    """A locale's first and last names, whoever has them in the source. Without lists for women, theirs are the same."""

    first: list[str]
    last: list[str]
    female_first: list[str] = field(default_factory=list)
    female_last: list[str] = field(default_factory=list)
    barred: str = ""  # the pairs that no one gets, from `bar_pairs`

    @classmethod
    def avoiding(cls, lists: NameLists, real: Callable[[], Iterable[pd.Series]], secret: int) -> Self:
        """People whose two names stand together in none of the texts that each call of `real` gives."""
        (first, female_first), (last, female_last) = _public_names(lists, "first"), _public_names(lists, "last")
        names = [*first, *last, *female_first, *female_last]
        people = cls(first, last, female_first, female_last, bar_pairs(names, real(), secret))
        if people.capacity >= _MIN_PEOPLE:
            return people
        # The lists are short, or the source has nearly every pair, as a large one that Faker made does.
        used = words_in(real()).union(map(romanized, names))
        blended = [known + unused_words([known], used) if known else [] for known in (last, female_last)]
        return replace(people, last=blended[0], female_last=blended[1])

    @property
    def capacity(self) -> int:
        """How many people can be told apart by their names."""
        return min(len(pairs) for _, _, pairs in self._by_sex)

    def names(self, groups: np.ndarray, seed: int, person: int, sexes: np.ndarray) -> tuple[pd.Series, pd.Series]:
        """A first and a last name for each group. Groups below `capacity` get distinct pairs.

        `person` tells apart the people of one row, and `sexes` holds FEMALE, MALE or EITHER for each group.
        """
        key = ("names", person) if person else ("names",)
        is_female = np.where(sexes == EITHER, hashed_integers(groups, 2, seed, *key, "sex"), sexes) == FEMALE
        drawn = []
        for first, last, pairs in self._by_sex:
            i, j = np.divmod(pairs[shuffled(groups % len(pairs), len(pairs), seed, *key)], len(last))
            drawn.append((words_at(first, i), words_at(last, j)))
        (his_first, his_last), (her_first, her_last) = drawn
        return his_first.mask(is_female, her_first), his_last.mask(is_female, her_last)

    @cached_property
    def _by_sex(self) -> list[tuple[list[str], list[str], np.ndarray]]:
        lists = [(self.first, self.last), (self.female_first or self.first, self.female_last or self.last)]
        return [(first, last, free_pairs(first, last, self.barred)) for first, last in lists]


def names_like(*columns: pd.Series) -> NameLists:
    """The locale of the names in these columns. Where some are in another script, addresses in Latin do not count."""
    samples = [sample_of(column).dropna().astype("str").drop_duplicates().head(500) for column in columns]
    samples = [texts for texts in samples if not texts.str.contains("@").any()] or samples
    return likeliest_names([part for texts in samples for text in texts for part in name_parts(text)])


@cache
def _public_names(lists: NameLists, part: str) -> tuple[list[str], list[str]]:
    """Men's names, and women's if the locale has others for them. No two are spelt alike in an email address."""
    by_sex: list[dict[str, str]] = [{}, {}]
    for names, sex in zip(by_sex, ("male", "female"), strict=True):
        for tier in _tiers(lists, f"{sex}_{part}"):
            names |= {plain: name for name in sorted(tier) if (plain := romanized(name))}
            if len(names) >= _MIN_NAMES:
                break
    men, women = list(by_sex[0].values()), [name for plain, name in by_sex[1].items() if plain not in by_sex[0]]
    men, women = (stream(0, "names").permutation(names)[:_MAX_NAMES].tolist() for names in (men, women))
    return men, women if len(women) >= _MIN_NAMES / 10 else []


def _tiers(lists: NameLists, part: str) -> Iterator[frozenset[str]]:
    """The locale's names, then those of other countries with its language."""
    yield getattr(lists, part)
    kin = ("en_US", "en_GB", "en_NZ") if lists.locale.startswith("en") else lists.locale[:2]
    for other in all_name_lists():
        if other.locale.startswith(kin) and other.script == lists.script == "LATIN":
            yield getattr(other, part)
