"""Proposing look-ups: a column, or a difference or ratio of columns, that is nearly constant within groups of rows."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from tree_assets.constraints.discovery.description_length import Candidate, assess, entropy, is_worthwhile
from tree_assets.constraints.discovery.sample import FEW_VALUES, MIN_SUPPORT, NEARLY_ALL, Evidence, Sample
from tree_assets.constraints.enforcement.equation import Equation
from tree_assets.constraints.enforcement.lookup import Dependency, Lookup
from tree_assets.rules.tree import Expression, Name
from tree_assets.schema.declared.comparison import Comparison
from tree_assets.schema.kinds.base import Measured

_MAX_KEYS, _MAX_FIRST_KEYS, _MAX_QUANTITIES = 60, 12, 300
_ROWS_PER_GROUP = 5
_PAIRS = 400  # This many pairs of rows measure how alike a group's rows are.
_MIN_LOOSE_BITS, _MIN_EXACT = 1.3, 0.95
_MIN_COVERAGE, _MIN_DEPENDENT = 0.6, 0.85  # A table must have these fractions of the rows, for a number and a category.


def group_candidates(evidence: Evidence, rules: list[Comparison], parts: list[Expression]) -> Iterator[Candidate]:
    """Look up each column, and the residual of each of `rules`, by one or two keys. `parts` of dates are keys too."""
    search, full = evidence.search, evidence.full
    varying = [name for name in search.columns if search.cardinality[name] > 1]
    keys = [Name(name) for name in varying if full.cardinality[name] <= len(full) / _ROWS_PER_GROUP]
    keys.sort(key=lambda key: isinstance(search.columns[key.name], Measured))
    quantities = [*(search.rule(Name(name)) for name in varying), *rules][:_MAX_QUANTITIES]
    if not (keys or parts) or not quantities:
        return
    for place, chosen in _screen(search, quantities, [*parts, *keys][:_MAX_KEYS]):
        rule, by = quantities[place], [search.rule(key) for key in chosen]
        rule = rule if rule.right.names else search.rule(rule.left)  # The table takes in a constant.
        candidate = _offset(evidence, rule, by) if rule.measured else _dependency(evidence, rule, by)
        if candidate:
            yield candidate


def _screen(
    search: Sample, quantities: list[Comparison], keys: list[Expression]
) -> Iterator[tuple[int, list[Expression]]]:
    """Yield the keys under which two rows of a group differ far less, in a quantity, than two rows in general."""
    table = np.column_stack([_in_steps(search, quantity) for quantity in quantities]).astype(np.float32)
    caps = np.array([1e12 if quantity.measured else 1 for quantity in quantities], np.float32)
    codes = {key: pd.factorize(search.evaluate(key))[0] for key in keys}
    overall, overall_differ = _differences(np.diff(table[: 2 * _PAIRS], axis=0), caps)
    is_loose = np.array([bool(q.measured) and search.cardinality[q.names[0]] > FEW_VALUES for q in quantities])
    read = [set(quantity.names) for quantity in quantities]
    is_free = {key: np.array(list(map(set(key.names).isdisjoint, read))) for key in keys}

    def savings(*by: Expression) -> np.ndarray:
        groups = _joint_codes([codes[key] for key in by])
        order = np.argsort(groups, kind="stable")[np.sum(groups < 0) :]
        alike = np.flatnonzero(groups[order[1:]] == groups[order[:-1]])
        if len(alike) < max(MIN_SUPPORT, len(order) * _MIN_COVERAGE):
            return np.zeros(len(quantities))
        alike = alike[:: -(-len(alike) // _PAIRS)]
        bits, differ = _differences(table[order[alike]] - table[order[alike + 1]], caps)
        is_exact = differ < (1 - _MIN_EXACT) * overall_differ
        saved = (overall - bits) * np.all([is_free[key] for key in by], axis=0)
        return saved * (is_exact | (is_loose & (saved >= _MIN_LOOSE_BITS * (len(by) - 1) * 1.5)))

    singles = np.array([savings(key) for key in keys])
    leaders = pd.Series(singles.max(axis=0)).groupby(singles.argmax(axis=0)).max().nlargest(_MAX_FIRST_KEYS).index
    largest = np.argsort([-codes[key].max() for key in keys], kind="stable")[: _MAX_FIRST_KEYS // 2]
    pairs = sorted({(min(i, j), max(i, j)) for i in {*leaders, *largest} for j in range(len(keys)) if i != j})
    doubles = np.array([savings(keys[i], keys[j]) for i, j in pairs]).reshape(len(pairs), len(quantities))
    for place, (single, double) in enumerate(zip(singles.T, doubles.T, strict=True)):
        least = _MIN_LOOSE_BITS if is_loose[place] else 0.0
        yield from ((place, [keys[i]]) for i in np.argsort(-single, kind="stable")[:2] if single[i] > least)
        best = np.argsort(-double, kind="stable")[:2]
        yield from ((place, [keys[k] for k in pairs[i]]) for i in best if double[i] > single.max() * 1.03 + least / 4)


def _measured(sample: Sample, quantity: Comparison) -> tuple[np.ndarray, np.ndarray]:
    """Give a numeric quantity in each row, and the change in it that its first column's last digit makes."""
    numbers = quantity.stacked(sample.values)
    excess = quantity.excess(numbers)
    return np.where(np.isfinite(excess), excess, np.nan), quantity.sensitivity(numbers, 0)


