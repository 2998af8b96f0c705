"""Choosing how each declared rule is enforced."""

import numpy as np

from tree_assets.constraints.enforcement.equation import Equation
from tree_assets.constraints.enforcement.repairs import Implication, Inequality
from tree_assets.schema.declared.comparison import Comparison, Values, precision
from tree_assets.schema.declared.conditional import Conditional, Match

_TRIAL_ROWS = 2_000
_TIGHT = 0.5
_HALF = 0.51


def for_comparison(rule: Comparison, values: Values) -> Equation | Inequality:
    """Solve an equality for one column. Model the gap of an inequality between columns. Only check any other."""
    numbers = rule.stacked(values)
    numbers = numbers[~np.isnan(numbers).any(axis=1)]
    numbers = numbers[:: max(len(numbers) // _TRIAL_ROWS, 1)]
    movable = [place for place in rule.solvable if not rule.columns[place].declared.unique]
    if rule.sign == "!=" or not movable or not len(numbers):
        return Inequality(rule=rule, declared=True)
    movable.sort(key=lambda place: (place not in rule.determined, _displacement(rule, numbers, place)))
    if rule.sign == "==":
        return Equation(rule=rule, movable=movable, declared=True)
    if len(rule.columns) == 1:
        return Inequality(rule=rule, declared=True)
    return Inequality(rule=rule, movable=movable, always=_is_tight(rule, numbers), modelled=True, declared=True)


def for_conditional(rule: Conditional, declared: bool = True) -> Implication:
    """Repair the consequence, by a column that the conditions do not read."""
    consequence = rule.consequence
    read = {column.name for condition in rule.conditions for column in condition.columns}
    if isinstance(consequence, Match):
        return Implication(rule=rule, forces=not consequence.negated, declared=declared)
    columns = consequence.columns
    movable = [i for i in consequence.solvable if columns[i].name not in read and not columns[i].declared.unique]
    if consequence.sign == "!=" or not movable:
        return Implication(rule=rule, declared=declared)
    remedy = (Equation if consequence.sign == "==" else Inequality)(rule=consequence, movable=movable)
    return Implication(rule=rule, remedy=remedy, declared=declared)


def solving_cost(rule: Comparison, numbers: np.ndarray, place: int) -> float:
    """Measure the harm of solving an equality, which these rows obey, for the column at `place`.

    It is large if that does not give the real values back, as a rounded fee does not give back the amount.
    """
    errors = np.abs(rule.solved(numbers, place, 0.0) - numbers[:, place])
    is_given_back = errors <= precision(rule.measured[place], numbers[:, place]) * _HALF
    return _displacement(rule, numbers, place) + float(np.mean(~is_given_back))


def _displacement(rule: Comparison, numbers: np.ndarray, place: int) -> float:
    """Measure how far a column's ranks move if it is solved for from other columns that are slightly perturbed."""
    rng = np.random.default_rng(0)
    ranks = numbers.argsort(axis=0).argsort(axis=0) + rng.normal(0, 0.02 * len(numbers) + 1, numbers.shape)
    perturbed = np.take_along_axis(np.sort(numbers, axis=0), np.clip(ranks, 0, len(numbers) - 1).astype(int), axis=0)
    perturbed[:, place] = rule.solved(perturbed, place, 0.0 if rule.sign == "==" else rule.excess(numbers))
    real, solved = np.sort(numbers[:, place]), perturbed[:, place]
    displacement = np.abs(np.searchsorted(real, solved) - np.searchsorted(real, numbers[:, place])).mean() / len(real)
    failed = np.mean(~rule.holds(perturbed) | np.isnan(solved) | (solved < real[0]) | (solved > real[-1]))
    return float(displacement + failed)


def _is_tight(rule: Comparison, numbers: np.ndarray) -> bool:
    """Tell whether the gap varies much less than it would between unrelated columns."""
    unrelated = np.random.default_rng(0).permuted(numbers, axis=0)
    real, loose = (np.subtract(*np.nanquantile(rule.excess(rows), [0.75, 0.25])) for rows in (numbers, unrelated))
    return bool(real <= _TIGHT * loose)
