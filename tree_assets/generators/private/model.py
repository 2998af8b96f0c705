"""The fitted private generator. It is made from a plan and its measurements, and from nothing else."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tree_assets.core.records import Array
from tree_assets.generators.private.measurements import Measurements
from tree_assets.generators.private.plan import Plan

_COMPONENTS, _STEPS, _ANNEALING = 192, 800, 10


@dataclass(frozen=True)
class Mixture:
    """The weights of the components, and for each slot the (classes, components) probabilities."""

    weights: Array
    probabilities: list[Array]


@dataclass(frozen=True)
class PrivateModel:
    """A mixture for each table."""

    plan: Plan
    measurements: Measurements
    mixtures: dict[str, Mixture]

    @classmethod
    def fit(cls, plan: Plan, measurements: Measurements, seed: int) -> Self:
        """Fit the mixtures. It spends nothing, however often it is done."""
        from threadpoolctl import threadpool_limits

        from tree_assets.core.seeds import stream
        from tree_assets.generators.private.layout import MixtureLayout

        mixtures = {}
        for name in plan.tables:
            layout = MixtureLayout(plan, name, measurements.tables)
            if not layout.slots:
                mixtures[name] = Mixture(np.ones(1), [])
                continue
            fit = layout.start_fit(_COMPONENTS, stream(seed, "mixture", name))
            with threadpool_limits(1):
                fit.descend(_STEPS, _ANNEALING)
            mixtures[name] = Mixture(*fit.result())
        return cls(plan, measurements, mixtures)

    @property
    def subjects(self) -> int:
        """The noisy number of subjects."""
        return round(self.measurements.tables[self.plan.subject.name].total)
