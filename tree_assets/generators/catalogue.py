"""The generators that a saved model may hold. Each is told from the others by its `kind`."""

from typing import Annotated

from pydantic import Field

from tree_assets.generators.autoregressive.generator import AutoregressiveGenerator
from tree_assets.generators.diffusion.generator import DiffusionGenerator
from tree_assets.generators.invention import InventionGenerator
from tree_assets.generators.series.generator import SeriesGenerator

StoredRootGenerator = Annotated[DiffusionGenerator | SeriesGenerator, Field(discriminator="kind")]
StoredGenerator = Annotated[
    DiffusionGenerator | AutoregressiveGenerator | InventionGenerator, Field(discriminator="kind")
]
