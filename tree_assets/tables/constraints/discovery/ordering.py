"""Choosing which column each relation computes, so that no column depends on itself, and the order of the repairs."""

import heapq
from collections import defaultdict
from collections.abc import Iterable
from graphlib import TopologicalSorter

from tree_assets.tables.constraints.discovery.description_length import Candidate, is_worthwhile
from tree_assets.tables.constraints.discovery.sample import Sample
from tree_assets.tables.constraints.enforcement.repairs import Constraint

MAX_RELATIONS = 100


def select(declared: list[Candidate], proposed: Iterable[Candidate], test: Sample) -> list[Constraint]:
    """Greedily add each proposed relation that shortens the description of the table, and solve each for a column."""
    chosen = list(declared)
    solved = _orient(chosen)
    # Exact relations come first. A gain can only fall as others are chosen, so it is updated lazily.
    queue = sorted((not own.is_exact, -own.gain, index, own) for index, own in enumerate(proposed))
    while queue and len(chosen) < len(declared) + MAX_RELATIONS:
        is_loose, _, index, candidate = heapq.heappop(queue)
        trial = _orient([*chosen, candidate])
        gain = _total(trial) - _total(solved)
        if len(trial) > len(solved) and is_worthwhile(gain, test):
            if queue and (is_loose, -gain - 1) > queue[0][:2]:
                heapq.heappush(queue, (is_loose, -gain, index, candidate))
            else:
                chosen, solved = [*chosen, candidate], trial
    # Declared rules may form a cycle, which repeated repairs and rejection must then resolve.
    cyclic = [
        max(own.options.values(), key=lambda option: option[0]) for i, own in enumerate(chosen) if i not in solved
    ]
    return [constraint for _, constraint in (*cyclic, *reversed(solved.values()))]


def _total(solved: dict[int, tuple[float, Constraint]]) -> float:
    return sum(gain for gain, _ in solved.values())


def _orient(candidates: list[Candidate]) -> dict[int, tuple[float, Constraint]]:
    """Make a system of relations triangular, by peeling off each one that has a column which no other uses.

    The result is in the order of peeling, which is the reverse of that of computing. It lacks the relations on a cycle.
    """
    users = defaultdict(set)
    for index, candidate in enumerate(candidates):
        for name in candidate.names:
            users[name].add(index)
    ready: list[tuple[float, int, str]] = []

    def offer(name: str) -> None:
        if len(users[name]) == 1 and name in (candidate := candidates[index := min(users[name])]).options:
            heapq.heappush(ready, (candidate.gain - candidate.options[name][0], index, name))

    for name in users:
        offer(name)
    solved: dict[int, tuple[float, Constraint]] = {}
    while ready:
        _, index, target = heapq.heappop(ready)
        if index not in solved:
            solved[index] = candidates[index].options[target]
            for name in candidates[index].names:
                users[name].discard(index)
                offer(name)
    return solved


class Plan:
    """Constraints, and the directed graph from the columns that each reads to the one that it changes."""

    def __init__(self, constraints: Iterable[Constraint]) -> None:
        self._constraints: list[Constraint] = []
        self._parents: dict[str, set[str]] = defaultdict(set)
        for constraint in constraints:
            self.add(constraint)

    def allows(self, target: str, names: Iterable[str]) -> bool:
        """Tell whether `target` can be computed from the other `names` without a cycle."""
        reached = [name for name in names if name != target]
        for name in reached:
            reached += self._parents[name].difference(reached)
        return target not in reached

    def add(self, constraint: Constraint) -> None:
        """Add a constraint. One that would close a cycle is repaired, but has no say in the order."""
        self._constraints.append(constraint)
        if constraint.target and self.allows(constraint.target, constraint.names):
            self._parents[constraint.target].update(name for name in constraint.names if name != constraint.target)

    def changing(self, name: str) -> list[Constraint]:
        """List the constraints whose target is this column."""
        return [constraint for constraint in self._constraints if constraint.target == name]

    def ordered(self) -> list[Constraint]:
        """List the constraints so that each column is final before it is read. Those with no target come first."""
        graph = {name: sorted(parents) for name, parents in self._parents.items()}
        ranks = {name: rank for rank, name in enumerate(TopologicalSorter(graph).static_order())}
        return sorted(self._constraints, key=lambda own: ranks.get(own.target, -1) if own.target else -2)
