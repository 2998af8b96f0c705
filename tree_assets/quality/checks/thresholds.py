"""The thresholds that users can set for the checks."""

from typing import Annotated

from pydantic import Field

from tree_assets.core.options import Options

Fraction = Annotated[float, Field(ge=0, le=1)]


class Thresholds(Options):
    """The `checks:` block. A threshold that is set is used as it is; one left out allows for the table's size."""

    max_row_drift: Fraction = 0.3  # of the larger count
    max_shape_drift: Fraction | None = None
    max_exact_copies: Fraction | None = None
    max_membership_auc: Fraction | None = None
    max_shape_error: Fraction | None = None
    max_pair_error: Fraction | None = None
    max_detection_auc: Fraction | None = None
    max_utility_loss: Fraction | None = None
