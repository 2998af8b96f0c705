"""What steers the rows that a generator draws."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

Given: TypeAlias = Mapping[Any, Any] | pd.DataFrame | None
Balance = str | Mapping[Any, Mapping[Any, float]] | None
Influence = Callable[[pd.DataFrame], np.ndarray]  # the estimating equations of the declared analyses, for each row
