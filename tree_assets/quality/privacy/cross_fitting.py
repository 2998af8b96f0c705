"""Cross-fitting: a small table is fitted again with other rows held out, so that each entity is a non-member once."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tree_assets.core.seeds import stream
from tree_assets.quality.estimates import pool
from tree_assets.quality.measures import Attacks
from tree_assets.quality.privacy.attacks import MIN_TARGETS, can_attack
from tree_assets.tables.entities import entity_codes
from tree_assets.tables.schema import Schema

ENOUGH_NONMEMBERS = 200  # held-out entities, with which the attacks decide unaided
MAX_CELLS = 100_000  # a larger table takes too long to fit again
MAX_REFITS = 4
MAX_COPY_ROWS = 10_000  # of each refit


@dataclass(frozen=True)
class Refit:
    """A copy from a model that was fitted on all real rows but one fold of the training rows."""

    fold: np.ndarray  # (training rows,) boolean
    copy: pd.DataFrame


def split(train: pd.DataFrame, holdout: pd.DataFrame, fold: np.ndarray) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The members and the non-members of the refit that holds out `fold`."""
    return pd.concat([train[~fold], holdout], ignore_index=True), train[fold]


def folds(train: pd.DataFrame, holdout: pd.DataFrame, schema: Schema, seed: int) -> list[np.ndarray]:
    """Masks that part the training entities into folds about as large as `holdout`, or none if that is large."""
    if not can_attack([train, holdout], schema):
        return []
    entities, nonmembers = entity_codes(train, schema), entity_codes(holdout, schema).max() + 1
    if nonmembers >= ENOUGH_NONMEMBERS:
        return []
    members = entities.max() + 1
    count = int(np.clip(round(members / nonmembers), 1, min(MAX_REFITS, members // MIN_TARGETS)))
    fold_of = stream(seed, "folds").permutation(members) % count
    return [fold_of[entities] == fold for fold in range(count)]


def pool_attacks(fits: list[Attacks]) -> Attacks:
    """Each attack's mean over the fits.

    Any useful model of n records lies nearer to them, by about 1/√n, than to others. One fit's margin hides that, and
    the mean of several would block for it. So their margin gets one standard error of slack.
    """
    slack = float(len(fits) > 1)
    return {
        name: [replace(pool(estimates), slack=slack) for estimates in zip(*(fit[name] for fit in fits), strict=True)]
        for name in fits[0]
    }
