"""Adding up several measurements. Their ε add, and so do their δ."""

from collections.abc import Sequence
from decimal import Decimal

from tree_assets.core.errors import TreeAssetsError


def total(amounts: Sequence[float]) -> float:
    """The sum of some amounts as they were typed, so that ten times 0.1 is 1."""
    return float(sum(Decimal(str(amount)) for amount in amounts))


def refuse_overspending(spent: Sequence[float], epsilon: float, budget: float | None) -> None:
    """Raise if one more measurement would pass the budget."""
    if budget is not None and total([*spent, epsilon]) > budget:
        raise TreeAssetsError(
            f"A new measurement at ε = {epsilon:g} would pass the `budget` of {budget:g}, of which {total(spent):g} is "
            "spent. Nothing was measured. Keep the last copy, or lower `epsilon`. To raise `budget` is to weaken the "
            "guarantee."
        )
