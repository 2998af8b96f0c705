"""Numbers of mixed type: missing, on a point mass, equal to another column, heaped on round values, or continuous.

A smooth density gives an exact value no probability. So the type of each cell is a categorical variable of its own,
modelled beside the number's score, as in a two-part model of semicontinuous data.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Literal

import numpy as np

from tree_assets.generators.options import EncodingSettings
from tree_assets.learning.quantiles import value_counts

MIN_FRACTION = 0.02  # of the cells that are not empty, for a type to be modelled
MIN_POINT_MASS = 0.05
MAX_POINT_MASSES = 2
MAX_EQUAL_COLUMNS = 3
MAX_STEPS = 4
_ROWS_COMPARED = 4000


@dataclass(frozen=True)
class ValueType:
    """One type that a number's cells can have."""

    kind: Literal["missing", "point_mass", "equal", "multiple", "continuous"]
    value: float = 0.0  # the point mass, or the step that the cells are multiples of
    other: int = 0  # the field that the cells are equal to

    def matches(self, values: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """Whether each of a field's `values` is of this type. `cells` are the whole rows."""
        match self.kind:
            case "missing":
                return np.isnan(values)
            case "point_mass":
                return values == self.value
            case "equal":
                return values == cells[:, self.other]
            case "multiple":
                return _is_multiple(values, self.value)
        return np.ones(len(values), bool)


def type_codes(types: list[ValueType], values: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """The index of the first type that matches each value. The last type takes the rest."""
    codes = np.full(len(values), len(types) - 1)
    for code in reversed(range(len(types) - 1)):
        codes[types[code].matches(values, cells)] = code
    return codes


def find_value_types(
    cells: np.ndarray,
    entities: np.ndarray,
    field: int,
    earlier: list[int],
    has_missing: bool,
    settings: EncodingSettings,
    is_small: bool,
) -> list[ValueType]:
    """The types of one field, in the order in which they are tried. It may equal one of the `earlier` fields.

    A table that `is_small` gets no point mass.
    """
    values = cells[:, field]
    types = [ValueType("missing")] if has_missing else []
    rest = np.flatnonzero(~np.isnan(values))
    min_rows = max(MIN_FRACTION * len(rest), 4 * settings.min_category_count)
    min_mass = max(min_rows, MIN_POINT_MASS * len(rest))
    finders: list[tuple[Callable[[np.ndarray], ValueType | None], int]] = [
        (
            lambda rows: _point_mass(values[rows], entities[rows], min_mass, settings.min_category_count),
            0 if is_small else MAX_POINT_MASSES,
        ),
        (lambda rows: _equal(cells[rows[:_ROWS_COMPARED]], field, earlier, min_rows / len(rows)), MAX_EQUAL_COLUMNS),
        (lambda rows: _multiple(values[rows[:_ROWS_COMPARED]], min_rows / len(rows)), MAX_STEPS),
    ]
    for find, limit in finders if settings.structure else ():
        for _ in range(limit):
            if len(rest) < min_rows or not (found := find(rest)):
                break
            types.append(found)
            rest = rest[~found.matches(values, cells)[rest]]
    return [*types, ValueType("continuous")] if len(rest) or not types or types[-1].kind != "multiple" else types


def _point_mass(values: np.ndarray, entities: np.ndarray, min_rows: float, min_entities: int) -> ValueType | None:
    """The mode, if it is far more common than the values around it."""
    distinct, counts, people = value_counts(values, entities)
    mode = int((counts * (people >= min_entities)).argmax())
    around = np.delete(counts[max(mode - 2, 0) : mode + 3], min(mode, 2))
    stands_out = people[mode] >= min_entities and counts[mode] >= max(min_rows, 2 * around.max(initial=0))
    return ValueType("point_mass", float(distinct[mode])) if stands_out else None


def _equal(cells: np.ndarray, field: int, earlier: list[int], min_fraction: float) -> ValueType | None:
    """An earlier field that this one equals far more often than by chance."""
    if not earlier:
        return None
    others, values = cells[:, earlier], cells[:, [field]]
    excess = (others == values).mean(0) - 4 * (others == np.roll(values, 1, 0)).mean(0)
    return ValueType("equal", other=earlier[excess.argmax()]) if excess.max() >= min_fraction else None


def _multiple(values: np.ndarray, min_fraction: float) -> ValueType | None:
    """The largest step, of 1 or 5 times a power of ten, whose multiples are far more common than the values beside."""
    size = np.quantile(np.abs(values), 0.95)
    top = int(np.floor(np.log10(size))) if size else 0
    for power, factor in product(10.0 ** np.arange(top - 1, top - 8, -1), (10, 5)):
        step = factor * power
        beside = max(_is_multiple(values + shift, step).sum() for shift in (-power, power))
        multiples = values[_is_multiple(values, step)]
        if len(multiples) >= max(2 * min_fraction * len(values), 4 * beside) and len(np.unique(multiples)) >= 5:
            # On a grid of 500 or 200, the multiples of 1,000 are no commoner than its other points.
            elsewhere = max(_is_multiple(values + step * part / 20, step).sum() for part in range(1, 20))
            if len(multiples) >= 1.5 * elsewhere:
                return ValueType("multiple", float(step))
    return None


def _is_multiple(values: np.ndarray, step: float) -> np.ndarray:
    """The tolerance allows for numbers that were once single-precision."""
    steps = values / step
    return np.abs(steps - np.round(steps)) <= np.minimum(1.2e-7 * np.abs(steps), 1e-3)
