"""One Gibbs sweep over the categorical variables, each drawn from a classifier of the rest of its finished row.

Noise blurs how sharply a category depends on the other columns. That dependence is what a model trained on the copy
needs of the target, so the target comes last and gets more trees. The classifiers form a dependency network
(Heckerman et al., 2000).
"""

from dataclasses import dataclass, replace

import numpy as np

from tree_assets.core.seeds import stream
from tree_assets.core.workers import Workers
from tree_assets.diffusion.encoding.training_set import TrainingSet
from tree_assets.diffusion.limits import max_noisy_rows, max_rounds
from tree_assets.diffusion.prior.mixture import LogJoint, Mixture, softmax
from tree_assets.diffusion.rows import Rows, draw_each
from tree_assets.diffusion.trees.binning import MAX_CATEGORY_BINS, Binner, screen_features
from tree_assets.diffusion.trees.boosting import Targets, Trainer, validation_mask
from tree_assets.diffusion.trees.forest import Forest

MAX_ROWS = 40_000
MIN_ROWS_PER_CATEGORY = 25  # With fewer, a classifier would tie a category to the very rows that had it.
PARAMS = {"max_depth": 5, "min_child_weight": 1, "reg_lambda": 3, "colsample_bynode": 0.5, "nthread": 1}
PRIOR_EXPONENT = 0.4  # It tempers the prior, which is overconfident about the rows that it was fitted to.


@dataclass(frozen=True)
class _Hyperparameters:
    learning_rate: float
    min_total_gain: float  # nats over all rows, that each tree must bring
    evaluate_every: int
    max_rounds: int = 750
    max_rows: int = MAX_ROWS


FOR_TARGET, FOR_OTHERS = _Hyperparameters(0.08, 0.04, 10), _Hyperparameters(0.3, 1.0, 4)


@dataclass(frozen=True)
class FullConditional:
    """The distribution of one categorical variable given all others: trees boosted from the prior's."""

    variable: int
    forest: Forest


def gibbs_sweep(
    latent: Rows,
    finished: Rows,
    fixed: np.ndarray,
    conditionals: list[FullConditional],
    prior: Mixture | None,
    binner: Binner,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Draw each categorical variable again, in turn.

    Parameters
    ----------
    latent, finished : Rows
        The rows from the reverse process, which the prior reads, and the encoding of their cells, which the trees read.
    fixed : ndarray of shape (rows, categorical variables)
        The codes that must stay.

    Returns
    -------
    codes : ndarray of shape (rows, categorical variables)
    log_weights : ndarray of shape (rows,)
        Importance weights: how much likelier the fixed codes are under the trees than under the prior, which proposed
        the rest of the row.
    """
    codes, binned, log_weights = latent.codes.copy(), binner.transform(finished), np.zeros(len(latent))
    log_joint = _log_joint(prior, latent)
    for conditional in conditionals:
        j = conditional.variable
        log_joint -= _log_likelihood(prior, j, codes)
        margins = conditional.forest.predict(binned, binner.cardinalities)
        if prior:
            proposal = _prior_conditional(prior, log_joint, j)
            margins += _tempered(prior, proposal, j)
        probabilities, kept = softmax(margins, axis=0), np.flatnonzero(fixed[:, j])
        if prior:
            log_weights[kept] += np.log(probabilities[codes[kept, j], kept] / proposal[codes[kept, j], kept])
        codes[:, j] = np.where(fixed[:, j], codes[:, j], draw_each(probabilities, rng))
        binned[binner.dimensions + j] = binner.bins[j][codes[:, j]]
        log_joint += _log_likelihood(prior, j, codes)
    return codes, log_weights


def fit_conditionals(
    training: TrainingSet, prior: Mixture | None, binner: Binner, seed: int, workers: Workers
) -> list[FullConditional]:
    """Fit the full conditionals in the order of the sweep. One whose trees gain nothing is left out."""
    if len(binner.cardinalities) < 2:
        return []
    largest = min(max(len(training) // MIN_ROWS_PER_CATEGORY, 2), MAX_CATEGORY_BINS)
    variables = [j for j, own in enumerate(training.space.categoricals) if 1 < len(own.values) <= largest]
    outputs = sum(len(training.marginals[j]) for j in variables)
    others = replace(FOR_OTHERS, max_rounds=max_rounds(outputs), max_rows=max_noisy_rows(outputs))
    variables.sort(key=lambda j: j == training.target)
    tasks = [(j, FOR_TARGET if j == training.target else others) for j in variables]
    rows = training.dequantized(slice(MAX_ROWS), stream(seed, "redraw"))
    shared = rows.codes, binner.transform(training.midranks(MAX_ROWS)), binner, prior, _log_joint(prior, rows), seed
    return [own for own in workers.map(_fit_conditional, tasks, *shared) if len(own.forest.trees)]


def _fit_conditional(
    task: tuple[int, _Hyperparameters],
    codes: np.ndarray,
    binned: np.ndarray,
    binner: Binner,
    prior: Mixture | None,
    log_joint: np.ndarray,
    seed: int,
) -> FullConditional:
    j, own = task
    codes, binned, log_joint = codes[: own.max_rows], binned[:, : own.max_rows], log_joint[: own.max_rows]
    [(_, features)] = screen_features(binned[:, :2000], [binner.dimensions + j])
    features = features[features != binner.dimensions + j]
    margins = np.zeros((len(binner.bins[j]), len(codes)), np.float32)
    if prior:
        margins += _tempered(prior, _prior_conditional(prior, log_joint - _log_likelihood(prior, j, codes), j), j)
    params, validation = PARAMS | {"learning_rate": own.learning_rate}, validation_mask(np.arange(len(codes)))
    trainer = Trainer(binned, binner.cardinalities, features, validation, params, own.max_rounds)
    targets = Targets(codes[:, j], margins, own.min_total_gain / len(codes), own.evaluate_every)
    return FullConditional(j, trainer.fit_classifier(targets, not prior, seed))


def _log_joint(prior: Mixture | None, rows: Rows) -> np.ndarray:
    return LogJoint.of(prior)(rows) if prior else np.zeros(1)


def _log_likelihood(prior: Mixture | None, j: int, codes: np.ndarray) -> np.ndarray | float:
    """log p(code of variable j | component), as (rows, components)."""
    return np.log(prior.probabilities[j].T)[codes[:, j]] if prior else 0.0


def _prior_conditional(prior: Mixture, log_joint: np.ndarray, j: int) -> np.ndarray:
    """The prior's probabilities of variable j, (categories, rows), given the log joint of all other variables."""
    return prior.probabilities[j].T @ softmax(log_joint.copy()).T


def _tempered(prior: Mixture, probabilities: np.ndarray, j: int) -> np.ndarray:
    """The log of a geometric mean of these probabilities and the marginal ones."""
    marginal = prior.weights @ prior.probabilities[j]
    return (PRIOR_EXPONENT * np.log(probabilities) + (1 - PRIOR_EXPONENT) * np.log(marginal)[:, None]).astype(
        np.float32
    )
