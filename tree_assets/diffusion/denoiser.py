"""One level's trees, and how they correct a guess of the clean rows."""

from dataclasses import dataclass, replace

import numpy as np

from tree_assets.diffusion.forest import Forest
from tree_assets.diffusion.inputs import Inputs
from tree_assets.diffusion.mixture import normalised
from tree_assets.diffusion.options import Objective
from tree_assets.diffusion.posterior import Posterior
from tree_assets.diffusion.rows import Known, Rows, draw_each
from tree_assets.diffusion.schedule import Level


@dataclass(frozen=True)
class Bundle:
    forest: Forest  # an output for each number, and then for each level of each of `categories`
    categories: list[int]


@dataclass(frozen=True)
class Denoiser:
    level: Level
    objective: Objective
    bundles: list[Bundle]  # one; or one for each class; or none, which leaves all to the prior

    def plain_guess(self, noisy: np.ndarray) -> np.ndarray:
        """The clean numbers if a regressor predicts 0, for want of a prior."""
        return noisy * np.float32(self.level.signal if self.objective == "v" else 0)

    def without(self, codes: dict[int, int]) -> "Denoiser":
        bundles = []
        for bundle in self.bundles:
            firsts = zip(bundle.categories, self._first_outputs(bundle), strict=True)
            bundles.append(
                replace(bundle, forest=bundle.forest.barring([at + codes[j] for j, at in firsts if j in codes]))
            )
        return replace(self, bundles=bundles)

    def _first_outputs(self, bundle: Bundle) -> np.ndarray:
        sizes = np.array([len(self.level.replacements[j]) for j in bundle.categories], int)
        return len(bundle.forest.offsets) - np.cumsum(sizes[::-1])[::-1]

    def guess(
        self,
        noisy: Rows,
        known: Known,
        posterior: Posterior | None,
        inputs: Inputs,
        held: int | None,
        rng: np.random.Generator,
    ) -> Rows:
        """A draw of the clean rows."""
        if posterior:
            clean, belongs = posterior.draw(noisy, known, rng)
        else:
            clean = Rows(self.plain_guess(noisy.numbers), noisy.codes.copy())
        for code, bundle in enumerate(self.bundles):
            rows = slice(None) if held is None else np.flatnonzero(noisy.codes[:, held] == code)
            part = noisy[rows]
            sums = bundle.forest.predict(inputs.bytes_of(part), inputs.sizes)
            shifts, *margins = np.split(sums, self._first_outputs(bundle))
            clean.numbers[rows] += shifts.T
            for j, own in zip(bundle.categories, margins, strict=True):
                if posterior:
                    clean.codes[rows, j] = coupled(
                        clean.codes[rows, j], posterior.shares(part, belongs[rows], j), own, rng
                    )
                else:
                    clean.codes[rows, j] = draw_each(normalised(own, axis=0), rng)
        return known.over(clean)


def coupled(drawn: np.ndarray, shares: np.ndarray, margins: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Turn draws from `shares` into draws from those shares with the margins added, changing as few as can be."""
    corrected = shares * np.exp(np.clip(margins, -30, 30))
    corrected *= shares.sum(0) / corrected.sum(0)
    cells = drawn, np.arange(len(drawn))
    changed = np.flatnonzero(rng.random(len(drawn), np.float32) * shares[cells] > corrected[cells])
    codes = drawn.copy()
    codes[changed] = draw_each(
        np.maximum(corrected[:, changed] - shares[:, changed], 0) + 1e-9 * corrected[:, changed], rng
    )
    return codes
