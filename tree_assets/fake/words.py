"""Word lists without the source's words. A value that contains such a word cannot be a real value."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from importlib import import_module
from typing import Any
from zlib import crc32

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from faker.decode import unidecode

from tree_assets.core.seeds import stream
from tree_assets.fake.locales import name_parts
from tree_assets.fake.shuffle import hashed_integers
from tree_assets.frames.categorical import source_digest

_MIN_WORDS, _MAX_WORDS = 50, 500
_MAX_FILLER_WORDS = 60
_ROWS_AT_ONCE = 200_000


@lru_cache(maxsize=8192)  # Each table and each draw spells the same few thousand names.
def romanized(word: str) -> str:
    """A word in the letters a to z, as in an email address."""
    return "".join(filter(str.isalpha, unidecode(word).lower()))


def distinct_texts(column: pd.Series) -> Iterator[pa.Array]:
    """Yield the distinct texts in each batch of a column's rows."""
    for start in range(0, len(column), _ROWS_AT_ONCE):
        yield pc.unique(pa.array(column.iloc[start : start + _ROWS_AT_ONCE].dropna().astype("str"), pa.large_string()))


def words_in(columns: Iterable[pd.Series]) -> set[str]:
    """Every word of these columns, romanized."""
    words: set[str] = set()
    for texts in (texts for column in columns for texts in distinct_texts(column)):
        tokens = pc.list_flatten(pc.split_pattern_regex(pc.utf8_lower(texts), r"[^\pL\pM]+"))
        words.update(pc.unique(tokens).to_pylist())
    foreign = [word for word in words if not word.isascii()]
    return words.union(romanized(part) for word in foreign for part in name_parts(word))


def unused_words(tiers: Iterable[Iterable[str]], used: set[str]) -> list[str]:
    """Choose words that are not in `used`, and add them to it. They come from each tier in turn, then from blends."""
    rng, known = stream(len(used), "words"), []
    free: dict[str, str] = {}
    for tier in tiers:
        known += sorted(tier)
        free |= {plain: word for word in known if (plain := romanized(word)) and plain not in used}
        if len(free) >= 2 * _MIN_WORDS:
            break
    wanted = 2 * (_MIN_WORDS if len(free) > _MIN_WORDS else _MAX_WORDS // 2)
    while len(free) < wanted:  # The source is large, or was itself made with Faker.
        blends = [_blend(*pair) for pair in rng.choice(known, (wanted - len(free) + 10, 2)).tolist()]
        new = {plain: word for word in blends if (plain := romanized(word)) and plain not in used and plain not in free}
        free |= new
        known += [] if new else [a + b.lower() for a, b in rng.choice(known, (len(known), 2)).tolist()]
    chosen = random_half(sorted(free), sum(crc32(word.encode()) for word in used))[:_MAX_WORDS]
    used.update(chosen)
    return [free[plain] for plain in chosen]


def unused_values(candidates: Iterable[str], texts: pd.Series) -> list[str]:
    """Choose candidates whose letters match no real text, so that they differ from it whatever digits they get."""
    values = sorted(set(candidates))
    hashes = pd.Series(letter_hashes(pd.Series(values, dtype="str")))
    is_free = ~hashes.isin(letter_hashes(texts.drop_duplicates())) & ~hashes.duplicated()
    return random_half([values[i] for i in np.flatnonzero(is_free)], source_digest([texts]))


def letter_hashes(texts: pd.Series) -> np.ndarray:
    """A hash of each text's letters, in lower case."""
    letters = texts.astype("str").str.replace(r"\PL+", "", regex=True).str.lower()
    return pd.util.hash_array(letters.to_numpy(object), categorize=False)


def filler_words(texts: pd.Series) -> list[str]:
    """Lorem ipsum words that are not in `texts`."""
    latin = import_module("faker.providers.lorem.la").Provider.word_list
    return unused_words([{word for word in latin if len(word) > 3}], words_in([texts]))


def choose_words(words: Sequence[str], groups: np.ndarray, seed: int, *stream_key: str | int) -> pd.Series:
    """A pseudorandom word for each group."""
    return words_at(words, hashed_integers(groups, len(words), seed, *stream_key))


def filler_text(words: Sequence[str], sizes: np.ndarray, groups: np.ndarray, seed: int, name: str) -> pd.Series:
    """For each group, a capitalized word and as many more as fit into its size, in characters."""
    lengths = np.array(list(map(len, words)))
    chosen = [hashed_integers(groups, len(words), seed, name, 0).astype(np.int32) + len(words)]
    room = sizes - lengths[chosen[0] - len(words)]
    for position in range(1, _MAX_FILLER_WORDS):
        picks = hashed_integers(groups, len(words), seed, name, position).astype(np.int32)
        if not (fits := lengths[picks] < room).any():
            break
        room -= (lengths[picks] + 1) * fits
        chosen.append(np.where(fits, picks, -1))
    is_chosen = (places := np.column_stack(chosen)) >= 0
    spellings = pa.array([*words, *map(str.capitalize, words)], pa.large_string())
    texts = pa.LargeListArray.from_arrays(np.r_[0, is_chosen.sum(axis=1).cumsum()], spellings.take(places[is_chosen]))
    return pd.Series(pc.binary_join(texts, pa.scalar(" ", pa.large_string())), dtype="str")


def words_at(words: Sequence[str], positions: np.ndarray) -> pd.Series:
    """The word at each position, as a column of text."""
    return pd.Series(pd.array(words, dtype="str").take(positions))


def joined(*parts: Any) -> pd.Series:
    """Concatenate, row by row, columns of text, arrays of integers and single strings."""
    texts = [pa.scalar(part) if isinstance(part, str) else pa.array(part) for part in (*parts, "")]
    return pd.Series(pc.binary_join_element_wise(*(text.cast(pa.large_string()) for text in texts)), dtype="str")


def _blend(a: str, b: str) -> str:
    return a[: (len(a) + 1) // 2] + b[len(b) // 2 :].lower()


def random_half(free: list[str], secret: int) -> list[str]:
    """Keep a secret half of the unused words. If a model held them all, the missing ones would reveal the source's."""
    return [free[i] for i in stream(secret, "half").permutation(len(free))[: len(free) // 2]]
