"""New keys in the form of the real ones.

A form has one alphabet for each position, so a key is a number in a mixed radix. New keys are the numbers
`start + stride * n`, an arithmetic series without a real key: it begins above them all, or passes between them.
"""

import math
import string
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from tree_assets.fake.shuffle import hashed_integers, shuffled
from tree_assets.fake.words import joined
from tree_assets.frames.categorical import factorized

_MAX_COUNT = 10**18  # This leaves room in 64 bits for a series to overflow its form.
_MAX_LENGTH = 200
_MIN_KEYS_PER_CHARACTER = 20  # With this many keys for each character seen at a position, no other is allowed there.
_MIN_KEYS = 5  # What this many keys have in common identifies nobody, so it may be copied.
_NEARLY_ALL = 0.95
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
    largest: int | None = None  # what the keys' type can hold, if they are numbers

    @classmethod
    def fit(
        cls, values: pd.Series, counting: bool, fixed_width: bool = False, others: Iterable[pd.Series] = ()
    ) -> Self:
        """Fit the form that most of these keys have, with a series that avoids all of them and all `others`.

        If `counting`, new keys count upward from above the real ones, where there is room. With `fixed_width`, they
        have the commonest length, even if they are numbers.
        """
        keys = pd.Series(factorized(values)[1])
        prefix = _prefix_of_numbers(keys)
        if prefix is not None and (counting or not prefix) and not fixed_width:
            return cls._of_numbers(keys, prefix, largest_integer(values.dtype), counting, others)
        alphabets = [_alphabet(position) for position in _commonest_shape(keys).T]
        if len(alphabets) > 18 and keys.str.fullmatch("[1-9][0-9]*").all():  # A number would lose a leading zero.
            alphabets[0] = alphabets[0].removeprefix("0")
        taken = _used_numbers(partial(_numbers_in_form, alphabets=alphabets), keys, others)
        return cls("", alphabets, True, *_free_series(taken, 0, _capacity(alphabets), counting=False))

    @classmethod
    def avoiding(cls, taken: np.ndarray, width: int) -> Self:
        """Numbers of up to `width` digits, scattered among those that are `taken`."""
        return cls("", [string.digits] * width, False, *_free_series(taken, 0, 10**width, counting=False))

    @classmethod
    def _of_numbers(
        cls, keys: pd.Series, prefix: str, largest: int, counting: bool, others: Iterable[pd.Series]
    ) -> Self:
        def digits_of(texts: pd.Series) -> pd.Series:
            rests = texts[texts.str.startswith(prefix)].str.slice(len(prefix))
            return rests[rests.str.fullmatch("[0-9]{1,18}")]

        def numbers_of(texts: pd.Series) -> np.ndarray:
            return digits_of(texts).astype("int64[pyarrow]").to_numpy(np.int64)

        digits, numbers = digits_of(keys), _used_numbers(numbers_of, keys, others)
        lengths = digits.str.len()[~_is_far_above(numbers_of(keys))]
        is_fixed = (
            lengths.value_counts(normalize=True).iloc[0] >= _NEARLY_ALL and (lengths > lengths.median()).sum() <= 1
        )
        width = int(lengths.median() if is_fixed else lengths.max())
        padded = bool(digits[digits.str.len() == width].str.match("0.").any())
        lowest = 10 ** (width - 1) if is_fixed and not padded else 0
        capacity = min(10**width, largest) if padded or is_fixed else largest
        return cls(prefix, [string.digits] * width, padded, *_free_series(numbers, lowest, capacity, counting), largest)

    def between(self, columns: Iterable[pd.Series]) -> Self:
        """The same form of fixed width, with a series that avoids the keys of all these columns."""
        taken = _used_numbers(partial(_numbers_in_form, alphabets=self.alphabets), pd.Series([], dtype="str"), columns)
        start, stride = _free_series(taken, 0, _capacity(self.alphabets), counting=False)
        return replace(self, start=start, stride=stride)

    def numbers(self, groups: np.ndarray, seed: int) -> np.ndarray:
        """A member of the series for each group number."""
        if self.stride > 1:
            capacity = _capacity(self.alphabets)
            within = max(min(capacity, self.largest or capacity) - self.start, 0) // self.stride
            groups = shuffled(groups, within, seed, "keys", self.start)
        return self.start + self.stride * groups

    def keys(self, groups: np.ndarray, seed: int) -> pd.Series:
        """A key for each group number. Distinct groups get distinct keys."""
        numbers = self.numbers(groups, seed)
        if not self.padded:
            return joined(self.prefix, numbers)
        counter = _counted_positions(self.alphabets)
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
        # There are more keys than the form has room for, so the overflow is inserted as extra digits.
        split = _first_varying(self.alphabets)
        carried = joined(numbers).where(numbers > 0, "")
        return joined(self.prefix, body.str.slice(0, split), carried, body.str.slice(split))


def _used_numbers(
    numbered: Callable[[pd.Series], np.ndarray], keys: pd.Series, others: Iterable[pd.Series]
) -> np.ndarray:
    """Convert these keys and all `others` to numbers. With `others`, the result is sorted and distinct."""
    parts = [numbered(keys), *(numbered(pd.Series(factorized(values)[1])) for values in others)]
    if len(parts) == 1:
        return parts[0]
    numbers = np.concatenate(parts)
    parts.clear()
    numbers.sort()
    return numbers[np.r_[True, numbers[1:] != numbers[:-1]]]