def _in_steps(sample: Sample, quantity: Comparison) -> np.ndarray:
    """Express a quantity in units of its last digit, or give a category's code."""
    if not quantity.measured:
        codes = pd.factorize(sample.values[quantity.names[0]])[0]
        return np.where(codes < 0, np.nan, codes)
    excess, steps = _measured(sample, quantity)
    rows = np.isfinite(excess + steps)
    return (excess - np.median(excess[rows])) / np.quantile(steps[rows], 0.75) if rows.any() else excess


def _differences(sizes: np.ndarray, caps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Summarize differences of shape (pairs of rows, quantities): their mean bits, and how often they are not zero."""
    counts = len(sizes) - np.count_nonzero(np.isnan(sizes), axis=0)
    sizes = np.fmax(np.minimum(np.abs(sizes), caps), 0)
    bits, differ = np.log2(1 + sizes).sum(axis=0), np.count_nonzero(sizes > 0.99, axis=0)
    return np.where(counts >= MIN_SUPPORT, bits / counts, 1e3), np.where(counts >= MIN_SUPPORT, differ / counts, 1.0)


def _joint_codes(codes: list[np.ndarray]) -> np.ndarray:
    """Number the combinations of one or two codes. A missing one gives -1."""
    return np.where(np.min(codes, axis=0) < 0, -1, codes[0] * (codes[-1].max() + 1) + codes[-1])


def _grouped(sample: Sample, keys: list[Comparison], rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the group of each of the masked rows, and the keys of each group, in sorted order."""
    cells = np.column_stack([key.left_side(sample.values) for key in keys])[rows]
    codes = _joint_codes([pd.factorize(column, sort=True)[0] for column in cells.T])
    _, first, groups = np.unique(codes, return_index=True, return_inverse=True)
    return groups, cells[first]


def _is_keyed(sample: Sample, keys: list[Comparison]) -> np.ndarray:
    return ~np.isnan(sum(key.left_side(sample.values) for key in keys))


def _offset(evidence: Evidence, rule: Comparison, keys: list[Comparison]) -> Candidate | None:
    """Tabulate the centre of the rule's excess in each group. No entry is the value of a few entities."""
    full = evidence.full
    excess, steps = _measured(full, rule)
    rows = np.isfinite(excess + steps) & _is_keyed(full, keys)
    (groups, cells), excess, entities = _grouped(full, keys, rows), excess[rows], full.entities[rows]
    names = [name for part in (rule, *keys) for name in part.names]
    is_common = full.count_holders(groups, rows, names) >= full.min_count
    if not len(groups) or is_common[groups].mean() < _MIN_COVERAGE:
        return None
    tolerance = steps[rows] * 0.50001 + rule.rounding_error(rule.stacked(full.values)[rows])
    entries, agrees = _shared_values(excess, tolerance, groups)
    if agrees[is_common[groups]].mean() > 0.5:
        kept = np.flatnonzero(full.count_holders(np.where(agrees, groups, -1), rows, names) >= full.min_count)
        table = Lookup(keys, cells[kept], entries[kept], np.ones(len(kept)))
    else:
        centres, scales = _centres(excess, groups, entities, full.min_count)
        table = Lookup(keys, cells[is_common], centres[is_common], scales[is_common])
    return assess(Equation(rule=rule, movable=rule.solvable, offsets=table), evidence)


def _medians(numbers: np.ndarray, groups: np.ndarray) -> np.ndarray:
    sizes = np.bincount(groups)
    return numbers[np.lexsort((numbers, groups))[np.cumsum(sizes) - (sizes + 1) // 2]]


def _shared_values(numbers: np.ndarray, tolerance: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Estimate the value that most of each group has, up to rounding. Also mask the rows that have it."""
    medians = _medians(numbers, groups)
    deviations, typical = numbers - medians[groups], _medians(tolerance, groups)[groups]
    weights = (np.abs(deviations) <= tolerance + 2 * typical) * (typical / tolerance) ** 2
    shifts = np.bincount(groups, np.nan_to_num(weights * deviations)) / np.bincount(groups, np.nan_to_num(weights))
    values = np.where(_medians(np.abs(deviations), groups) > 0, medians + shifts, medians)
    return values, np.abs(numbers - values[groups]) <= tolerance


def _centres(
    numbers: np.ndarray, groups: np.ndarray, entities: np.ndarray, min_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Give each group's trimmed mean, over at least `min_count` entities, and its spread relative to the others'."""
    first = np.unique(groups * (entities.max() + 1) + entities, return_index=True)[1]
    order = first[np.lexsort((numbers[first], groups[first]))]
    numbers, groups = numbers[order], groups[order]
    sizes = np.bincount(groups)
    places = np.arange(len(order)) - (np.cumsum(sizes) - sizes)[groups]
    trimmed = np.clip((sizes - min_count) // 2, 0, sizes // 4)
    inner = (places >= trimmed[groups]) & (places < (sizes - trimmed)[groups])
    centres = np.bincount(groups, numbers * inner) / (sizes - 2 * trimmed)
    deviations = np.abs(numbers - centres[groups])
    caps = pd.Series(deviations).groupby(groups).quantile(0.9, interpolation="lower").to_numpy()
    spreads = np.bincount(groups, np.minimum(deviations, caps[groups])) / sizes
    # Groups can differ in scale by orders of magnitude, so it is the logarithms of their spreads that are shrunk.
    relative = np.where(spreads > 0, spreads / np.median(spreads[spreads > 0] if spreads.any() else 1.0), 1.0)
    chance = 1 / sizes  # This is about the sampling variance of the logarithm of a spread.
    between = max(float(np.var(np.log(relative)) - chance.mean()), 0.0)
    return centres, relative ** (between / (between + chance))


def _dependency(evidence: Evidence, rule: Comparison, keys: list[Comparison]) -> Candidate | None:
    """Tabulate the category of each group that has only one common category, and confirm it on the test rows."""
    full, test, column = evidence.full, evidence.test, rule.columns[0]
    rows = ~np.isnan(full.values[column.name]) & _is_keyed(full, keys)
    (groups, cells), categories = _grouped(full, keys, rows), full.values[column.name][rows]
    medians = _medians(categories, groups)
    agrees, names = categories == medians[groups], [name for part in (rule, *keys) for name in part.names]
    agreeing, dissenting = (
        np.flatnonzero(full.count_holders(np.where(side, groups, -1), rows, names) >= full.min_count)
        for side in (agrees, ~agrees)
    )
    kept = np.setdiff1d(agreeing, dissenting)
    dependency = Dependency(column=column, table=Lookup(keys, cells[kept], medians[kept], np.ones(len(kept))))
    covered = ~np.isnan(dependency.table.find(test.values)[0] + test.values[column.name])
    if covered.sum() < max(MIN_SUPPORT, _MIN_DEPENDENT * np.count_nonzero(~np.isnan(test.values[column.name]))):
        return None
    counts = np.unique(test.values[column.name][covered], return_counts=True)[1]
    wrong = dependency.violated(test.values)
    gain = entropy(counts) - 3 * len(kept) * len(test) / len(full)
    if wrong.sum() > (1 - NEARLY_ALL) * (covered.sum() - counts.max()) or not is_worthwhile(gain, test):
        return None
    # A number is drawn less exactly than a category, so computing it from the category is the better way round.
    if any(key.is_simple and key.measured and full.cardinality[key.names[0]] > FEW_VALUES for key in keys):
        gain /= 2
    return Candidate(frozenset(dependency.names), {column.name: (gain, dependency)})
