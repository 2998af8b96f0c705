"""The generators that a saved model may hold. Each is told from the others by its `kind`."""

from typing import Annotated

from pydantic import Field

from tree_assets.generators.autoregressive.generator import AutoregressiveGenerator
from tree_assets.generators.diffusion.generator import DiffusionGenerator
from tree_assets.generators.invention import InventionGenerator

StoredRootGenerator = DiffusionGenerator  # Callers use it only as a `RootGenerator`, so that others can join it.
StoredGenerator = Annotated[
    DiffusionGenerator | AutoregressiveGenerator | InventionGenerator, Field(discriminator="kind")
]
