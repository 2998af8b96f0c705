"""Routes: the ways through the foreign keys from a row to the parents that it may have."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tree_assets.relational.source.description import ForeignKey, Path
from tree_assets.relational.source.join_index import JoinIndex

_MAX_STEPS = 3  # of a path to a common ancestor
_MAX_PAIRS = 2_000_000


@dataclass(frozen=True)
class Route:
    """A way up from a row to an ancestor, and down from there to some rows of a key's parent.

    Attributes
    ----------
    row_path : Path
        From the row to the ancestor.
    parent_path : Path
        From the parent to the ancestor, as from a product to its shop. With a bridge, it starts at the bridge.
    bridge_path : Path
        The key to the parent from a table that links it to the ancestor, as a basket's lines do its products.
    link_path : Path
        From the parent to the table that the bridge links instead, as from a project to the team that has members.
    """

    row_path: Path
    parent_path: Path
    bridge_path: Path = ()
    link_path: Path = ()

    def text(self, key: ForeignKey) -> str:
        """Say what holds if the route reaches a row's parent by this key."""

        def written(table: str, path: Path) -> str:
            return ".".join([table, *(step.columns[-1] for step in path)])

        parent, ancestor = written(key.child, (key,)), written(key.child, self.row_path)
        if self.bridge_path:
            linked, by = (written(self.bridge_path[0].child, path) for path in (self.bridge_path, self.parent_path))
            return f"{written(parent, self.link_path)} is among the {linked} whose {by} is {ancestor}"
        table = (self.parent_path[-1] if self.parent_path else key).parent
        return f"{written(parent, self.parent_path)} and {ancestor} lead to the same row of {table}"

    def pairs(self, joins: JoinIndex, key: ForeignKey) -> pd.DataFrame:
        """Each `ancestor` with each `parent` below it. A bridge that is not drawn yet links none."""
        links = self._links(joins, key)
        if not self.link_path:
            return links
        linked = pd.Series(joins.follow(self.link_path[0].child, self.link_path), name="linked")
        below = linked.rename_axis("parent").reset_index()
        return links.rename(columns={"parent": "linked"}).merge(below)[["ancestor", "parent"]]

    def _links(self, joins: JoinIndex, key: ForeignKey) -> pd.DataFrame:
        """The same, but with the end of `link_path` in the place of the parent."""
        start = self.bridge_path[0].child if self.bridge_path else key.parent
        if not len(joins.frames.get(start, ())):
            return pd.DataFrame({"ancestor": [], "parent": []}, dtype=np.int64)
        ancestors, parents = (joins.follow(start, path) for path in (self.parent_path, self.bridge_path))
        found = pd.DataFrame({"ancestor": ancestors, "parent": parents})[(ancestors >= 0) & (parents >= 0)]
        return found.drop_duplicates() if self.bridge_path else found

    def is_too_wide(self, joins: JoinIndex, key: ForeignKey) -> bool:
        """Whether it links so many pairs that they could not be held."""
        if not self.link_path:
            return False
        return joins.counts(self.link_path[0])[self._links(joins, key)["parent"]].sum() > _MAX_PAIRS

    def counts(self, joins: JoinIndex) -> np.ndarray:
        """For each row that the first key of `row_path` leads to, how many parents its bridge links to that row."""
        ancestors = joins.follow(self.row_path[0].parent, self.row_path[1:])
        linked = self.pairs(joins, self.bridge_path[0])["ancestor"].value_counts()
        return linked.reindex(ancestors, fill_value=0).to_numpy(int)

    def applies(self, joins: JoinIndex, key: ForeignKey, parents: np.ndarray) -> np.ndarray:
        """Mask the rows that have both an ancestor and a parent, and whose parent could be reached from any."""
        applies = (joins.follow(key.child, self.row_path) >= 0) & (parents >= 0)
        if not self.bridge_path:
            applies[applies] = joins.follow(key.parent, self.parent_path)[parents[applies]] >= 0
        return applies

    def reaches(self, joins: JoinIndex, key: ForeignKey, parents: np.ndarray) -> np.ndarray:
        """Mask the rows from which it leads to these parents."""
        ancestors, pairs = joins.follow(key.child, self.row_path), self.pairs(joins, key)
        size = len(joins.frames[key.parent])
        return np.isin(ancestors * size + parents, pairs["ancestor"] * size + pairs["parent"]) & (parents >= 0)


def routes_to(joins: JoinIndex, key: ForeignKey, earlier: list[ForeignKey]) -> Iterator[Route]:
    """The short routes to a key's parent that start with one of the `earlier` keys, and close no cycle."""
    database = joins.database
    bridges = database.bridges(key.child)
    link_paths: list[Path] = [(), *((up,) for up in database.keys_from(key.parent) if not joins.is_deferred(up))]
    links = [
        (link, path)
        for path in link_paths
        for link in database.keys_to(path[0].parent if path else key.parent)
        if link.child in bridges and link.child in joins.frames
    ]
    for row_path in _paths(joins, key.child, earlier):
        ancestor = row_path[-1].parent if row_path else key.child
        for parent_path in _paths(joins, key.parent, None):
            if (parent_path[-1].parent if parent_path else key.parent) == ancestor and (row_path or parent_path):
                yield Route(row_path, parent_path)
        for link, link_path in links if row_path else ():
            others = (other for other in database.keys_from(link.child) if other != link and other.parent == ancestor)
            routes = (Route(row_path, (other,), (link,), link_path) for other in others)
            yield from (route for route in routes if not route.is_too_wide(joins, key))


def _paths(joins: JoinIndex, table: str, first: list[ForeignKey] | None) -> Iterator[Path]:
    """The short paths from a table whose first key is one of these, or any, and that close no cycle."""

    def early(name: str) -> list[ForeignKey]:
        return [key for key in joins.database.keys_from(name) if not joins.is_deferred(key)]

    yield ()
    paths: list[Path] = [(key,) for key in (early(table) if first is None else first)]
    for path in paths:
        yield path
        paths += [(*path, key) for key in early(path[-1].parent) if len(path) < _MAX_STEPS]
