"""A copy, drawn in batches of a fixed size, each with its own seed."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.seeds import stream
from tree_assets.core.workers import Workers
from tree_assets.diffusion.model import Model
from tree_assets.diffusion.reverse import Reverse
from tree_assets.diffusion.sample import BATCH, Partial, complete
from tree_assets.diffusion.steering import Balance, Given, Steering


def draw(
    model: Model, rows: int, seed: int, workers: Workers, given: Given = None, balance: Balance = None
) -> Iterator[pd.DataFrame]:
    """At least one frame, so that a copy of no rows still has its columns."""
    steering = Steering.of(model, given, balance)
    if steering.row_by_row and rows != len(steering.given):
        raise TreeAssetsError(
            f"given has {len(steering.given):,} partial rows, and each yields one row, but {rows:,} were asked for."
        )
    return workers.map(_batch, range(0, max(rows, 1), BATCH), Reverse(model), steering, rows, seed)


def _batch(start: int, reverse: Reverse, steering: Steering, rows: int, seed: int) -> pd.DataFrame:
    codec, count = reverse.model.codec, min(BATCH, rows - start)
    # Where all rows are alike, the last batch is drawn whole too: a shorter copy is then the head of a longer one.
    alike = not (steering.row_by_row or steering.balanced or codec.pins)
    partial = steering.rows(start, start + (BATCH if alike else count), seed)
    partial = Partial(*codec.pin(partial.cells, partial.known, seed, start, rows))
    cells = (
        complete(reverse, partial, start + np.arange(len(partial)), stream(seed, "draw", start))
        if count
        else partial.cells
    )
    return codec.decode(cells[:count], seed, start, rows).set_axis(pd.RangeIndex(start, start + count))
