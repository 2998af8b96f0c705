"""One timestep's denoiser: it samples x_0 from the prior's posterior, and corrects it with trees."""

from dataclasses import dataclass, replace

import numpy as np

from tree_assets.core.compiled import compiled
from tree_assets.generators.diffusion.prior.posterior import Posterior
from tree_assets.generators.diffusion.process.schedule import Timestep
from tree_assets.generators.options import Objective
from tree_assets.learning.binning import Binner
from tree_assets.learning.forest import Forest
from tree_assets.learning.probabilities import softmax
from tree_assets.learning.rows import Rows, draw_each


@dataclass(frozen=True)
class Bundle:
    """The trees of all variables, with an output for each number and then for each category of `categoricals`."""

    forest: Forest
    categoricals: list[int]


@dataclass(frozen=True)
class Denoiser:
    """The model of p(x_0 | x_t) at one timestep."""

    timestep: Timestep
    objective: Objective
    bundles: list[Bundle]  # one in all, one for each class, or none if the prior does all the denoising

    @property
    def has_trees(self) -> bool:
        """Whether it differs from the prior's posterior."""
        return any(len(bundle.forest.trees) for bundle in self.bundles)

    def sample_x0(
        self,
        x_t: Rows,
        observed: Rows,
        posterior: Posterior | None,
        binner: Binner,
        class_column: int | None,
        rng: np.random.Generator,
    ) -> Rows:
        """Draw the clean rows behind `x_t`, keeping what is `observed` of them."""
        if posterior:
            x_0, responsibilities = posterior.sample(x_t, observed, rng)
        else:
            x_0 = Rows(x0_without_prior(x_t.numbers, self.timestep, self.objective), x_t.codes.copy())
        for code, bundle in enumerate(self.bundles):
            rows = slice(None) if class_column is None else np.flatnonzero(x_t.codes[:, class_column] == code)
            noisy = x_t[rows]
            outputs = bundle.forest.predict(binner.transform(noisy), binner.cardinalities)
            shifts, *margins = np.split(outputs, self._first_outputs(bundle))
            x_0.numbers[rows] += shifts.T
            for j, variable_margins in zip(bundle.categoricals, margins, strict=True):
                if posterior:
                    probabilities = posterior.probabilities(noisy, responsibilities[rows], j)
                    x_0.codes[rows, j] = maximal_coupling(x_0.codes[rows, j], probabilities, variable_margins, rng)
                else:
                    x_0.codes[rows, j] = draw_each(softmax(variable_margins, axis=0), rng)
        return observed.filled(x_0)

    def excluding(self, codes: dict[int, int]) -> "Denoiser":
        """The denoiser that never gives variable j the code `codes[j]`."""
        bundles = []
        for bundle in self.bundles:
            firsts = zip(bundle.categoricals, self._first_outputs(bundle), strict=True)
            outputs = [first + codes[j] for j, first in firsts if j in codes]
            bundles.append(replace(bundle, forest=bundle.forest.excluding(outputs)))
        return replace(self, bundles=bundles)

    def _first_outputs(self, bundle: Bundle) -> np.ndarray:
        sizes = np.array([len(self.timestep.replacements[j]) for j in bundle.categoricals], int)
        return len(bundle.forest.offsets) - np.cumsum(sizes[::-1])[::-1]


def x0_without_prior(x_t: np.ndarray, t: Timestep, objective: Objective) -> np.ndarray:
    """The x_0 that a prediction of 0 implies: 0 under x-prediction, and √ᾱ·x_t under v-prediction."""
    return x_t * np.float32(t.signal if objective == "v" else 0)


def maximal_coupling(drawn: np.ndarray, p: np.ndarray, margins: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Turn codes `drawn` from `p`, (categories, rows), into draws from q ∝ p·exp(margins), changing the fewest."""
    codes = drawn.astype(np.int32)
    _couple(codes, p, p * np.exp(np.clip(margins, -30, 30)), rng.random((2, len(codes)), np.float32))
    return codes


@compiled(error_model="numpy")
def _couple(codes: np.ndarray, p: np.ndarray, q: np.ndarray, uniform: np.ndarray) -> None:
    """Keep a code with probability min(1, q/p), and otherwise draw it from the excess of q over p."""
    for row in range(len(codes)):
        p_total = q_total = excess = 0.0
        for c in range(len(p)):
            p_total += p[c, row]
            q_total += q[c, row]
        scale = p_total / q_total
        if uniform[0, row] * p[codes[row], row] <= scale * q[codes[row], row]:
            continue
        for c in range(len(p)):
            excess += max(scale * q[c, row] - p[c, row], 0)
        rest = uniform[1, row] * excess
        for c in range(len(p)):
            if scale * q[c, row] > p[c, row] and rest >= 0:
                codes[row], rest = c, rest - (scale * q[c, row] - p[c, row])