def _prefix_of_numbers(keys: pd.Series) -> str | None:
    """What comes before the number, if most keys are one prefix and a number."""
    prefixes = keys[keys.str.fullmatch(r"(?s)(.*[^0-9])?[0-9]{1,18}")].str.rstrip(string.digits).value_counts()
    if not len(prefixes) or prefixes.iloc[0] < _NEARLY_ALL * len(keys) or (prefixes.index[0] and len(keys) < _MIN_KEYS):
        return None
    return prefixes.index[0]


def largest_integer(dtype: Any) -> int:
    """The highest key that a dtype can hold."""
    if dtype.kind not in "iuf":
        return _MAX_COUNT
    dtype = getattr(dtype, "numpy_dtype", dtype)
    return 2 ** (np.finfo(dtype).nmant + 1) if dtype.kind == "f" else min(int(np.iinfo(dtype).max), 2**63 - 1)


def _commonest_shape(keys: pd.Series) -> np.ndarray:
    """The code points, as (keys, positions), of the keys that have the commonest length and punctuation."""
    keys = keys[keys.str.contains("[0-9A-Za-z]")].str.slice(0, _MAX_LENGTH)
    if not len(keys):
        keys = pd.Series(["000000"], dtype="str")
    shapes = keys.str.replace(r"[\pL\pN]", "x", regex=True)
    texts = keys[shapes == shapes.value_counts().idxmax()].to_numpy(str)
    return texts.view(np.uint32).reshape(len(texts), -1)


def _alphabet(points: np.ndarray) -> str:
    counts = {chr(point): count for point, count in zip(*np.unique(points, return_counts=True), strict=True)}
    seen = set(counts)
    for group in _CLASSES:
        if sum(counts.get(character, 0) for character in group) >= 0.98 * len(points):
            seen &= set(group)  # A letter O among digits is a typing error.
    if len(points) >= _MIN_KEYS_PER_CHARACTER * len(seen) or not any(map(str.isalnum, seen)):
        return "".join(sorted(seen))
    if len(seen) == 1 and len(points) >= _MIN_KEYS:
        return seen.pop()
    for hexadecimal in _HEXADECIMAL:
        if seen <= set(hexadecimal) and not any(seen <= set(group) for group in _CLASSES):
            return hexadecimal
    return "".join(sorted(seen.union(*(group for group in _CLASSES if not seen.isdisjoint(group)))))


def _code_points(alphabet: str) -> np.ndarray:
    return np.array([ord(character) for character in alphabet], np.uint32)


def _first_varying(alphabets: list[str]) -> int:
    return next((position for position, alphabet in enumerate(alphabets) if len(alphabet) > 1), 0)


def _numbers_in_form(keys: pd.Series, alphabets: list[str]) -> np.ndarray:
    """Convert each key that the form could write to its number, including keys with the extra digits of an overflow."""
    split, capacity, found = _first_varying(alphabets), _capacity(alphabets), [np.zeros(1, np.int64)]
    extras = keys.str.len() - len(alphabets)
    for extra in set(extras.unique().tolist()).intersection(range(len(str(_MAX_COUNT // capacity)))):
        matching = keys[extras == extra]
        matching = matching[matching.str.slice(split, split + extra).str.fullmatch("[0-9]*")]
        numbers = ("0" + matching.str.slice(split, split + extra)).astype("int64[pyarrow]").to_numpy(np.int64)
        body = (matching.str.slice(0, split) + matching.str.slice(split + extra)).to_numpy(f"U{len(alphabets)}")
        characters, fits = body.view(np.uint32).reshape(len(matching), len(alphabets)), np.ones(len(matching), bool)
        for position in _counted_positions(alphabets):
            points = _code_points(alphabets[position])
            numbers = numbers * len(points) + np.searchsorted(points, characters[:, position])
            fits &= np.isin(characters[:, position], points)
        found.append(numbers[fits])
    return np.concatenate(found)


def _counted_positions(alphabets: list[str]) -> range:
    """The last positions, as many as a 64-bit counter can cover. The earlier ones are filled at random."""
    first, count = len(alphabets), 1
    while first and (count := count * len(alphabets[first - 1])) <= _MAX_COUNT:
        first -= 1
    return range(first, len(alphabets))


def _capacity(alphabets: list[str]) -> int:
    return math.prod(len(alphabets[position]) for position in _counted_positions(alphabets))


def _is_far_above(numbers: np.ndarray) -> np.ndarray:
    """Which keys are placeholders or errors, such as 999999 among keys of four digits."""
    return numbers // 5 > np.quantile(numbers, 0.95, method="lower")


def _free_series(taken: np.ndarray, lowest: int, capacity: int, counting: bool) -> tuple[int, int]:
    """Find the start and stride of a series that avoids `taken`, and if possible fits as many keys below `capacity`."""
    is_far = _is_far_above(taken)
    highest = int(taken[~is_far].max())
    unit = 10 ** max(len(str(highest - int(taken.min()))) - 1, 1)
    above = (highest // unit + 1) * unit + 1  # Rounding keeps the highest real key secret.
    if not (counting and above + len(taken) <= capacity) and (series := _series_between(taken, lowest, capacity)):
        return series
    return (is_far.any() and _series_between(taken[is_far], above, 2**63)) or (above, 1)


def _series_between(taken: np.ndarray, lowest: int, capacity: int) -> tuple[int, int] | None:
    """The start and stride of a series from `lowest` in a residue class that holds none of `taken`."""
    rng, tens = np.random.default_rng(len(taken)), len(taken) // 160
    while (stride := 10 * tens + 7) * len(taken) <= capacity - lowest:  # A stride that ends in 7 varies the last digit.
        free = np.flatnonzero(np.bincount((taken - lowest) % stride, minlength=stride) == 0)
        if len(free):
            return lowest + int(rng.choice(free)), stride
        tens += 1 + tens // 8
    return None
