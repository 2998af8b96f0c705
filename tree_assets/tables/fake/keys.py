"""New keys in the form of the real ones.

A form has one alphabet for each position, so a key is a number in a mixed radix. New keys are the numbers
`start + stride * n`, an arithmetic series without a real key: it begins above them all, or passes between them.
"""

import math
import string
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from tree_assets.tables.categorical import factorized
from tree_assets.tables.fake.shuffle import hashed_integers, shuffled
from tree_assets.tables.fake.words import joined

_MAX_COUNT = 10**18  # leaves room in 64 bits for a series to run on
_MAX_LENGTH = 200
_MIN_KEYS_PER_CHARACTER = 20  # keys to a character, before a position is taken to hold those characters alone
_CLASSES = (string.digits, string.ascii_uppercase, string.ascii_lowercase)
_HEXADECIMAL = (string.digits + "abcdef", string.digits + "ABCDEF")


@dataclass(frozen=True)
class KeyForm:
    """The pattern of a column of keys, and a series of keys in that pattern that are not in use."""

    prefix: str
    alphabets: list[str]
    padded: bool  # false if the key is a number that is written without leading zeros
    start: int
    stride: int

    @classmethod
    def fit(cls, values: pd.Series, counting: bool) -> Self:
        """The form of these keys. If `counting`, new keys count upward from above the real ones where they fit."""
        keys = pd.Series(factorized(values)[1])
        prefix = _common_prefix(keys)
        rest = keys.str.slice(len(prefix))
        if len(keys) and rest.str.fullmatch(r"[0-9]{1,18}").all() and (counting or not prefix):
            numbers, lengths = rest.astype("int64[pyarrow]").to_numpy(np.int64), rest.str.len()
            padded, width = bool(rest.str.match("0.").any()), int(lengths.max())
            fixed = lengths.min() == width
            lowest = 10 ** (width - 1) if fixed and not padded else 0
            capacity = min(10**width if padded or fixed else 2**63, largest_integer(values.dtype))
            return cls(prefix, [string.digits] * width, padded, *_free_series(numbers, lowest, capacity, counting))
        characters = _commonest_shape(keys)
        alphabets = [_alphabet(position) for position in characters.T]
        counter = _counter(alphabets)
        numbers = np.zeros(len(characters), np.int64)
        for position in counter:
            points = _code_points(alphabets[position])
            numbers = numbers * len(points) + np.searchsorted(points, characters[:, position])
        return cls("", alphabets, True, *_free_series(numbers, 0, _capacity(alphabets), counting=False))

    def keys(self, groups: np.ndarray, seed: int) -> pd.Series:
        """A key for each group number. Distinct groups get distinct keys."""
        if self.stride > 1:
            within = max(_capacity(self.alphabets) - self.start, 0) // self.stride
            groups = shuffled(groups, within, seed, "keys", self.start)
        numbers = self.start + self.stride * groups
        if not self.padded:
            return joined(self.prefix, numbers)
        counter = _counter(self.alphabets)
        characters = np.empty((len(groups), len(self.alphabets)), np.uint32)
        for position, alphabet in reversed(list(enumerate(self.alphabets))):
            if position in counter:
                numbers, digits = np.divmod(numbers, len(alphabet))
            else:
                digits = hashed_integers(groups, len(alphabet), seed, "keys", position)
            characters[:, position] = _code_points(alphabet)[digits]
        body = pd.Series(characters.view(f"U{len(self.alphabets)}")[:, 0], dtype="str")
        if not numbers.any():
            return joined(self.prefix, body)
        # More keys than the form has room for: it grows by a digit or so.
        split = next((position for position, alphabet in enumerate(self.alphabets) if len(alphabet) > 1), 0)
        carried = joined(numbers).where(numbers > 0, "")
        return joined(self.prefix, body.str.slice(0, split), carried, body.str.slice(split))


def _common_prefix(keys: pd.Series) -> str:
    if not len(keys):
        return ""
    first, last = keys.min(), keys.max()
    common = first[: next((position for position, (a, b) in enumerate(zip(first, last, strict=False)) if a != b), None)]
    return common.rstrip(string.digits) if len(keys) > 1 else ""


def largest_integer(dtype: Any) -> int:
    """The highest key that a dtype can hold."""
    if dtype.kind not in "iuf":
        return _MAX_COUNT
    dtype = getattr(dtype, "numpy_dtype", dtype)
    return 2 ** (np.finfo(dtype).nmant + 1) if dtype.kind == "f" else min(int(np.iinfo(dtype).max), 2**63 - 1)


def _commonest_shape(keys: pd.Series) -> np.ndarray:
    """The code points, (keys, positions), of those keys that have their punctuation where most do."""
    keys = keys[keys.str.contains("[0-9A-Za-z]")].str.slice(0, _MAX_LENGTH)
    if not len(keys):
        keys = pd.Series(["000000"], dtype="str")
    shapes = keys.str.replace(r"[\pL\pN]", "x", regex=True)
    texts = keys[shapes == shapes.value_counts().idxmax()].to_numpy(str)
    return texts.view(np.uint32).reshape(len(texts), -1)


def _alphabet(points: np.ndarray) -> str:
    seen = set(map(chr, pd.unique(points)))
    if len(points) >= _MIN_KEYS_PER_CHARACTER * len(seen) or not any(map(str.isalnum, seen)):
        return "".join(sorted(seen))
    if len(seen) == 1 and len(points) >= 5:
        return seen.pop()
    for hexadecimal in _HEXADECIMAL:
        if seen <= set(hexadecimal) and not any(seen <= set(group) for group in _CLASSES):
            return hexadecimal
    return "".join(sorted(seen.union(*(group for group in _CLASSES if not seen.isdisjoint(group)))))


def _code_points(alphabet: str) -> np.ndarray:
    return np.array([ord(character) for character in alphabet], np.uint32)


def _counter(alphabets: list[str]) -> range:
    """The last positions, as many as a 64-bit number can count through. Earlier ones are filled at random."""
    first, count = len(alphabets), 1
    while first and (count := count * len(alphabets[first - 1])) <= _MAX_COUNT:
        first -= 1
    return range(first, len(alphabets))


def _capacity(alphabets: list[str]) -> int:
    return math.prod(len(alphabets[position]) for position in _counter(alphabets))


def _free_series(taken: np.ndarray, lowest: int, capacity: int, counting: bool) -> tuple[int, int]:
    """The start and stride of a series that avoids `taken`, and if possible has as many members below `capacity`."""
    count, highest = len(taken), int(taken.max())
    unit = 10 ** max(len(str(highest - int(taken.min()))) - 1, 1)
    above = (highest // unit + 1) * unit + 1  # a round number, so that it does not give the highest key away
    if counting and above + count <= capacity:
        return above, 1
    rng = np.random.default_rng(count)
    tens = count // 160
    while (stride := 10 * tens + 7) * count <= capacity - lowest:  # with a stride that ends in 7, the last digit varies
        free = np.flatnonzero(np.bincount((taken - lowest) % stride, minlength=stride) == 0)
        if len(free):
            return lowest + int(rng.choice(free)), stride
        tens += 1 + tens // 8
    return above, 1
