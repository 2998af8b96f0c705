"""What the private rows say of each row of a public table: how popular it is, and what its children are like.

It is a target encoding. A row that fewer than `min_count` subjects point to gets only the average.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tree_assets.core.records import Array
from tree_assets.relational.context.attributes import Attribute, plain_column
from tree_assets.relational.source.description import ForeignKey
from tree_assets.relational.source.join_index import JoinIndex
from tree_assets.schema.entities import count_entities
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.options import ColumnOptions

MIN_PARENTS = 30  # With fewer rows, trees tell them apart by their positions.
_MAX_COLUMNS, _MODES = 4, 3


@dataclass(frozen=True)
class Profile:
    """A number for each row of a parent, which its children then read as one of its columns."""

    attribute: Attribute
    numbers: Array

    def attach(self, joins: JoinIndex) -> None:
        """Add it to the parent's frame."""
        parent, column = self.attribute.path[0].parent, self.attribute.column
        assert isinstance(column, Measured)
        numbers = pd.Series(self.numbers).reindex(joins.frames[parent].index).to_numpy()  # A window may have more rows.
        joins.frames[parent] = joins.frames[parent].assign(**{self.attribute.source: column.from_numbers(numbers)})


def popularity(parents: np.ndarray, subjects: np.ndarray, size: int, min_count: int, has_quotas: bool) -> np.ndarray:
    """The children to expect of each of `size` parents. Those that are too rare, or unused, share theirs evenly.

    The real counts vary partly by chance, and drawing adds as much again. So without quotas they are shrunk towards
    their mean by that part, on the scale of square roots, where a Poisson count has a variance of 1/4.
    """
    rows = np.bincount(parents[parents >= 0], minlength=size).astype(float)
    if rows.any() and not has_quotas:
        roots = np.sqrt(rows)
        kept = np.sqrt(max(1 - 0.25 / max(roots.var(), 1e-9), 0))
        shrunk = (roots.mean() + kept * (roots - roots.mean())) ** 2
        rows = shrunk * rows.sum() / shrunk.sum()
    people = count_entities(parents, subjects)
    if (is_rare := np.pad(people, (0, size - len(people))) < min_count).any():
        rows[is_rare] = rows[is_rare].mean()
    return rows


def popularity_in_source(parents: np.ndarray, subjects: np.ndarray, counts: np.ndarray, min_count: int) -> np.ndarray:
    """The same where the rows are a sample, given the whole source's `counts` of children, scaled to the sample."""
    people = count_entities(parents, subjects)
    is_rare = np.pad(people, (0, len(counts) - len(people))) < min_count
    rest = max(np.sum(parents >= 0) - counts[~is_rare].sum(), 0)
    return np.where(is_rare, rest / max(is_rare.sum(), 1), counts)


def fit_profiles(
    joins: JoinIndex, key: ForeignKey, rows: np.ndarray, subjects: np.ndarray, attributes: list[Attribute]
) -> Iterator[Profile]:
    """For each of the first few numbers of these `rows` of the child: its mean rank, and its commonest values."""
    parents, index, least = joins.parents(key)[rows], joins.frames[key.parent].index, joins.min_count

    def profile(name: str, values: pd.Series, column: Measured | None = None) -> Profile:
        name, numbers = f"({name} by {key.text})", values.reindex(index)
        named = (
            replace(column, name=name, declared=ColumnOptions()) if column else plain_column(name, numbers, "number")
        )
        return Profile(Attribute((key,), name, named, is_derived=True), numbers.to_numpy(float))  # type: ignore[arg-type]

    yield profile("popularity", pd.Series(popularity(parents, subjects, len(index), least, has_quotas=True)).round())
    for attribute in [number for number in attributes if isinstance(number.column, Measured)][:_MAX_COLUMNS]:
        numbers = attribute.column.to_numbers(attribute.series(joins, key.child))[rows]
        frame = pd.DataFrame({"parent": parents, "subject": subjects, "value": numbers}).dropna().query("parent >= 0")
        means = frame["value"].rank(pct=True).groupby([frame["parent"], frame["subject"]]).mean().groupby("parent")
        yield profile(f"mean rank of {attribute.name}", means.mean()[means.size() >= least].round(2))
        counts = frame.drop_duplicates().groupby(["parent", "value"]).size()
        common = counts[counts >= least].sort_values(ascending=False, kind="stable").reset_index()
        places = common.groupby("parent").cumcount()
        for place in range(min(_MODES, places.max() + 1) if len(common) and not attribute.path else 0):
            modes = common[places == place].set_index("parent")["value"]
            yield profile(f"mode {place + 1} of {attribute.name}", modes, attribute.column)  # type: ignore[arg-type]
