"""The exact forms that a number can take: missing, one common value, another column's value, round, or free.

A smooth model cannot hit any of these by itself, so each cell's form is modelled as a category beside its number.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tree_assets.diffusion.options import EncodingSettings

MIN_SHARE = 0.02  # of the rows, for a form to be worth a level
PILE_SHARE = 0.05
MAX_PILES = 2
MAX_TWINS = 3
MAX_STEPS = 2
_TWIN_ROWS = 4000


@dataclass(frozen=True)
class Form:
    kind: Literal["missing", "pile", "equal", "round", "free"]
    value: float = 0.0  # the pile's value, or the step of round values
    other: int = 0  # the field that an `equal` cell copies

    def fits(self, values: np.ndarray, cells: np.ndarray) -> np.ndarray:
        match self.kind:
            case "missing":
                return np.isnan(values)
            case "pile":
                return values == self.value
            case "equal":
                return values == cells[:, self.other]
            case "round":
                return _is_multiple(values, self.value)
        return np.ones(len(values), bool)


def form_codes(forms: list[Form], values: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """For each value, the first form that fits it; the last form takes the rest."""
    codes = np.full(len(values), len(forms) - 1)
    for code in reversed(range(len(forms) - 1)):
        codes[forms[code].fits(values, cells)] = code
    return codes


def find_forms(
    cells: np.ndarray, field: int, earlier: list[int], has_missing: bool, settings: EncodingSettings
) -> list[Form]:
    """The forms of one field, in the order in which they are tried. It may equal one of the `earlier` fields."""
    values = cells[:, field]
    forms = [Form("missing")] if has_missing else []
    rest = np.flatnonzero(~np.isnan(values))
    enough = max(MIN_SHARE * len(values), 4 * settings.min_category_count)
    finders: list[tuple[Callable[[np.ndarray], Form | None], int]] = [
        (lambda rows: _pile(values[rows], max(enough, PILE_SHARE * len(values))), MAX_PILES),
        (
            lambda rows: _twin(cells[rows[:_TWIN_ROWS]], field, earlier, enough * min(_TWIN_ROWS / len(rows), 1)),
            MAX_TWINS,
        ),
        (lambda rows: _step(values[rows], enough), MAX_STEPS),
    ]
    for find, most in finders if settings.structure else ():
        for _ in range(most):
            if len(rest) < enough or not (form := find(rest)):
                break
            forms.append(form)
            rest = rest[~form.fits(values, cells)[rest]]
    return [*forms, Form("free")] if len(rest) or not forms or forms[-1].kind != "round" else forms


def _pile(values: np.ndarray, enough: float) -> Form | None:
    """A value far more common than those around it."""
    distinct, counts = np.unique(values, return_counts=True)
    top = int(counts.argmax())
    around = np.delete(counts[max(top - 2, 0) : top + 3], min(top, 2))
    return Form("pile", float(distinct[top])) if counts[top] >= max(enough, 2 * around.max(initial=0)) else None


def _twin(cells: np.ndarray, field: int, earlier: list[int], enough: float) -> Form | None:
    """An earlier field that this one equals far more often than by chance."""
    if not earlier:
        return None
    others, values = cells[:, earlier], cells[:, [field]]
    excess = (others == values).sum(0) - 4 * (others == np.roll(values, 1, 0)).sum(0)
    return Form("equal", other=earlier[excess.argmax()]) if excess.max() >= enough else None


def _step(values: np.ndarray, enough: float) -> Form | None:
    """The largest power of ten whose multiples are far more common than the values a tenth of a step away."""
    size = np.abs(values).max()
    top = int(np.floor(np.log10(size))) if size else 0
    for step in 10.0 ** np.arange(top, top - 6, -1):
        beside = max(_is_multiple(values + step * shift, step).sum() for shift in (-0.1, 0.1))
        hits = values[_is_multiple(values, step)]
        if len(hits) >= max(2 * enough, 4 * beside) and len(np.unique(hits)) >= 5:
            return Form("round", float(step))
    return None


def _is_multiple(values: np.ndarray, step: float) -> np.ndarray:
    """Give or take the noise of numbers that were once single-precision."""
    steps = values / step
    return np.abs(steps - np.round(steps)) < np.clip(1.2e-7 * np.abs(steps), 1e-7, 1e-3)
