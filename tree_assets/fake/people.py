"""Invented people, with names from the source's country, and never a real person's first and last name together."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tree_assets.core.seeds import stream
from tree_assets.fake.locales import NameLists, all_name_lists, likeliest_names, name_parts
from tree_assets.fake.shuffle import hashed_integers, shuffled
from tree_assets.fake.words import distinct_texts, romanized, unused_words, words_at, words_in
from tree_assets.frames.columns import sample_of

FEMALE, MALE, EITHER = 1, 0, -1
_MIN_NAMES, _MAX_NAMES = 100, 1_000  # in each list
_MIN_PEOPLE = 2_500
_MIN_BUCKETS = 4096
_BUCKETS_PER_PAIR = 4


@dataclass(frozen=True)
class People:
    """A locale's first and last names, whether or not the source has them. An empty list for women means the men's."""

    first: list[str]
    last: list[str]
    female_first: list[str] = field(default_factory=list)
    female_last: list[str] = field(default_factory=list)
    barred: str = ""  # the pairs of names that are never used, from `_bar_pairs`

    @classmethod
    def avoiding(cls, lists: NameLists, real: Callable[[], Iterable[pd.Series]], secret: int) -> Self:
        """Choose people whose first and last name appear together in none of the texts that `real()` yields."""
        (first, female_first), (last, female_last) = _public_names(lists, "first"), _public_names(lists, "last")
        names = [*first, *last, *female_first, *female_last]
        people = cls(first, last, female_first, female_last, _bar_pairs(names, real(), secret))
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
        return [(first, last, _free_pairs(first, last, self.barred)) for first, last in lists]


def names_like(*columns: pd.Series) -> NameLists:
    """Detect the locale of the names in these columns. Columns of email addresses count only if there is no other."""
    samples = [sample_of(column).dropna().astype("str").drop_duplicates().head(500) for column in columns]
    samples = [texts for texts in samples if not texts.str.contains("@").any()] or samples
    return likeliest_names([part for texts in samples for text in texts for part in name_parts(text)])


@cache
def _public_names(lists: NameLists, part: str) -> tuple[list[str], list[str]]:
    """List men's names, and women's if the locale has separate ones. No two are the same once romanized."""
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


def _bar_pairs(names: Sequence[str], columns: Iterable[pd.Series], secret: int) -> str:
    """Choose which pairs of a first and a last name are never invented, without revealing which of them are real.

    Pairs are hashed into buckets, and whole buckets are barred: those of the real pairs, and a secret half of the
    others. So a barred pair is at most twice as likely to be real as it seemed before.

    `names` are the names that may be paired, and `columns` hold real texts. Any two names that stand in one text are a
    real pair. `secret` seeds the choice of the other buckets. The result has a bit for each bucket, in hexadecimal.
    """
    words, real = pd.Index(sorted(set(map(romanized, names))), dtype="str"), np.empty(0, np.uint64)
    for texts in (texts for column in columns for texts in distinct_texts(column)):
        real = np.union1d(real, _pairs_in(texts, words))
    buckets = max(_MIN_BUCKETS, 1 << (_BUCKETS_PER_PAIR * len(real)).bit_length())
    is_barred = stream(secret, "barred pairs").random(buckets) < 0.5
    is_barred[real % np.uint64(buckets)] = True
    return np.packbits(is_barred).tobytes().hex()


def _free_pairs(first: Sequence[str], last: Sequence[str], barred: str) -> np.ndarray:
    """The pairs that are not barred, each as `i * len(last) + j` for the names `first[i]` and `last[j]`."""
    if not barred:
        return np.arange(len(first) * len(last))
    is_barred = np.unpackbits(np.frombuffer(bytes.fromhex(barred), np.uint8)).astype(bool)
    left, right = np.meshgrid(*(_hashed(list(map(romanized, names))) for names in (first, last)), indexing="ij")
    buckets = pd.util.hash_array((left + right).ravel()) % np.uint64(len(is_barred))
    return np.flatnonzero(~is_barred[buckets] & (left != right).ravel())


def _pairs_in(texts: pa.Array, words: pd.Index) -> np.ndarray:
    split = pc.split_pattern_regex(pc.utf8_lower(texts), r"[^\pL\pM]+")
    tokens = pc.dictionary_encode(pc.list_flatten(split))
    distinct = pd.Series(tokens.dictionary, dtype="str")
    foreign = distinct[~distinct.str.isascii()].map(lambda token: list(map(romanized, name_parts(token)))).explode()
    spellings = pd.concat([distinct, foreign.astype("str")])
    spellings = spellings[words.get_indexer(pd.Index(spellings)) >= 0]
    listed = pd.DataFrame({"token": spellings.index, "word": _hashed(spellings.tolist())})
    found = pd.DataFrame({"text": pc.list_parent_indices(split), "token": tokens.indices}).merge(listed, on="token")
    pairs = found.merge(found, on="text")
    left, right = pairs["word_x"].to_numpy(), pairs["word_y"].to_numpy()
    return pd.util.hash_array((left + right)[left < right])


def _hashed(words: list[str]) -> np.ndarray:
    return pd.util.hash_array(np.array(words, object), categorize=False)
