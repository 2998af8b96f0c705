"""A table in the space that the diffusion works in."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from tree_assets.core.records import Array
from tree_assets.core.seeds import stream
from tree_assets.diffusion.em import with_holes_filled
from tree_assets.diffusion.encoding.codec import Codec, fit_codec
from tree_assets.diffusion.inputs import Inputs
from tree_assets.diffusion.limits import rows_studied
from tree_assets.diffusion.options import EncodingSettings
from tree_assets.diffusion.rows import Rows
from tree_assets.diffusion.space import Ranked, Space, fit_space
from tree_assets.tables.schema import Schema


@dataclass(frozen=True)
class Encoded:
    codec: Codec
    space: Space
    ranked: Ranked  # in random order
    holes: Array  # (rows, numbers): the missing numbers, whose ranks were made up to suit their rows
    shares: list[Array]  # of each category's codes
    target: int | None  # its field
    held: int | None  # the category that is never noised, and whose classes each get their own models

    @property
    def inputs(self) -> Inputs:
        return Inputs.of(len(self.space.numbers), self.shares)

    def finished(self, count: int) -> Rows:
        """The first rows, as drawn rows look once they are decoded and encoded again."""
        holes = self.holes[:count]
        return self.ranked[:count].with_scores(np.full(holes.shape, np.nan), holes).middle()


def encode(frame: pd.DataFrame, schema: Schema, target: str | None, settings: EncodingSettings, seed: int) -> Encoded:
    rng = stream(seed, "encode")
    codec = fit_codec(frame, schema, settings.min_category_count)
    cells = codec.encode(frame.iloc[rng.permutation(len(frame))[: rows_studied(*frame.shape)]])
    field = None if target is None else codec.field_of(target)
    levels = [own.levels for own in codec.fields]
    space, ranked = fit_space(np.asfortranarray(cells), levels, field, settings, rng)
    counts = [np.bincount(codes, minlength=size) for codes, size in zip(ranked.codes.T, space.sizes, strict=True)]
    shares = [np.maximum(own, 1e-3) / np.maximum(own, 1e-3).sum() for own in counts]
    held = space.place_of(field) if settings.per_class else None
    return Encoded(codec, space, with_holes_filled(ranked, shares, rng), np.isnan(ranked.low), shares, field, held)
