"""The thresholds that users can set for the checks."""

from typing import Annotated, Literal, Self

from pydantic import Field

from tree_assets.core.options import Options
from tree_assets.quality.checks.catalogue import CHECKS, Check

Fraction = Annotated[float, Field(ge=0, le=1)]


class Thresholds(Options):
    """The `checks:` block. A threshold that is set is used as it is; one left out allows for the table's size."""

    undecided: Literal["block", "send"] = "block"  # a copy that was shown neither to be safe nor to leak
    max_row_drift: Fraction = 0.3  # of the larger count
    max_shape_drift: Fraction | None = None
    max_exact_copies: Fraction | None = None
    max_membership_auc: Fraction | None = None
    max_moment_auc: Fraction | None = None
    max_exact_values: Fraction | None = None
    max_singling_out: Fraction | None = None
    max_linkability: Fraction | None = None
    max_inference: Fraction | None = None
    max_shape_error: Fraction | None = None
    max_pair_error: Fraction | None = None
    max_detection_auc: Fraction | None = None
    max_broken_invariants: Fraction | None = None
    max_history_error: Fraction | None = None
    max_cardinality_error: Fraction | None = None
    max_relation_error: Fraction | None = None
    max_invented_tables: Annotated[int, Field(ge=0)] | None = None
    max_utility_loss: Fraction | None = None
    max_loss_increase: Annotated[float, Field(ge=0)] | None = None  # as a fraction of the published predictor's
    max_scored_range: Fraction | None = None
    max_unseen_categories: Fraction | None = None
    max_scored_drift: Fraction | None = None

    def with_holdout(self, fraction: float) -> Self:
        """The thresholds at the gate. To hold nothing out is to choose to send a copy that no attack has tested."""
        is_implied = not fraction and "undecided" not in self.model_fields_set
        return self.model_copy(update={"undecided": "send"}) if is_implied else self

    def of_attacks(self) -> "Thresholds":
        """Only the limits that bear on how many fits the attacks need."""
        settings = {check.setting for check in CHECKS.values() if check.privacy} - {"max_exact_copies"}
        return Thresholds(**self.model_dump(include=settings, exclude_none=True))

    def chosen(self, check: Check) -> float | None:
        """The threshold that the user set for a check, if any."""
        return getattr(self, check.setting, None)
