"""What a table's mixture is a model of. A child's row stands beside its ancestors and the sibling before it."""

from collections.abc import Mapping
from functools import cache

import numpy as np

from tree_assets.generators.private.measurements import Attribute, Slot, TableMeasurements
from tree_assets.generators.private.mixture import Classes, MixtureFit
from tree_assets.generators.private.plan import Plan
from tree_assets.generators.private.questions import EMPTY, Axis


class MixtureLayout:
    """The slots of one table's mixture: its own attributes, its ancestors', and those of the sibling before."""

    def __init__(self, plan: Plan, name: str, tables: Mapping[str, TableMeasurements]) -> None:
        self.name, self.measured = name, tables[name]
        attributes = dict(enumerate(self.measured.attributes))
        is_position = {j: attribute.variable.reading.what == "position" for j, attribute in attributes.items()}
        self.slots = [Slot(name, j) for j, attribute in attributes.items() if attribute.is_drawn]
        self.drawn = len(self.slots)
        self.slots += [Slot(name, j, not is_position[j]) for j in attributes if self.measured.bound > 1]
        self.slots += [Slot(table, j) for table in plan.lineage(name)[1:] for j in range(len(tables[table].attributes))]
        self.attributes: list[Attribute] = [tables[slot.table].attributes[slot.attribute] for slot in self.slots]
        self.axis = cache(self._axis)

    def start_fit(self, components: int, rng: np.random.Generator) -> MixtureFit:
        """A fit that has taken in the histogram of each attribute, and the marginals so far."""
        fit = MixtureFit(list(map(self._classes, range(len(self.slots)))), self.measured.total, components, rng)
        for position, attribute in enumerate(self.attributes[: self.drawn]):
            groups = self.axis(position, 0).groups
            if attribute.counts:
                counts, variances = (np.bincount(groups, each) for each in (attribute.counts, attribute.variances))
                fit.add([(position, 0)], counts, variances)
        for marginal in self.measured.marginals:
            sides = list(zip(map(self.slots.index, marginal.slots), marginal.groupings, strict=True))
            fit.add(sides, np.array(marginal.counts), marginal.scale**2)
        return fit

    def describe(self, position: int) -> str:
        """Name a slot for the report."""
        return self.attributes[position].name + " in the row before" * self.slots[position].is_previous

    def _axis(self, position: int, grouping: int) -> Axis:
        attribute, is_previous = self.attributes[position], self.slots[position].is_previous
        groups = np.array(attribute.groupings[grouping])
        if is_previous:  # A first row has none before it, so the empty bin needs a group of its own.
            groups[EMPTY] = -1
        return Axis(attribute.variable, np.unique(groups, return_inverse=True)[1], is_previous)

    def _classes(self, position: int) -> Classes:
        attribute, finest = self.attributes[position], self.axis(position, 0).groups
        shares = np.array(attribute.shares)
        if position >= self.drawn:  # The context has other shares here than in its own table.
            shares[EMPTY] += self.slots[position].is_previous / 2
        members = np.unique(finest, return_index=True)[1]
        groupings = [self.axis(position, grouping).groups[members] for grouping in range(len(attribute.groupings))]
        ranks = np.arange(len(members)) * (1.0 if attribute.variable.edges else np.nan)
        ranks[finest[EMPTY]] *= np.nan if shares[EMPTY] else 1
        return Classes(np.bincount(finest, shares), groupings, ranks)
