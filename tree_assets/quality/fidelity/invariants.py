"""Whether the copy obeys what the real rows were found to obey."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from tree_assets.quality.estimates import Estimate, rate_difference
from tree_assets.tables.constraints.discovery.infer import Invariant


def excess_violations(invariants: Sequence[Invariant], real: pd.DataFrame, copy: pd.DataFrame) -> dict[str, Estimate]:
    """By each invariant's text, the fraction of the copy's rows that break it less that of the real rows."""
    is_copy = np.repeat([True, False], [len(copy), len(real)])
    return {
        one.text: rate_difference(np.append(one.broken(copy), one.broken(real)), is_copy, one.names, len(invariants))
        for one in invariants
    }
