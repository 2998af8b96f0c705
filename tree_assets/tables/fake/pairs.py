"""Barring the pairs of a first and a last name that real people have, without saying which those are.

Pairs are hashed into buckets, and whole buckets are barred: those of the real pairs, and a secret half of the others.
So a pair that is barred is at most twice as likely to be real as it seemed before, and a single name is never barred.
"""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tree_assets.core.seeds import stream
from tree_assets.tables.fake.locales import name_parts
from tree_assets.tables.fake.words import distinct_texts, romanized

_MIN_BUCKETS = 4096
_BUCKETS_PER_PAIR = 4


def bar_pairs(names: Sequence[str], columns: Iterable[pd.Series], secret: int) -> str:
    """Choose the buckets to bar.

    Parameters
    ----------
    names : sequence of str
        The first and last names that may be paired.
    columns : iterable of Series
        Real texts. Any two of the names that stand in one text are a real pair, in either order.
    secret : int
        A digest of the source, which chooses the other buckets.

    Returns
    -------
    str
        A bit for each bucket, in hexadecimal.
    """
    words, real = pd.Index(sorted(set(map(romanized, names))), dtype="str"), np.empty(0, np.uint64)
    for texts in (texts for column in columns for texts in distinct_texts(column)):
        real = np.union1d(real, _pairs_in(texts, words))
    buckets = max(_MIN_BUCKETS, 1 << (_BUCKETS_PER_PAIR * len(real)).bit_length())
    is_barred = stream(secret, "barred pairs").random(buckets) < 0.5
    is_barred[real % np.uint64(buckets)] = True
    return np.packbits(is_barred).tobytes().hex()


def free_pairs(first: Sequence[str], last: Sequence[str], barred: str) -> np.ndarray:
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
    spellings = spellings[spellings.isin(words)]
    listed = pd.DataFrame({"token": spellings.index, "word": _hashed(spellings.tolist())})
    found = pd.DataFrame({"text": pc.list_parent_indices(split), "token": tokens.indices}).merge(listed, on="token")
    pairs = found.merge(found, on="text")
    left, right = pairs["word_x"].to_numpy(), pairs["word_y"].to_numpy()
    return pd.util.hash_array((left + right)[left < right])


def _hashed(words: list[str]) -> np.ndarray:
    return pd.util.hash_array(np.array(words, object), categorize=False)
