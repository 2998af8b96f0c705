"""The sub-models' weights and the calibration, both learnt from held-out rows."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from tree_assets.ensemble.bins import BinnedRows
from tree_assets.ensemble.objective import Objective

# Precisions of normal priors, which keep a few held-out rows from moving the blend far from the plain mean.
_WEIGHT_PRECISION, _SCALE_PRECISION, _OFFSET_PRECISION = 30.0, 10.0, 1.0


@dataclass(frozen=True)
class Blend:
    """The ensemble's margin is the weighted sum of its models' margins, plus the offset."""

    weights: list[float]  # one for each sub-model's trees
    offset: list[float]  # for each output, or one for all
    linear_weight: float = 0.0


def fit_blend(
    margins: np.ndarray, rows: BinnedRows, objective: Objective, keeps_shift: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """Fit the non-negative weights (models,) and the offset (outputs,) that minimize the blend's loss.

    `margins` has the shape (models, rows, outputs). The weights need not add up to 1, since their sum acts as the slope
    in Platt scaling. Without `keeps_shift`, the blend keeps the models' mean, even if the rows' targets have another.
    """
    count, means = len(margins), np.average(margins, axis=1, weights=rows.weights)
    centre, centred = means.mean(axis=0), margins - means[:, None]
    # In a regression, the loss and the offset are scaled by the typical error.
    mean_loss = float(np.average(objective.losses(rows.y, margins.mean(axis=0)), weights=rows.weights))
    loss_unit = 1.0 if objective.classes else 2 * mean_loss
    offset_unit = 1.0 if objective.classes else mean_loss if objective.loss in ("mae", "quantile") else mean_loss**0.5
    if not offset_unit:
        return np.full(count, 1 / count), np.zeros(objective.outputs)

    def penalized_loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        weights, shift = point[:count], point[count:]
        blended = np.einsum("m,mro->ro", weights, centred) + centre + offset_unit * shift
        gradients = objective.gradients(rows.y, blended) * rows.weights[:, None] / loss_unit
        deviations, excess = weights - weights.mean(), weights.sum() - 1
        loss = (objective.losses(rows.y, blended) * rows.weights).sum() / loss_unit
        weight_prior = _WEIGHT_PRECISION * deviations @ deviations + _SCALE_PRECISION * excess**2
        prior = weight_prior + _OFFSET_PRECISION * shift @ shift
        by_weight = np.einsum("ro,mro", gradients, centred) + _WEIGHT_PRECISION * deviations + _SCALE_PRECISION * excess
        by_offset = offset_unit * gradients.sum(axis=0) + _OFFSET_PRECISION * shift
        return loss + prior / 2, np.r_[by_weight, by_offset]

    start = np.r_[np.full(count, 1 / count), np.zeros(objective.outputs)]
    bounds = [(0, None)] * count + [(None, None)] * objective.outputs
    best = minimize(penalized_loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    return best[:count], centre + offset_unit * best[count:] * keeps_shift - best[:count] @ means
