"""Whether the copy obeys the invariants that were discovered in the real rows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from tree_assets.constraints.discovery.infer import Invariant
from tree_assets.quality.estimates import Estimate, rate_difference


def excess_violations(invariants: Sequence[Invariant], real: pd.DataFrame, copy: pd.DataFrame) -> dict[str, Estimate]:
    """For each invariant, by its text, the copy's violation rate minus that of the real rows."""
    is_copy = np.repeat([True, False], [len(copy), len(real)])
    estimates = {}
    for invariant in invariants:
        is_broken = np.append(invariant.broken(copy), invariant.broken(real))
        estimates[invariant.text] = rate_difference(is_broken, is_copy, invariant.names, len(invariants))
    return estimates
