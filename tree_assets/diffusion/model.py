"""All that a fitted synthesizer keeps. It holds no real row."""

from dataclasses import dataclass, replace

import numpy as np

from tree_assets.core.records import Array
from tree_assets.diffusion.critic import Critic
from tree_assets.diffusion.denoiser import Denoiser
from tree_assets.diffusion.encoding.codec import Codec
from tree_assets.diffusion.exclusions import Exclusions
from tree_assets.diffusion.inputs import Inputs
from tree_assets.diffusion.mixture import Mixture
from tree_assets.diffusion.options import SamplingSettings
from tree_assets.diffusion.redraw import Redraw
from tree_assets.diffusion.space import Space


@dataclass(frozen=True)
class Model:
    codec: Codec
    space: Space
    shares: list[Array]
    held: int | None
    prior: Mixture | None
    denoisers: list[Denoiser]  # from the least noise to the most
    redraws: list[Redraw]
    exclusions: Exclusions
    critic: Critic | None
    settings: SamplingSettings

    @property
    def modelled_columns(self) -> list[str]:
        return [column.name for column in self.codec.schema.modelled]

    @property
    def inputs(self) -> Inputs:
        return Inputs.of(len(self.space.numbers), self.shares)

    def without(self, codes: dict[int, int]) -> "Model":
        """The model that never gives any of these categories that code."""
        redraws = [
            replace(step, forest=step.forest.barring([codes[step.category]])) if step.category in codes else step
            for step in self.redraws
        ]
        denoisers = [denoiser.without(codes) for denoiser in self.denoisers]
        shares = [own * (np.arange(len(own)) != codes.get(j)) for j, own in enumerate(self.shares)]
        prior, exclusions = self.prior and self.prior.without(codes), replace(self.exclusions, shares=shares)
        return replace(self, prior=prior, denoisers=denoisers, redraws=redraws, exclusions=exclusions)
