"""The ledger of a table's privacy budget, and the noisy measurements that it paid for. `clean` touches neither.

ledger/
  ledger.json   each measurement that was begun. It is written before any noise is drawn
  <number>/     the measurements, once they are whole
"""

import os
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from pydantic import BaseModel, ConfigDict

from tree_assets.core.errors import TreeAssetsError, counted
from tree_assets.core.records import read_record, write_record
from tree_assets.generators.private.budget import refuse_overspending, total
from tree_assets.pipeline.versions import read_json, write_json
from tree_assets.store import Store

if TYPE_CHECKING:
    from tree_assets.generators.private.measurements import Measurements

_REMEDY = "What was spent is then unknown, so nothing is measured. Put its latest version back from a backup."


class Spending(BaseModel):
    """One measurement. `inputs` is a digest of the rows and of all that was asked of them."""

    model_config = ConfigDict(extra="forbid")

    time: datetime
    epsilon: float
    delta: float
    budget: float | None  # as it was then
    inputs: str


class _Book(BaseModel):
    spendings: list[Spending]


class Ledger:
    """What one table or database has spent. Hold the store's lock to spend more."""

    def __init__(self, store: Store) -> None:
        self._store, self._folder = store, store.home / "ledger"

    @property
    def spendings(self) -> list[Spending]:
        book = read_json(path := self._folder / "ledger.json", _Book, _REMEDY)
        spendings = book.spendings if book else []
        if any(int(stored.name) > len(spendings) for stored in self._folder.glob("*") if stored.name.isdecimal()):
            state = "older than the measurements beside it" if book else "missing"
            raise TreeAssetsError(f"The ledger {path} is {state}. {_REMEDY}")
        return spendings

    def figures(self, budget: float | None) -> dict[str, float]:
        """What is spent, and with a budget what is left."""
        spent, deltas = total([each.epsilon for each in self.spendings]), [each.delta for each in self.spendings]
        left = {} if budget is None else {"epsilon_left": max(total([budget, -spent]), 0.0)}
        return {"epsilon_spent": spent, "delta_spent": total(deltas)} | left

    def summary(self, budget: float | None) -> str:
        """The figures in a sentence."""
        figures, count = self.figures(budget), len(self.spendings)
        left = "No `budget` is set." if budget is None else f"{figures['epsilon_left']:g} of {budget:g} is left."
        spent = f"ε = {figures['epsilon_spent']:g} and δ = {figures['delta_spent']:g}"
        return f"Privacy budget: {spent} spent, in {counted(count, 'measurement')}. {left}"

    def measured(
        self, inputs: str, epsilon: float, delta: float, budget: float | None, measure: Callable[[], "Measurements"]
    ) -> "Measurements":
        """The stored measurements of these inputs, or else new ones, which are paid for first."""
        from tree_assets.generators.private.measurements import Measurements

        spendings = self.spendings
        for number, spending in enumerate(spendings, 1):
            if (spending.inputs, spending.epsilon, spending.delta) == (inputs, epsilon, delta):
                with suppress(FileNotFoundError):  # That run was stopped. What it spent stays spent.
                    try:
                        return read_record(Measurements, self._folder / str(number))
                    except ValueError:
                        raise TreeAssetsError(
                            f"The measurements in {self._folder / str(number)} are damaged. Put them back from a "
                            "backup, or delete that folder to spend the budget for new ones."
                        ) from None
        refuse_overspending([each.epsilon for each in spendings], epsilon, budget)
        spendings.append(Spending(time=datetime.now(UTC), epsilon=epsilon, delta=delta, budget=budget, inputs=inputs))
        write_json(self._folder / "ledger.json", _Book(spendings=spendings))
        if hasattr(os, "O_DIRECTORY"):  # After a power cut, the new file is only there if its folder was written too.
            os.fsync(folder := os.open(self._folder, os.O_DIRECTORY))
            os.close(folder)
        with self._store.scratch() as scratch:
            write_record(measurements := measure(), scratch)
            scratch.replace(self._folder / str(len(spendings)))
        return measurements
