"""The diffusion model as a generator. It draws independent rows, and reads no context."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Literal, Self

import numpy as np
import pandas as pd

from tree_assets.core.seeds import stream
from tree_assets.core.workers import Workers
from tree_assets.generators.diffusion import steps
from tree_assets.generators.diffusion.conditions import Conditions
from tree_assets.generators.diffusion.marginal_errors import distorted_columns
from tree_assets.generators.diffusion.model import Model
from tree_assets.generators.diffusion.process.reverse import ReverseProcess
from tree_assets.generators.diffusion.sampling import BATCH, Goal, sample_cells
from tree_assets.generators.options import Settings
from tree_assets.generators.protocol import Request, TrainingRows
from tree_assets.generators.steering import Balance, Given, Influence
from tree_assets.learning.codec import Codec
from tree_assets.learning.regrouping import regroup
from tree_assets.schema.table import Schema


@dataclass(frozen=True)
class DiffusionGenerator:
    """A `RootGenerator` that draws from a fitted diffusion model."""

    model: Model
    kind: Literal["diffusion"] = "diffusion"

    @classmethod
    def fit(cls, rows: TrainingRows, settings: Settings, seed: int, workers: Workers, threads: int = 1) -> Self:
        return cls(steps.fit(rows.frame, rows.schema, rows.target, settings, seed, workers, threads))

    @property
    def schema(self) -> Schema:
        return self.codec.schema

    @property
    def codec(self) -> Codec:
        return self.model.codec

    def with_schema(self, schema: Schema) -> Self:
        return replace(self, model=replace(self.model, codec=replace(self.codec, schema=schema)))

    def stream(
        self, rows: int, seed: int, workers: Workers, given: Given, balance: Balance, influence: Influence | None = None
    ) -> Iterator[pd.DataFrame]:
        return steps.draw(self.model, rows, seed, workers, given, balance, influence)

    def comparable_rows(self, frame: pd.DataFrame, given: Given, balance: Balance, seed: int) -> pd.DataFrame:
        return steps.comparable_rows(frame, self.model, given, balance, seed)

    def impute(self, frame: pd.DataFrame, seed: int, workers: Workers, point: bool = False) -> pd.DataFrame:
        return steps.impute(self.model, frame, seed, workers, point)

    def distorted_columns(self, frame: pd.DataFrame, seed: int) -> dict[str, float]:
        return distorted_columns(self.model, frame, seed)

    def draw(self, request: Request) -> pd.DataFrame:
        first, stop, total = request.first, request.first + len(request.known), max(request.total, len(request.known))
        shared = ReverseProcess(self.model), Conditions.for_sampling(self.model, total, None, None), request.seed
        goal = Goal(True, partial(_without_context, request.influence) if request.influence else None)
        parts = request.workers.map(_draw_cells, pairwise([*range(first, stop, BATCH), stop]), *shared, goal)
        cells, groups = regroup(self.codec, np.vstack([self.codec.unobserved(0), *parts]), request.rng, first)
        return self.codec.decode(cells, request.seed, first, total, groups)


def _without_context(influence: Callable[[pd.DataFrame, np.ndarray], np.ndarray], columns: pd.DataFrame) -> np.ndarray:
    """Nothing is known of a root's rows yet, so the first row's place serves for every candidate."""
    return influence(columns, np.zeros(len(columns), int))


def _draw_cells(
    bounds: tuple[int, int], process: ReverseProcess, conditions: Conditions, seed: int, goal: Goal
) -> np.ndarray:
    observed = conditions.observed(*bounds, seed)
    return sample_cells(process, observed, np.arange(*bounds), stream(seed, "draw", bounds[0]), goal)
