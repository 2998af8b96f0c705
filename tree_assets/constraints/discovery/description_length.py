"""Judging an equation by the bits that it saves in describing the test rows (Rissanen's MDL principle)."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import entr

from tree_assets.constraints.discovery.sample import FEW_VALUES, MIN_SUPPORT, NEARLY_ALL, Evidence, Sample
from tree_assets.constraints.enforcement.equation import Equation, is_multiple
from tree_assets.constraints.enforcement.repairs import Constraint
from tree_assets.rules.tree import Name
from tree_assets.schema.declared.comparison import precision
from tree_assets.schema.kinds.base import Measured

MIN_BITS = 40  # A constraint must save this many bits over all the test rows.
_MIN_BITS_PER_ROW = 0.2
_MODEL_BITS = (1.5, 3.0)  # These bound the bits per row that the model saves without an approximate equation.
_MARGIN_BITS = 0.25  # It saves this many more than a Gaussian copula does.
_TERM_BITS = 0.15  # Each further column of an approximate equation costs this many bits per row.
_ENTRY_BITS = 3  # Each entry of a look-up table costs this many bits.
_ALTERNATIVE = 0.6  # Another column may be solved for if that saves this fraction of the most.


@dataclass(frozen=True)
class Candidate:
    """A relation between columns. For each column that it could compute, it has the bits saved and the constraint."""

    names: frozenset[str]
    options: dict[str, tuple[float, Constraint]]

    @property
    def best(self) -> Constraint:
        return max(self.options.values(), key=lambda option: option[0])[1]

    @property
    def gain(self) -> float:
        return max(gain for gain, _ in self.options.values())


def code_length(numbers: np.ndarray, steps: np.ndarray) -> float:
    """Estimate the bits that write each number to within its step, by leave-one-out nearest neighbours."""
    if len(numbers) < 2:
        return 0.0
    order = np.argsort(numbers)
    numbers, steps, places, k = numbers[order], steps[order], np.arange(len(order)), 2 + int(len(order) ** 0.5 / 4)

    def others_between(low: np.ndarray, high: np.ndarray) -> np.ndarray:
        return np.searchsorted(numbers, high, "right") - np.searchsorted(numbers, low, "left") - 1

    low, high = numbers[np.maximum(places - k, 0)], numbers[np.minimum(places + k, len(order) - 1)]
    ties, nearby = others_between(numbers - steps / 2, numbers + steps / 2), others_between(low, high)
    counts = np.where(ties >= 3, ties, np.minimum(nearby, 2 * k) * steps / (high - low + steps))
    return float(-np.log2(np.maximum(counts / (len(order) - 1), 1e-20)).sum())


def entropy(counts: np.ndarray) -> float:
    """Give the bits that say which group each row is in, for groups of these sizes."""
    return float(entr(counts / counts.sum()).sum() * counts.sum() / np.log(2))


def formula_length(text: str, names: Iterable[str]) -> int:
    """Count the characters of a formula, less those of its columns' names, which say nothing of how simple it is."""
    return len(text) - sum(len(str(Name(name))) for name in names)


def is_worthwhile(gain: float, sample: Sample) -> bool:
    """Tell whether this many bits, saved over the rows of `sample`, justify a constraint."""
    return gain >= max(MIN_BITS, _MIN_BITS_PER_ROW * len(sample))


def assess(equation: Equation, evidence: Evidence) -> Candidate | None:
    """Find the best form of an equation for each column that it can be solved for, if the first one gains enough."""
    options: dict[str, tuple[float, Constraint]] = {}
    for place in equation.rule.determined:
        if equation.rule.columns[place].declared.unique:
            continue
        solved = replace(equation, movable=[place, *(other for other in equation.movable if other != place)])
        best = max(_forms(solved, evidence), key=lambda form: form[0], default=None)
        if best and is_worthwhile(best[0], evidence.test):
            options[solved.target] = best
        elif not options:
            return None
    if not options:
        return None
    most = max(gain for gain, _ in options.values())
    options = {name: option for name, option in options.items() if option[0] >= _ALTERNATIVE * most}
    return Candidate(frozenset(equation.names), options)


def _model_bits(sample: Sample, equation: Equation) -> float:
    """Estimate what the model would save without the equation, by the mutual information of a Gaussian copula."""
    # Numeric keys count only if they are all that the equation has. A look-up by them is then a regression on them.
    columns = equation.rule.columns if len(equation.rule.columns) > 1 else equation.columns
    names = [column.name for column in columns if isinstance(column, Measured) and column.name != equation.target]
    scores = np.array([sample.normal_scores(name) for name in (*names, equation.target)])
    scores = scores[:, ~np.isnan(scores).any(axis=0)]
    inputs, outcome = np.vstack([np.ones(scores.shape[1]), scores[:-1]]).T, scores[-1]
    left = np.var(outcome - inputs @ np.linalg.lstsq(inputs, outcome)[0]) / max(np.var(outcome), 1e-12)
    return float(np.clip(-np.log2(max(left, 1e-12)) / 2 + _MARGIN_BITS, *_MODEL_BITS))


def _forms(equation: Equation, evidence: Evidence) -> Iterator[tuple[float, Equation]]:
    """Yield the equation as exact, or else as partial and as approximate, each with the bits that it saves."""
    test, name = evidence.test, equation.target
    errors, steps = equation.errors(test.values)
    present = ~np.isnan(sum(test.values[operand] for operand in equation.names))
    applies = np.isfinite(errors) & np.isfinite(steps) & present
    if applies.sum() < MIN_SUPPORT or not test.is_shared(applies):
        return
    cells, heap = test.values[name], evidence.full.heaps[name]
    # A round number stays round, so neither it nor its residual needs the last digits.
    digits = precision(equation.rule.measured[equation.movable[0]], cells)
    units = np.maximum(digits, heap * is_multiple(cells, heap))
    steps, alone = steps * units / digits, code_length(cells[present], units[present])
    table = _ENTRY_BITS * len(equation.offsets.entries) * len(test) / len(evidence.full) if equation.offsets else 0
    # Among equals, the shortest formula wins, with its target on the left.
    text_bits = formula_length(equation.text, equation.names) / 4 + bool(equation.movable[0])

    def gain(rows: np.ndarray, penalty: float) -> float:
        others, residual_bits = present & ~rows, code_length(errors[rows], steps[rows])
        flags = entropy(np.array([np.sum(rows), np.sum(others)]))
        rest = code_length(cells[others], units[others])
        return alone - residual_bits - rest - flags - table - penalty * rows.sum() - text_bits

    holds = applies & ~equation.misses(test.values, errors)
    if holds.sum() >= NEARLY_ALL * applies.sum():
        uncovered = equation.offsets is not None and applies.sum() < NEARLY_ALL * present.sum()
        modelled = uncovered or np.mean(errors[holds] == 0) < NEARLY_ALL
        yield gain(applies, 0), replace(equation, modelled=bool(modelled))
    elif evidence.full.cardinality[name] > FEW_VALUES:
        loose = _model_bits(test, equation) + _TERM_BITS * max(len(equation.names) - 2, 0)
        inexact = replace(equation, modelled=True, heap=heap)
        if holds.sum() >= MIN_SUPPORT and test.is_shared(holds):
            yield gain(holds, loose), replace(inexact, fit="partial")
        yield gain(applies, loose), replace(inexact, fit="approximate")
        if exempt := evidence.search.point_masses[name]:
            yield gain(applies & ~np.isin(cells, exempt), loose), replace(inexact, fit="approximate", exempt=exempt)
