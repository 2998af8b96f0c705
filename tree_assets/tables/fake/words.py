"""Faker's words, less those that the source uses. A value that holds one of them cannot be a real value."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tree_assets.core.seeds import stream
from tree_assets.tables.fake.shuffle import hashed_integers, shuffled

STREETS = ["Street", "Road", "Avenue", "Lane", "Drive", "Way", "Court", "Place"]
_KEPT = 500
_MIN_WORDS = 50
_ROWS_AT_ONCE = 200_000


@dataclass(frozen=True)
class People:
    """First and last names that the source does not use."""

    first: list[str]
    last: list[str]

    @classmethod
    def excluding(cls, columns: Sequence[pd.Series]) -> Self:
        if not columns:
            return cls([], [])
        return cls(*_unused([faker_names("first_names"), faker_names("last_names")], columns))

    def names(self, groups: np.ndarray, seed: int) -> tuple[pd.Series, pd.Series]:
        """A first and a last name for each group, the same in every column. No pair returns until all are used."""
        pairs = len(self.first) * len(self.last)
        first, last = np.divmod(shuffled(groups % pairs, pairs, seed, "names"), len(self.last))
        return _taken(self.first, first), _taken(self.last, last)


@cache
def faker_names(part: str) -> list[str]:
    """Faker's English `first_names` or `last_names`."""
    providers = (import_module(f"faker.providers.person.{locale}").Provider for locale in ("en_US", "en_GB", "en_NZ"))
    names = {name for provider in providers for name in getattr(provider, part)}
    return sorted(name for name in names if name.isascii() and name.isalpha())


def filler_words(texts: pd.Series) -> list[str]:
    """Lorem ipsum words that are not in `texts`."""
    latin = import_module("faker.providers.lorem.la").Provider.word_list
    return _unused([sorted({word for word in latin if len(word) > 3})], [texts])[0]


def one_of(words: Sequence[str], groups: np.ndarray, seed: int, *stream_key: str | int) -> pd.Series:
    """A pseudorandom word for each group."""
    return _taken(words, hashed_integers(groups, len(words), seed, *stream_key))


def joined(*parts: Any) -> pd.Series:
    """Concatenate, row by row, columns of text, arrays of integers and single strings."""
    texts = [pa.scalar(part) if isinstance(part, str) else pa.array(part) for part in (*parts, "")]
    return pd.Series(pc.binary_join_element_wise(*(text.cast(pa.large_string()) for text in texts)), dtype="str")


def _taken(words: Sequence[str], positions: np.ndarray) -> pd.Series:
    return pd.Series(pd.array(words, dtype="str").take(positions))


def _unused(pools: list[list[str]], columns: Sequence[pd.Series]) -> list[list[str]]:
    rng = stream(0, "words")
    used = _used([word for pool in pools for word in pool], columns)
    free = [[word for word in pool if word.lower() not in used] for pool in pools]
    if min(map(len, free)) < _MIN_WORDS:  # the source is large, or was itself made with Faker: join words in pairs
        compounds = [sorted({a + b.lower() for a, b in rng.choice(pool, (_KEPT, 2)).tolist()}) for pool in pools]
        return _unused(compounds, columns)
    return [rng.permutation(pool)[:_KEPT].tolist() for pool in free]


def _used(words: Iterable[str], columns: Sequence[pd.Series]) -> set[str]:
    wanted, used = pa.array({word.lower() for word in words}, pa.large_string()), set()
    for column in columns:
        for start in range(0, len(column), _ROWS_AT_ONCE):
            texts = pc.utf8_lower(pc.unique(pa.array(column.iloc[start : start + _ROWS_AT_ONCE].astype("str"))))
            tokens = pc.list_flatten(pc.ascii_split_whitespace(pc.replace_substring_regex(texts, "[^a-z ]+", " ")))
            used.update(wanted.filter(pc.is_in(wanted, tokens)).to_pylist())
    return used
