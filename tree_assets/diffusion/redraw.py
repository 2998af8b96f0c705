"""A last pass that draws categories again, each given the rest of its clean row.

Noise hides how sharply a category follows the other columns, and that is just what a model trained on the copy needs.
"""

import numpy as np

from tree_assets.diffusion.inputs import Inputs
from tree_assets.diffusion.mixture import Evidence, Mixture, normalised
from tree_assets.diffusion.model import Redraw
from tree_assets.diffusion.rows import Known, Rows, draw_each


def redraw(
    rows: Rows,
    known: Known,
    redraws: list[Redraw],
    prior: Mixture | None,
    evidence: Evidence | None,
    inputs: Inputs,
    rng: np.random.Generator,
) -> Rows:
    if not redraws:
        return rows
    codes, table = rows.codes.copy(), inputs.bytes_of(rows)
    logs = evidence.logs(rows.numbers, codes) if evidence else None
    for step in redraws:
        j = step.category
        margins = step.forest.predict(table, inputs.sizes)
        if prior and logs is not None:
            logs -= np.log(prior.shares[j].T)[codes[:, j]]
            margins += log_shares(prior, logs, j) * TRUST
        codes[:, j] = np.where(known.codes[:, j], codes[:, j], draw_each(normalised(margins, axis=0), rng))
        table[inputs.numbers + j] = inputs.levels[j][codes[:, j]]
        if prior and logs is not None:
            logs += np.log(prior.shares[j].T)[codes[:, j]]
    return Rows(rows.numbers, codes)


TRUST = 1.0


def log_shares(prior: Mixture, logs: np.ndarray, category: int) -> np.ndarray:
    """(levels, rows), from the evidence of all but that category."""
    return np.log(prior.shares[category].T @ normalised(logs.copy()).T)
