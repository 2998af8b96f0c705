"""Filling in a batch of rows: draw several candidates for each, and keep the likeliest of those that obey the rules."""

from dataclasses import dataclass

import numpy as np

from tree_assets.core.errors import TreeAssetsError
from tree_assets.diffusion.known import known_rows
from tree_assets.diffusion.model import Model
from tree_assets.diffusion.redraw import redrawn_codes
from tree_assets.diffusion.reverse import Reverse
from tree_assets.diffusion.rows import Rows

BATCH = 4096
MAX_TRIES = 30


@dataclass(frozen=True)
class Partial:
    """Rows of cells, some of which are given."""

    cells: np.ndarray
    known: np.ndarray

    @classmethod
    def blank(cls, rows: int, model: Model) -> "Partial":
        shape = rows, len(model.codec.fields)
        return cls(np.full(shape, np.nan), np.zeros(shape, bool))

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, rows: np.ndarray | slice) -> "Partial":
        return Partial(self.cells[rows], self.known[rows])


def draw_rows(reverse: Reverse, partial: Partial, rng: np.random.Generator) -> Rows:
    model = reverse.model
    return reverse.draw(known_rows(model.space, model.shares, partial.cells, partial.known, rng), rng)


def cells_of(model: Model, rows: Rows, partial: Partial, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The cells, and a log weight for each row: minus infinity if it breaks a rule."""
    space, held, codes = model.space, model.space.known_codes(partial.known), rows.codes

    def decoded(codes: np.ndarray) -> np.ndarray:
        return space.decode(Rows(rows.numbers, codes), partial.cells, partial.known, model.settings.clip_extremes)

    weights = np.zeros(len(rows))
    if model.redraws:
        finished = space.encode(decoded(codes)).middle()
        codes, weights = redrawn_codes(rows, finished, held, model.redraws, model.prior, model.inputs, rng)
    cells, obeys = model.codec.settle(decoded(model.exclusions.mended(codes, held, rng)), partial.known, rng)
    return cells, np.where(obeys, weights, -np.inf)


def complete(reverse: Reverse, partial: Partial, numbers: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The cells of whole rows. `numbers` are what an error calls the rows."""
    model, done = reverse.model, np.empty_like(partial.cells)
    alike = _alike(partial)
    waiting = np.arange(len(partial))
    for attempt in range(MAX_TRIES):
        # Rows that keep breaking a rule get more candidates, up to the work of a first attempt.
        each = _candidates(model, partial) * min(2**attempt, max(BATCH // len(waiting), 1))
        owners = np.repeat(waiting, each)
        wanted = partial[owners]
        cells, weights = cells_of(model, draw_rows(reverse, wanted, rng), wanted, rng)
        obeys = weights > -np.inf
        cells, owners = cells[obeys], owners[obeys]
        filled, chosen = _best(alike[waiting], alike[owners], _priorities(model, cells, rng) + weights[obeys], rng)
        done[waiting[filled]] = cells[chosen]
        waiting = np.delete(waiting, filled)
        if not len(waiting):
            return done
        if attempt >= 3 and not len(filled):
            break
    if partial.known[waiting[0]].any():
        raise TreeAssetsError(
            f"No row that obeys the rules could be drawn around the cells given for row {numbers[waiting[0]]}. "
            "Give fewer or more usual values, or loosen the rules."
        )
    raise TreeAssetsError("Too few of the rows drawn obey the rules. Loosen the rules, or remove one.")


def _candidates(model: Model, partial: Partial) -> int:
    """Rows that are drawn around given cells stray further, and get more. Without a judge, one will do."""
    candidates = model.settings.candidates
    if partial.known.any() and (model.critic or model.redraws):
        return 2 * candidates - 1
    return candidates if model.critic else 1


def _alike(partial: Partial) -> np.ndarray:
    """A number for each row, shared by those with the same given cells, which can share their candidates."""
    given = np.where(partial.known, np.nan_to_num(partial.cells, nan=-np.inf), np.inf)[:, partial.known.any(axis=0)]
    return np.unique(given, axis=0, return_inverse=True)[1]


def _priorities(model: Model, cells: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Odds over a uniform draw, in logs: keeping the highest keeps each row with chance min(1, odds/M)."""
    luck = rng.standard_exponential(len(cells))
    if not model.critic:
        return luck
    return luck + model.critic.log_odds(model.space.encode(cells).middle(), model.inputs)


def _best(
    wanted: np.ndarray, offered: np.ndarray, priorities: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Pair places in `wanted` with places in `offered` of the same group: the highest priorities, in random order."""
    offers, takers = np.lexsort((-priorities, offered)), np.lexsort((rng.random(len(wanted)), wanted))
    groups = wanted[takers]
    places = np.searchsorted(offered[offers], groups) + np.arange(len(groups)) - np.searchsorted(groups, groups)
    served = places < np.searchsorted(offered[offers], groups, side="right")
    return takers[served], offers[places[served]]
