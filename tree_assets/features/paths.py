"""The joins that lead from the predicted table to its related rows. Nothing here reads a row."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from tree_assets.relational.source.description import Database, ForeignKey
from tree_assets.relational.source.options import LONE

MAX_HOPS = 3
MAX_PATHS = 60  # Around a hub, their number grows as the square of the tables.


@dataclass(frozen=True)
class FeatureOptions:
    """What is predicted, and what its rows may see."""

    table: str
    target: str
    time: str | None = None
    horizon: int = 0
    lags: bool = False
    exclude: tuple[str, ...] = ()  # the table's own columns, other tables, and `table.column`
    min_count: int = 5
    known_later: tuple[str, ...] = ()  # the table's own columns that are known only when its target is

    @property
    def outcomes(self) -> tuple[str, ...]:
        return self.target, *self.known_later


@dataclass(frozen=True)
class Hop:
    """A join to the rows of `table` whose columns `right` equal the columns `left` of the table before it."""

    table: str
    left: tuple[str, ...]
    right: tuple[str, ...]
    to: Literal["parent", "child", "children", "siblings"]
    parents: tuple["Hop", ...] = ()  # a child's parents, which date it if it has no date of its own

    @property
    def is_to_many(self) -> bool:
        return self.to in ("children", "siblings")


JoinPath = tuple[Hop, ...]


def find_paths(database: Database, options: FeatureOptions, entity: Sequence[str] = ()) -> list[JoinPath]:
    """List the paths, the shortest first. Each goes up to ancestors, then down to descendants, then up to theirs.

    None visits a table twice, so the predicted table's other rows, whose targets may not be known yet, are reached only
    with `lags`. Those are the rows that share a foreign key or, in a table without one, the columns of its `entity`.
    """
    name = options.table
    shared = dict.fromkeys(key.columns for key in database.keys_from(name)) or [tuple(entity)]
    paths: list[JoinPath] = [(Hop(name, columns, columns, "siblings"),) for columns in shared if options.lags]
    paths += _extended(database, options, ())
    for path in paths:
        paths += _extended(database, options, path) if len(path) < MAX_HOPS and len(paths) <= MAX_PATHS else ()
    return paths


def _extended(database: Database, options: FeatureOptions, path: JoinPath) -> Iterator[JoinPath]:
    visited = [options.table, *(hop.table for hop in path)]
    last = visited[-1]
    hops, is_upward = list(_parents(database, last)), all(hop.to == "parent" for hop in path)
    if any(hop.to in ("child", "children") for hop in path):  # The row's own ancestors are nearer by another path.
        visited += database.ancestors(options.table)
    elif path and path[-1].to == "siblings":  # The row's own parents say more than those of earlier rows.
        hops = []
    if is_upward or path[-1].to != "parent":
        for key in database.keys_to(last):
            # An ancestor may be as late as the row, as a race is for its result. Then its undated children are too.
            parents = _parents(database, key.child, None if path and is_upward else key, depth=2)
            is_single = any(set(key.columns) >= set(unique) for unique in database.unique_sets(key.child))
            hops.append(Hop(key.child, key.references, key.columns, "child" if is_single else "children", parents))
    for hop in hops:
        if hop.table not in (*visited, *options.exclude) and not database.tables[hop.table].empty:
            yield (*path, hop)


def _parents(database: Database, name: str, but: ForeignKey | None = None, depth: int = 1) -> tuple[Hop, ...]:
    return tuple(
        Hop(key.parent, key.columns, key.references, "parent", _parents(database, key.parent, depth=depth - 1))
        for key in database.keys_from(name)
        if depth and key != but
    )


def joins(table: str, path: Sequence[Hop]) -> Iterator[tuple[str, Hop]]:
    """Yield each hop that a path from this table needs, beside the table that it starts from."""
    for hop in path:
        yield table, hop
        for parent in hop.parents:
            yield from joins(hop.table, [parent])
        table = hop.table


def tables_read(database: Database, options: FeatureOptions) -> list[str]:
    """Name the predicted table, and then those that its paths lead to."""
    hops = (hop for path in find_paths(database, options)[:MAX_PATHS] for _, hop in joins(options.table, path))
    return list(dict.fromkeys([options.table, *(hop.table for hop in hops)]))


def name_paths(paths: Sequence[JoinPath]) -> dict[JoinPath, str]:
    """Name the rows at the end of each path, in the fewest words that tell them from the others."""
    shortest = {path[-1].table: len(path) for path in reversed(paths)}
    spellings = {path: _spellings(path)[len(path) > shortest[path[-1].table] :] for path in paths}
    uses = Counter(name for names in spellings.values() for name in set(names))
    return {path: next((name for name in names if uses[name] == 1), names[-1]) for path, names in spellings.items()}


def _spellings(path: JoinPath) -> list[str]:
    *through, table = (_rows_of(hop) for hop in path)
    via = f"{table} via {' and '.join(through)}" if through else table
    keys = dict.fromkeys(column for hop in path for column in (hop.left if hop.to == "parent" else hop.right))
    return [via if path[0].to == "siblings" else table, via, f"{via} by {' and '.join(keys)}"]


def _rows_of(hop: Hop) -> str:
    if hop.to != "siblings":
        return hop.table
    return "earlier rows" if hop.table == LONE else f"earlier {hop.table}" + _sharing(hop.left)


def _sharing(columns: tuple[str, ...]) -> str:
    return f" with the same {' and '.join(columns)}" if columns else ""
