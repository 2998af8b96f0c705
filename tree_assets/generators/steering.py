"""What a user asks of a copy: its size, and what steers its rows."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from tree_assets.core.errors import TreeAssetsError

Given: TypeAlias = Mapping[Any, Any] | pd.DataFrame | None
Balance = str | Mapping[Any, Mapping[Any, float]] | None
Influence = Callable[[pd.DataFrame], np.ndarray]  # the estimating equations of the declared analyses, for each row


def refuse_bad_size(rows: int | None, entities: int | None, scale: float | None, has_unrelated_rows: bool) -> None:
    """Raise if the size is given in several ways, or in histories for a table that has none."""
    asked = [name for name, size in {"rows": rows, "entities": entities, "scale": scale}.items() if size is not None]
    if len(asked) > 1:
        raise TreeAssetsError(f"Give the size by {asked[0]} or by {asked[1]}, not both.")
    if has_unrelated_rows and entities is not None:
        raise TreeAssetsError("entities counts histories, and this model has none. Set `entity`, and fit again.")
