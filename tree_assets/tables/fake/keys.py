"""New keys in the form of the real ones.

A form is a row of alphabets, one for each place, so a key is a number in a mixed base. New keys are the numbers
`start + stride * n`, a series that no real key is on: it either begins above them all, or slips between them.
"""

import math
import string
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from tree_assets.tables.categorical import factorized
from tree_assets.tables.fake.shuffle import picks, shuffled
from tree_assets.tables.fake.words import joined

_MAX_COUNT = 10**18  # leaves room in 64 bits for a series to run on
_MAX_PLACES = 200
_ATTESTED = 20  # keys to a character, before a place is taken to hold those characters alone
_CLASSES = (string.digits, string.ascii_uppercase, string.ascii_lowercase)
_HEXADECIMAL = (string.digits + "abcdef", string.digits + "ABCDEF")


@dataclass(frozen=True)
class KeyForm:
    prefix: str
    alphabets: list[str]
    padded: bool  # false if the key is a number that is written without leading zeros
    start: int
    stride: int

    @classmethod
    def of(cls, values: pd.Series, counting: bool) -> Self:
        """The form of these keys. If `counting`, new keys count upward from above the real ones where there is room."""
        keys = pd.Series(factorized(values)[1])
        prefix = _common_prefix(keys)
        rest = keys.str.slice(len(prefix))
        if len(keys) and rest.str.fullmatch(r"[0-9]{1,18}").all() and (counting or not prefix):
            numbers, lengths = rest.astype("int64[pyarrow]").to_numpy(np.int64), rest.str.len()
            padded, width = bool(rest.str.match("0.").any()), int(lengths.max())
            fixed = lengths.min() == width
            lowest = 10 ** (width - 1) if fixed and not padded else 0
            room = min(10**width, integer_room(values.dtype)) if padded or fixed else integer_room(values.dtype)
            return cls(prefix, [string.digits] * width, padded, *_free_series(numbers, lowest, room, counting))
        characters = _commonest_shape(keys)
        alphabets = [_alphabet(place) for place in characters.T]
        counter = _counter(alphabets)
        numbers = np.zeros(len(characters), np.int64)
        for place in counter:
            points = _code_points(alphabets[place])
            numbers = numbers * len(points) + np.searchsorted(points, characters[:, place])
        return cls("", alphabets, True, *_free_series(numbers, 0, _room(alphabets), counting=False))

    def keys(self, owners: np.ndarray, seed: int) -> pd.Series:
        if self.stride > 1:
            within = max(_room(self.alphabets) - self.start, 0) // self.stride
            owners = shuffled(owners, within, seed, "keys", self.start)
        numbers = self.start + self.stride * owners
        if not self.padded:
            return joined(self.prefix, numbers)
        counter = _counter(self.alphabets)
        characters = np.empty((len(owners), len(self.alphabets)), np.uint32)
        for place, alphabet in reversed(list(enumerate(self.alphabets))):
            if place in counter:
                numbers, digits = np.divmod(numbers, len(alphabet))
            else:
                digits = picks(owners, len(alphabet), seed, "keys", place)
            characters[:, place] = _code_points(alphabet)[digits]
        body = pd.Series(characters.view(f"U{len(self.alphabets)}")[:, 0], dtype="str")
        if not numbers.any():
            return joined(self.prefix, body)
        # More keys than the form has room for: it grows by a digit or so.
        split = next((place for place, alphabet in enumerate(self.alphabets) if len(alphabet) > 1), 0)
        carried = joined(numbers).where(numbers > 0, "")
        return joined(self.prefix, body.str.slice(0, split), carried, body.str.slice(split))


def _common_prefix(keys: pd.Series) -> str:
    if not len(keys):
        return ""
    first, last = keys.min(), keys.max()
    common = first[: next((place for place, (a, b) in enumerate(zip(first, last, strict=False)) if a != b), None)]
    return common.rstrip(string.digits) if len(keys) > 1 else ""


def integer_room(dtype: Any) -> int:
    """The highest key that a dtype can hold."""
    if dtype.kind not in "iuf":
        return _MAX_COUNT
    dtype = getattr(dtype, "numpy_dtype", dtype)
    return 2 ** (np.finfo(dtype).nmant + 1) if dtype.kind == "f" else min(int(np.iinfo(dtype).max), 2**63 - 1)


def _commonest_shape(keys: pd.Series) -> np.ndarray:
    """The code points, (keys, places), of those keys that have their punctuation where most do."""
    keys = keys[keys.str.contains("[0-9A-Za-z]")].str.slice(0, _MAX_PLACES)
    if not len(keys):
        keys = pd.Series(["000000"], dtype="str")
    shapes = keys.str.replace(r"[\pL\pN]", "x", regex=True)
    texts = keys[shapes == shapes.value_counts().idxmax()].to_numpy(str)
    return texts.view(np.uint32).reshape(len(texts), -1)


def _alphabet(points: np.ndarray) -> str:
    seen = set(map(chr, pd.unique(points)))
    if len(points) >= _ATTESTED * len(seen) or not any(map(str.isalnum, seen)):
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
    """The last places, as many as a 64-bit number can count through. Earlier ones are filled at random."""
    first, count = len(alphabets), 1
    while first and (count := count * len(alphabets[first - 1])) <= _MAX_COUNT:
        first -= 1
    return range(first, len(alphabets))


def _room(alphabets: list[str]) -> int:
    return math.prod(len(alphabets[place]) for place in _counter(alphabets))


def _free_series(taken: np.ndarray, lowest: int, room: int, counting: bool) -> tuple[int, int]:
    """The start and stride of a series that avoids `taken`, and if possible has as many members below `room`."""
    count, highest = len(taken), int(taken.max())
    unit = 10 ** max(len(str(highest - int(taken.min()))) - 1, 1)
    above = (highest // unit + 1) * unit + 1  # a round number, so that it does not give the highest key away
    if counting and above + count <= room:
        return above, 1
    rng = np.random.default_rng(count)
    tens = count // 160
    while (stride := 10 * tens + 7) * count <= room - lowest:  # with a stride that ends in 7, the last digit varies
        free = np.flatnonzero(np.bincount((taken - lowest) % stride, minlength=stride) == 0)
        if len(free):
            return lowest + int(rng.choice(free)), stride
        tens += 1 + tens // 8
    return above, 1
