"""Finding the subjects of a table that has no key for them, by their traits: columns that are constant per subject.

Rows that agree in one column are paired, and the other columns in which those pairs agree are candidate traits. A
candidate is kept if it has many combinations, they repeat far more than by chance, and they are no look-up table.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Self

import numpy as np
import pandas as pd
from pandas.util import hash_array

from tree_assets.frames.linkage import combine_codes, connected_components, informative_codes, ranks_within
from tree_assets.frames.naming import AGENTS, BIRTH, MEASURES, SUBJECTS, THINGS, has_word
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.kinds.catalogue import Column
from tree_assets.schema.kinds.invented import Invented
from tree_assets.schema.kinds.numbers import Number

_MIN_SUBJECTS, _OUTLIERS = 20, 5
_MIN_SUBJECTS_PER_ROW = 4  # With fewer for each row of a typical subject, they are likely shops or regions.
_MIN_PAIRS, _MAX_PAIRS, _MAX_COMPARED_CELLS = 8, 3_000, 150_000
_MAX_FALSE_MATCHES = 0.25  # expected for each subject, if the key's columns were independent
_ROWS_PER_SUBJECT = 12  # Only this many are used, so that one huge subject does not outweigh the others.
_SEARCHED_ROWS, _SEARCHED_COLUMNS = 30_000, 1_000
_MIN_SCORE = 3  # Agreement in a column counts if it is this many standard errors above chance.
_MAX_ANCHORS, _MAX_DEPTH, _MAX_TRAITS = 16, 5, 12
_MIN_KAPPA, _MIN_LINKED_KAPPA = 0.8, 0.7  # Cohen's kappa within a subject, allowing for changes and typos
_MIN_LIFT = 3  # The combinations must repeat this many times more often than by chance.
_MIN_DETERMINED = 0.9  # Columns determine the others if they tell this fraction of the combinations apart.
_SUMMED_ROWS, _TRIED_TERMS, _MAX_TERMS = 1_000, 40, 6
_PERSONAL = ("name", "email", "username", "phone", "address")
_DECADE = {"date": 3652.5, "datetime": 3652.5 * 86_400}


@dataclass(frozen=True)
class _CodedTable:
    """The columns with repeated values as codes, most distinct first. The rows are sorted by a hash of their values."""

    columns: list[Column]
    values: list[np.ndarray]  # the sorted number of each code
    codes: np.ndarray  # (rows, columns), with -1 for a cell that is empty or zero
    frequencies: np.ndarray  # for each column in turn, the fraction of the rows that have each code from -1 up
    offsets: np.ndarray  # the place in `frequencies` of each column's code 0

    @classmethod
    def of(cls, frame: pd.DataFrame, columns: Sequence[Column]) -> Self | None:
        coded = []
        for column in columns:
            numbers = np.where(informative_codes(frame[column.name]) < 0, np.nan, column.to_numbers(frame[column.name]))
            codes, values = pd.factorize(numbers, sort=True)
            if len(values) and np.count_nonzero(codes >= 0) - len(values) >= _MIN_PAIRS and np.ptp(codes):
                coded.append((column, values, codes.astype(np.int32)))
        coded = sorted(coded, key=lambda entry: (-len(entry[1]), entry[1].sum()))[:_SEARCHED_COLUMNS]
        if len(coded) < 2:
            return None
        hashes = sum(hash_array(codes + np.int64(len(values) << 32)) for _, values, codes in coded)
        order = np.argsort(hash_array(hashes + ranks_within(hashes).astype(np.uint64)))  # type: ignore[arg-type]
        return cls(
            [column for column, _, _ in coded],
            [values for _, values, _ in coded],
            np.column_stack([codes[order] for _, _, codes in coded]),
            np.concatenate([np.bincount(codes + 1) / len(codes) for _, _, codes in coded]),
            np.cumsum([1, *(len(values) + 1 for _, values, _ in coded[:-1])]),
        )

    @property
    def stride(self) -> int:
        """The step between the values that are sampled."""
        return -(-len(self.codes) // _SEARCHED_ROWS)

    @cached_property
    def sums(self) -> set[int]:
        """The columns that are a weighted sum of a few coarser ones, and so look more distinctive than they are."""
        terms, sums = [np.zeros(len(self.codes[:_SUMMED_ROWS]))], set()
        for column in reversed(range(len(self.columns))):
            numbers = np.append(self.values[column], 0)[self.codes[:_SUMMED_ROWS, column]]
            if isinstance(self.columns[column], Number) and np.ptp(numbers):
                scores, design = (numbers - numbers.mean()) / numbers.std(), np.column_stack(terms[-_TRIED_TERMS:])
                weights = np.linalg.lstsq(design, scores)[0]
                is_exact = np.allclose(design @ weights, scores, atol=1e-5)
                if is_exact and 1 < np.sum(np.abs(weights) > 1e-4) <= _MAX_TERMS:
                    sums.add(column)
                elif not is_exact:
                    terms.append(scores)
        return sums

    def sample(self, column: int) -> np.ndarray:
        """Sample a column's values, and give all their rows. Sampling the rows would split up subjects."""
        codes = self.codes[:, column]
        return np.flatnonzero((codes >= 0) & (codes % self.stride == 0))[: 4 * _SEARCHED_ROWS]

    def groups(self, key: Sequence[int], rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Number the combinations of some columns, as `match_groups` does."""
        return np.where(self.codes[rows, key[0]] < 0, -1, combine_codes(self.codes[rows, column] for column in key))

    def kappas(self, rows: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """Measure how far beyond chance two of these rows of one group agree in each column.

        Returns
        -------
        Cohen's kappa and its z-score for each column, or None if there are too few pairs.
        """
        kept = np.flatnonzero((groups >= 0) & (ranks_within(groups) < _ROWS_PER_SUBJECT))
        kept = kept[np.argsort(groups[kept], kind="stable")]
        pairs = np.flatnonzero(np.diff(groups[kept]) == 0)
        if len(pairs) < _MIN_PAIRS:
            return None
        pairs = pairs[:: -(-len(pairs) // min(_MAX_PAIRS, _MAX_COMPARED_CELLS // len(self.columns)))]
        left, right = self.codes[rows[kept[pairs]]], self.codes[rows[kept[pairs + 1]]]
        chance = self.frequencies[left + self.offsets].mean(axis=0)
        excess = (left == right).mean(axis=0) - chance
        scores = excess / np.sqrt((chance * (1 - chance) + 1 / len(pairs)) / len(pairs))
        return excess / (1 - chance), scores


def find_match_keys(frame: pd.DataFrame, columns: Sequence[Column]) -> list[list[str]]:
    """Find the sets of columns by which the rows of one subject can be linked.

    Returns
    -------
    list of list of str
        Nothing if the rows seem unrelated. Otherwise the first key has the subjects' traits, and the others are the
        parts of it that still tell subjects apart, so that a row with a changed or empty cell is linked too.
    """
    if len(frame) < _MIN_SUBJECTS or not (table := _CodedTable.of(frame, columns)):
        return []
    ranked = [(rank, traits) for traits in dict.fromkeys(_candidates(table)) if (rank := _rank(table, traits))]
    keys = _tolerant_keys(table, max(ranked)[1]) if ranked else []
    return [[table.columns[column].name for column in key] for key in keys]


def _candidates(table: _CodedTable) -> Iterator[tuple[int, ...]]:
    """Yield sets of columns that a smaller key determines. Each key grows greedily from an anchor column."""
    anchors = []
    for anchor, column in enumerate(table.columns):
        if len(table.values[anchor]) < _MIN_SUBJECTS / 2 and not _is_birth_date(column):
            continue
        rows = table.sample(anchor)
        if found := table.kappas(rows, table.codes[rows, anchor]):
            anchors.append((np.delete(found[1], anchor).max(), anchor, rows))
    for _, anchor, rows in sorted(anchors, key=lambda entry: -entry[0])[:_MAX_ANCHORS]:
        key = [anchor]
        while len(key) <= _MAX_DEPTH and (found := table.kappas(rows, table.groups(key, rows))):
            kappas, scores = found
            scores[key] = 0
            if determined := np.flatnonzero((kappas >= _MIN_KAPPA) & (scores >= _MIN_SCORE)).tolist():
                yield tuple(sorted([*key, *determined])[:_MAX_TRAITS])
            # The key may have a column that changes, such as a salary, so the others are tried without it.
            if len(determined) > 2 and (wider := table.kappas(rows, table.groups(determined, rows))):
                yield tuple(np.flatnonzero(wider[0] >= _MIN_KAPPA)[:_MAX_TRAITS].tolist())
            scores[determined] = 0
            if scores.max() < _MIN_SCORE:
                break
            key.append(int(scores.argmax()))


def _rank(table: _CodedTable, traits: tuple[int, ...]) -> tuple[bool, float, int] | None:
    """Rank a candidate, or give None if it describes no subjects. People come first, and then the most repeats."""
    rows = table.sample(traits[0])
    groups = table.groups(traits, rows)
    _, first, sizes = np.unique(groups, return_index=True, return_counts=True)
    columns = [table.columns[column] for column in traits]
    is_many = len(sizes) >= _MIN_SUBJECTS
    if not (is_many or any(map(_is_birth_date, columns))) or all(isinstance(column, Invented) for column in columns):
        return None
    codes = {column: table.codes[rows[first], column] for column in traits}
    independent = _independent_traits(table, codes)
    fine = [column for column in traits if _distinct(codes, [column]) >= len(sizes) / 4]
    is_personal = any(_is_personal(table.columns[column], table.values[column]) for column in fine)
    if len(independent) < 2 or not _are_subjects(table, codes, independent, sizes, is_personal):
        return None
    labels = [column for column in fine if len(table.values[column]) >= _MIN_DETERMINED * len(sizes) * table.stride]
    judged = rows[ranks_within(groups) < _ROWS_PER_SUBJECT]
    if _is_lookup(table, labels, len(independent), is_personal) or _repeats_by_chance(table, codes, judged):
        return None
    return is_personal and is_many, (len(rows) - len(sizes)) * table.stride, len(traits)


def _are_subjects(
    table: _CodedTable, codes: dict[int, np.ndarray], independent: list[int], sizes: np.ndarray, is_personal: bool
) -> bool:
    """Whether the combinations, with `sizes` rows each, are numerous and repeat enough. Weaker traits need more."""
    count, rows = len(sizes), np.minimum(sizes, _ROWS_PER_SUBJECT)
    share = rows[sizes > 1].sum() / rows.sum() * (1 - table.frequencies[table.offsets[independent[0]] - 1])
    measured = [trait for trait in independent if isinstance(table.columns[trait], Measured)]
    # Like a salary, these are sparse in their range, so two subjects seldom have one value.
    unique = [
        trait
        for trait in independent
        if _distinct(codes, [trait]) >= 0.6 * count and not (trait in measured and _is_regular(table.values[trait]))
    ]
    is_strong, usual = is_personal or len(unique) > 2, np.sort(sizes)[:-_OUTLIERS]
    if not is_strong and count * table.stride < _MIN_SUBJECTS_PER_ROW * np.average(usual, weights=usual):
        return False
    is_redundant = _distinct(codes, independent[1:]) >= count / 2
    if not (unique or is_personal):  # Coarse traits, such as age and height, coincide in unrelated rows too.
        return bool(is_redundant and independent[:2] == measured[:2] and share >= 0.85 and np.mean(sizes == 1) <= 0.4)
    if share >= (0.5 if is_redundant else 0.75) and (is_strong or np.mean(sizes == 1) <= 0.45):
        return True
    # Where few subjects repeat, they must have values that nobody else has, unlike the rows of defaults in any table.
    recurring = sizes >= (2 if is_strong and share >= 0.05 else 5)
    is_exclusive = np.all([np.bincount(codes[trait] + 1)[codes[trait] + 1] <= 2 for trait in unique[:2]], axis=0)
    return bool(len(unique) > 1 and (sizes[recurring] - 1).sum() >= _MIN_PAIRS and is_exclusive[recurring].mean() > 0.7)


def _independent_traits(table: _CodedTable, codes: dict[int, np.ndarray]) -> list[int]:
    """Drop the traits that follow from others, as an age band follows from an age, or a total from its terms."""
    independent: list[int] = []
    for column, cells in codes.items():
        if column in table.sums:
            continue
        ordered = (codes[trait] for trait in independent if isinstance(table.columns[trait], Measured))
        if not any(_varies_smoothly(cells, along, isinstance(table.columns[column], Measured)) for along in ordered):
            independent.append(column)
    return independent


def _varies_smoothly(cells: np.ndarray, along: np.ndarray, is_ordered: bool) -> bool:
    """Whether neighbours in the order of another column differ far less than any two cells do."""
    steps = [np.abs(np.diff(cells[np.argsort(by, kind="stable")])) for by in (along, hash_array(np.arange(len(cells))))]
    near, far = (np.mean(step if is_ordered else step > 0) for step in steps)
    return bool(near <= 0.45 * far)


def _is_personal(column: Column, values: np.ndarray) -> bool:
    """Whether a column holds personal values, or dates that are scattered over many years as birthdays are."""
    is_scattered = np.ptp(values) >= _DECADE.get(column.kind, np.inf) and not _is_regular(values)
    return column.kind in _PERSONAL or _is_birth_date(column) or bool(is_scattered)


def _is_birth_date(column: Column) -> bool:
    """A few groups of rows are usually the levels of a category. With a date of birth each, they are people."""
    return column.kind in _DECADE and has_word(column.name, BIRTH)


def _is_regular(values: np.ndarray) -> bool:
    """Whether most of these sorted values follow each other at one interval, as days, months and serial numbers do."""
    gaps = np.diff(values)
    return len(gaps) > 0 and bool(np.mean(np.abs(gaps / np.median(gaps) - 1) <= 0.15) >= 0.7)


def _is_lookup(table: _CodedTable, labels: list[int], trait_count: int, is_personal: bool) -> bool:
    """Whether any of the `labels`, each of which determines the traits, is a calendar or identifies things.

    The values cannot tell a product and its price from a person and their pay, so the column's name decides.
    """
    names = []
    for label in labels:
        column, values = table.columns[label], table.values[label]
        if not isinstance(column, Measured):
            names.append(column.name)
        elif _is_regular(values):
            if column.kind not in ("number", "decimal") or 1700 <= values[0] <= values[-1] <= 2100:
                return True
            names.append(column.name)
    if any(has_word(name, AGENTS) for name in names):
        return True
    if not names or is_personal or any(has_word(name, SUBJECTS) for name in names):
        return False
    return trait_count < 4 or any(has_word(name, f"{THINGS} {MEASURES}") for name in names)


def _repeats_by_chance(table: _CodedTable, codes: dict[int, np.ndarray], rows: np.ndarray) -> bool:
    """Whether the traits follow from a few columns that repeat as independent ones would, as a total does."""
    key, count = list(codes), len(next(iter(codes.values())))
    for column in codes:
        if (rest := [other for other in key if other != column]) and _distinct(codes, rest) >= _MIN_DETERMINED * count:
            key = rest
    if len(key) == 1:
        return False
    rng = np.random.default_rng(0)
    shuffled = {column: rng.permutation(table.codes[rows, column]) for column in key}
    observed, expected = (len(rows) / _distinct(cells, key) - 1 for cells in (codes, shuffled))
    return observed < _MIN_LIFT * expected


def _tolerant_keys(table: _CodedTable, traits: tuple[int, ...]) -> list[tuple[int, ...]]:
    """Give the traits as a match key, followed by each subset that links more rows without merging subjects."""
    rows = np.arange(len(table.codes))
    keys, subjects = [traits], connected_components([table.groups(traits)], len(rows))
    _, first, sizes = np.unique(subjects, return_index=True, return_counts=True)
    count = len(first)
    # A row with a typo would pass for a second subject who happens to share the other traits.
    first = first[sizes > 1] if np.sum(sizes > 1) >= _MIN_SUBJECTS else first
    counts = {column: np.bincount(table.codes[first, column] + 1) for column in traits}
    collisions = {column: np.sum(counts[column] * (counts[column] - 1.0)) / len(first) ** 2 for column in traits}
    for key in dict.fromkeys([*combinations(traits, len(traits) - 1), *combinations(traits[:4], 2)]):
        if count * np.prod([collisions[column] for column in key]) > _MAX_FALSE_MATCHES:
            continue
        linked = connected_components([subjects, table.groups(key)], len(rows))
        if linked.max() < subjects.max() and (found := table.kappas(rows, linked)):
            is_sound = found[0][list(traits)].min() >= _MIN_LINKED_KAPPA and linked.max() >= subjects.max() / 4
            if is_sound and np.bincount(linked).max() <= 4 * np.bincount(subjects).max():
                keys, subjects = [*keys, key], linked
    return keys


def _distinct(codes: dict[int, np.ndarray], columns: Sequence[int]) -> int:
    return int(combine_codes(codes[column] for column in columns).max()) + 1
