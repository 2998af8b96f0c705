"""Choosing which column each relation computes, so that no column depends on itself, and the order of the repairs."""

import heapq
from collections import defaultdict
from collections.abc import Iterable
from graphlib import TopologicalSorter

from tree_assets.constraints.discovery.description_length import Candidate, is_worthwhile
from tree_assets.constraints.discovery.sample import Sample
from tree_assets.constraints.enforcement.repairs import Constraint

_MAX_RELATIONS = 100


def select(declared: list[Candidate], proposed: list[Candidate], test: Sample) -> list[Constraint]:
    """Choose the proposed relations that most shorten the table's description, and solve each for a column.

    An approximate formula can block several exact ones that save more together, so those are also tried first.
    """
    exact_first = _extend(declared, [candidate for candidate in proposed if candidate.best.is_invariant], test)
    selections = (_extend(start, proposed, test) for start in (declared, exact_first))
    chosen = max(selections, key=lambda relations: _total(_orient(relations)))
    solved = _orient(chosen)
    # Declared rules may form a cycle, which repeated repairs and rejection must then resolve.
    cyclic = [relation.best for index, relation in enumerate(chosen) if index not in solved]
    return [*cyclic, *(constraint for _, constraint in reversed(solved.values()))]


def _extend(chosen: list[Candidate], proposed: list[Candidate], test: Sample) -> list[Candidate]:
    """Greedily add the candidate that gains most, while any gains enough and closes no cycle."""
    solved = _orient(chosen)
    queue = sorted((-candidate.gain, index, candidate) for index, candidate in enumerate(proposed))
    while queue and len(chosen) < _MAX_RELATIONS:
        _, index, candidate = heapq.heappop(queue)
        if any(candidate.names == relation.names for relation in chosen):
            continue
        trial = _orient([*chosen, candidate])
        gain = _total(trial) - _total(solved)
        if len(trial) > len(solved) and is_worthwhile(gain, test):
            # A candidate gains at most what it does alone, so that is updated only when it comes first.
            if queue and gain < -queue[0][0] - 1:
                heapq.heappush(queue, (-gain, index, candidate))
            else:
                chosen, solved = [*chosen, candidate], trial
                # If this one has a relation solved for another column, those that needed the same now gain more.
                queue = sorted((-other.gain, place, other) for _, place, other in queue)
    return chosen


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


class RepairGraph:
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

    def computes(self, name: str) -> bool:
        """Tell whether an exact relation gives this column its value."""
        return any(
            constraint.is_invariant and constraint.kind in ("equation", "dependency")
            for constraint in self.changing(name)
        )

    def is_free(self, target: str, names: Iterable[str]) -> bool:
        """Tell whether `target` can be adjusted to the other `names`, with no cycle and no exact relation broken."""
        return self.allows(target, names) and not self.computes(target)

    def add(self, constraint: Constraint) -> None:
        """Add a constraint. If it would close a cycle, it is still repaired, but it does not affect the order."""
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
        return sorted(
            self._constraints, key=lambda constraint: ranks.get(constraint.target, -1) if constraint.target else -2
        )
