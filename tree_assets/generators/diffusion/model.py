"""The fitted model. It holds no real row."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from tree_assets.calibration.model import Calibration
from tree_assets.core.records import Array
from tree_assets.generators.diffusion.encoding.latent import LatentSpace
from tree_assets.generators.diffusion.prior.mixture import LogJoint, Mixture
from tree_assets.generators.diffusion.refine.discriminator import Discriminator
from tree_assets.generators.diffusion.refine.gibbs import CategoricalConditional, NumericConditional
from tree_assets.generators.diffusion.refine.tilting import Tilt
from tree_assets.generators.diffusion.trees.denoiser import Denoiser
from tree_assets.generators.options import SamplingSettings
from tree_assets.learning.binning import Binner
from tree_assets.learning.codec import Codec


@dataclass(frozen=True)
class Model:
    """Every stage that sampling needs."""

    codec: Codec
    space: LatentSpace
    marginals: list[Array]  # the probabilities of each code's values
    class_column: int | None
    prior: Mixture | None
    denoisers: list[Denoiser]  # from the least noise to the most
    settings: SamplingSettings
    numeric_conditionals: list[NumericConditional] = field(default_factory=list)
    conditionals: list[CategoricalConditional] = field(default_factory=list)
    structural_zeros: Array = field(default_factory=lambda: np.empty((2, 0), int))
    discriminator: Discriminator | None = None
    calibration: Calibration | None = None
    tilt: Tilt | None = None  # only in a model of format 2
    candidates: float = 1  # for each row
    excluded: dict[int, int] = field(default_factory=dict)  # see `excluding`

    @property
    def modelled_columns(self) -> list[str]:
        """The columns that are sampled, and not invented."""
        return [column.name for column in self.codec.schema.modelled]

    @cached_property
    def binner(self) -> Binner:
        """The binner that all its trees read through."""
        return Binner.of(len(self.space.numerics), self.marginals)

    @cached_property
    def log_joint(self) -> LogJoint | None:
        """The prior's log joint density, if there is a prior."""
        return LogJoint.of(self.prior) if self.prior else None

    @cached_property
    def zero_matrix(self) -> sparse.csc_array:
        """A matrix with 1 for each pair of one-hot columns that is a structural zero."""
        size, pairs = sum(self.space.cardinalities), self.structural_zeros
        return sparse.csc_array((np.ones(pairs.shape[1], np.float32), tuple(pairs)), (size, size))

    @property
    def allowed_marginals(self) -> list[np.ndarray]:
        """The marginals, with 0 for each excluded code."""
        return [
            marginal * (np.arange(len(marginal)) != self.excluded.get(j)) for j, marginal in enumerate(self.marginals)
        ]

    def excluding(self, codes: dict[int, int]) -> "Model":
        """The model given that each categorical variable j does not have the code `codes[j]`."""
        conditionals = [
            replace(conditional, forest=conditional.forest.excluding([codes[conditional.variable]]))
            if conditional.variable in codes
            else conditional
            for conditional in self.conditionals
        ]
        prior = self.prior and self.prior.excluding(codes)
        denoisers = [denoiser.excluding(codes) for denoiser in self.denoisers]
        return replace(self, prior=prior, denoisers=denoisers, conditionals=conditionals, excluded=codes)
