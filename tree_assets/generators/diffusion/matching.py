"""Stratified matching: the real rows that a conditional copy should be compared with."""

import numpy as np
import pandas as pd

from tree_assets.core.seeds import stream
from tree_assets.frames.linkage import ranks_within
from tree_assets.generators.diffusion.conditions import Conditions
from tree_assets.generators.diffusion.model import Model
from tree_assets.generators.steering import Balance, Given

_ROWS_PER_STRATUM = 100  # real rows in each quantile bin of a given number


def comparable_rows(frame: pd.DataFrame, model: Model, given: Given, balance: Balance, seed: int) -> pd.DataFrame:
    """The largest subset of `frame` in which the conditioned columns are distributed as in the copy."""
    count = len(given) if isinstance(given, pd.DataFrame) else 10_000
    conditions = Conditions.for_sampling(model, count, given, balance)
    wanted = conditions.steered(0, count, seed)
    fields = np.flatnonzero(~np.isnan(wanted).any(axis=0))
    if not len(frame) or not len(fields):
        return frame
    cells, bins = model.codec.encode(frame), max((len(frame) / _ROWS_PER_STRATUM) ** (1 / len(fields)), 2)
    both = np.vstack([cells[:, fields], wanted[:, fields]])
    for column, field in zip(both.T, fields, strict=True):
        if not model.codec.fields[field].cardinality and model.space.marginal_of(int(field), model.marginals) is None:
            ranks = np.searchsorted(np.sort(cells[:, field]), column) / (len(frame) + 1)
            column[:] = np.where(np.isnan(column), np.nan, np.floor(ranks * bins))
    strata = np.unique(np.nan_to_num(both, nan=-np.inf), axis=0, return_inverse=True)[1]
    real, asked = strata[: len(frame)], strata[len(frame) :]
    supply, demand = (np.bincount(part, minlength=strata.max() + 1) for part in (real, asked))
    # A few thin strata must not shrink all the others to nothing.
    scale = np.quantile((supply / np.maximum(demand, 1))[asked], 0.05, method="lower")
    order = stream(seed, "comparable").permutation(len(frame))
    position = ranks_within(real[order])
    rows = frame.iloc[np.sort(order[position < np.round(demand * scale)[real[order]]])]
    if isinstance(given, pd.DataFrame) or not len(rows):
        return rows
    filled = np.where(np.isnan(conditions.given), model.space.snapped(cells[:1]), conditions.given)
    exact = model.codec.decode(filled, seed, 0, 1)
    return rows.assign(**{str(name): exact[str(name)].iloc[0] for name in given or () if str(name) in exact})
