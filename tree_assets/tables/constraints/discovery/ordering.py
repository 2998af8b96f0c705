"""Choosing which column each relation computes, so that no column depends on itself, and the order of the repairs."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator
from graphlib import TopologicalSorter

from tree_assets.tables.constraints.discovery.description_length import MIN_BITS, Candidate, is_worthwhile
from tree_assets.tables.constraints.discovery.sample import Sample
from tree_assets.tables.constraints.enforcement.repairs import Constraint

_MAX_RELATIONS, _MAX_RIVALS = 100, 30


def select(declared: list[Candidate], proposed: Iterable[Candidate], test: Sample) -> list[Constraint]:
    """Greedily add each proposed relation that shortens the description of the table, and solve each for a column.

    Each choice is then replaced by its rivals, if they save more together.
    """
    ranked = sorted(proposed, key=lambda own: -own.gain)
    chosen, total = _extend(declared, ranked, test)
    pending = chosen[len(declared) :]
    for relation in pending:
        for kept, offered in _alternatives(relation, chosen, ranked):
            trial, other = _extend(kept, offered[:_MAX_RIVALS], test)
            if other > total + MIN_BITS:
                pending += [own for own in trial if not any(own is old for old in chosen)]
                chosen, total = trial, other
                break
    solved = _orient(chosen)
    # Declared rules may form a cycle, which repeated repairs and rejection must then resolve.
    cyclic = [
        max(own.options.values(), key=lambda option: option[0]) for i, own in enumerate(chosen) if i not in solved
    ]
    return [constraint for _, constraint in (*cyclic, *reversed(solved.values()))]


def _alternatives(
    relation: Candidate, chosen: list[Candidate], ranked: list[Candidate]
) -> Iterator[tuple[list[Candidate], list[Candidate]]]:
    """Yield ways to do without a relation, each as the relations to keep and the rivals to choose from."""
    kept = [own for own in chosen if own is not relation]
    rivals = [own for own in ranked if own.names & relation.names and own.names != relation.names]
    yield kept, rivals
    yield kept, [own for own in rivals if own.best.is_invariant]
    if not relation.best.is_invariant:
        # Its loose neighbours were chosen to suit it, so they go too. Its target is left to the exact relations.
        neighbours = [
            own for own in kept if own.names & relation.names and not (own.best.is_invariant or own.best.declared)
        ]
        names = relation.names.union(*(own.names for own in neighbours))
        loose = [own for own in ranked if own.names & names and not own.best.is_invariant]
        yield (
            [own for own in kept if not any(own is other for other in neighbours)],
            [own for own in loose if own.best.target != relation.best.target],
        )


def _extend(chosen: list[Candidate], ranked: list[Candidate], test: Sample) -> tuple[list[Candidate], float]:
    """Add the candidates that gain most while any gains enough. Also give the total gain."""
    solved, queue = _orient(chosen), [(-own.gain, index, own) for index, own in enumerate(ranked)]
    while queue and len(chosen) < _MAX_RELATIONS:
        _, index, candidate = heapq.heappop(queue)
        if any(candidate.names == own.names for own in chosen):
            continue
        trial = _orient([*chosen, candidate])
        gain = _total(trial) - _total(solved)
        if len(trial) > len(solved) and is_worthwhile(gain, test):
            # A gain can only fall as others are chosen, so it is updated when its candidate comes first.
            if queue and gain < -queue[0][0] - 1:
                heapq.heappush(queue, (-gain, index, candidate))
            else:
                chosen, solved = [*chosen, candidate], trial
    return chosen, _total(solved)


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

    def computes(self, name: str) -> bool:
        """Tell whether an exact relation gives this column its value."""
        return any(own.is_invariant and own.kind in ("equation", "dependency") for own in self.changing(name))

    def is_free(self, target: str, names: Iterable[str]) -> bool:
        """Tell whether `target` can be adjusted to the other `names`, with no cycle and no exact relation broken."""
        return self.allows(target, names) and not self.computes(target)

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
