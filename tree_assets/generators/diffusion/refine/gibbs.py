"""One Gibbs sweep, which draws variables again, each given the clean values of the rest of its row.

Noise blurs how sharply a variable depends on the others, and a mixture that is small enough not to memorize misses
weak dependencies. The full conditionals make up for both. They form a dependency network (Heckerman et al., 2000).
"""

from dataclasses import dataclass

import numpy as np

from tree_assets.core.compiled import compiled
from tree_assets.core.records import Array
from tree_assets.generators.diffusion.prior.mixture import LogJoint, Mixture, mix
from tree_assets.learning.binning import Binner, bin_scores
from tree_assets.learning.forest import Forest
from tree_assets.learning.linear import LinearModel
from tree_assets.learning.probabilities import softmax
from tree_assets.learning.rows import Rows, draw_each

MAX_SCORE = 5
PRIOR_EXPONENT = 0.4  # It tempers the prior, which is overconfident about the rows that it was fitted to.


@dataclass(frozen=True)
class CategoricalConditional:
    """A softmax of the prior's tempered log-probabilities, plus a linear model, plus trees."""

    variable: int
    forest: Forest
    linear: LinearModel | None = None


@dataclass(frozen=True)
class NumericConditional:
    """A location-scale model: the mean is a linear model plus trees, and the log scale a linear model."""

    variable: int
    forest: Forest
    linear: LinearModel
    log_scale: LinearModel
    residuals: Array  # evenly spaced quantiles of the standardized residuals


def sweep_numbers(
    rows: Rows, fixed: np.ndarray, conditionals: list[NumericConditional], binner: Binner, rng: np.random.Generator
) -> Rows:
    """Draw numeric variables again, in turn, where they are not `fixed`, (rows, numeric variables)."""
    if not conditionals:
        return rows
    rows, binned = Rows(rows.numbers.copy("F"), np.asfortranarray(rows.codes)), binner.transform(rows)
    for conditional in conditionals:
        mean = conditional.linear.predict(rows) + conditional.forest.predict(binned, binner.cardinalities)
        residuals = np.interp(
            rng.random(len(rows)), np.linspace(0, 1, len(conditional.residuals)), conditional.residuals
        )
        drawn = np.clip(mean + np.exp(conditional.log_scale.predict(rows)) * residuals, -MAX_SCORE, MAX_SCORE)
        np.copyto(rows.numbers[:, conditional.variable], drawn[0], where=~fixed[:, conditional.variable])
        binned[conditional.variable] = bin_scores(rows.numbers[:, conditional.variable])
    return rows


def sweep_categories(
    latent: Rows,
    decoded: Rows,
    fixed: np.ndarray,
    conditionals: list[CategoricalConditional],
    prior: LogJoint | None,
    binner: Binner,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Draw categorical variables again, in turn.

    Parameters
    ----------
    latent, decoded : Rows
        The rows so far, and the encoding of their cells. The trees read those, so that their thresholds are exact.
    fixed : ndarray of shape (rows, categorical variables)
        The codes that must stay.

    Returns
    -------
    codes : ndarray of shape (rows, categorical variables)
    log_weights : ndarray of shape (rows,)
        Importance weights: how much likelier the fixed codes are under their conditionals than under the prior, which
        proposed the rest of the row.
    """
    rows, log_weights = Rows(np.asfortranarray(latent.numbers), latent.codes.copy("F")), np.zeros(len(latent))
    binned = binner.transform(decoded)
    responsibilities = prior.responsibilities(rows) if prior and conditionals else None
    for conditional in conditionals:
        j = conditional.variable
        codes = rows.codes[:, conditional.variable]
        kept = np.flatnonzero(fixed[:, conditional.variable])
        margins = conditional.forest.predict(binned, binner.cardinalities) + (
            conditional.linear.predict(rows) if conditional.linear else 0
        )
        if prior and responsibilities is not None:
            proposal = prior_conditional(prior.mixture, responsibilities, j, codes)
            margins += tempered(prior.mixture, proposal, j)
        probabilities, before = softmax(margins, axis=0), codes.copy()
        np.copyto(codes, draw_each(probabilities, rng), where=~fixed[:, j], casting="unsafe")
        binned[binner.dimensions + j] = binner.bins[j][codes]
        if prior and responsibilities is not None:
            log_weights[kept] += np.log(probabilities[codes[kept], kept] / proposal[codes[kept], kept])
            _update(responsibilities, prior.mixture.probabilities[j].T.copy(), before, codes)
    return rows.codes, log_weights


def prior_conditional(prior: Mixture, responsibilities: np.ndarray, j: int, codes: np.ndarray) -> np.ndarray:
    """The prior's distribution of variable j given the rest, (categories, rows), from whole rows' responsibilities."""
    probabilities = mix(prior.probabilities[j], responsibilities, 1 / prior.probabilities[j], codes)
    return probabilities / probabilities.sum(axis=0)


def tempered(prior: Mixture, probabilities: np.ndarray, j: int) -> np.ndarray:
    """The log of a weighted geometric mean of these probabilities of variable j and its marginal ones."""
    marginal = (prior.weights @ prior.probabilities[j]).astype(np.float32)
    return PRIOR_EXPONENT * np.log(probabilities) + (1 - PRIOR_EXPONENT) * np.log(marginal)[:, None]


@compiled(fastmath=True, error_model="numpy")
def _update(responsibilities: np.ndarray, likelihoods: np.ndarray, before: np.ndarray, after: np.ndarray) -> None:
    """Bayes' rule, in place, for the rows in which one code has changed."""
    for row in np.flatnonzero(before != after):
        weights, total = responsibilities[row], np.float32(0)
        for k in range(len(weights)):
            weights[k] *= likelihoods[after[row], k] / likelihoods[before[row], k]
            total += weights[k]
        for k in range(len(weights)):
            weights[k] = max(weights[k] / total, np.float32(1e-13))
