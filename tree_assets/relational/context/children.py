"""What a parent draws of its children before they are drawn: how many there are, and their typical values."""

import numpy as np
import pandas as pd

from tree_assets.frames.dtypes import unboxed
from tree_assets.frames.naming import names_a_key
from tree_assets.relational.context.attributes import count_name
from tree_assets.relational.references.profiles import MIN_PARENTS
from tree_assets.relational.source.description import ForeignKey
from tree_assets.relational.source.join_index import JoinIndex

MAX_MODELLED = 8  # keys to a table, whose counts and medians are drawn with its columns
_MAX_MEDIANS = 4  # columns of each child


def counts(joins: JoinIndex, table: str) -> dict[str, np.ndarray]:
    """For each key to a table that any row uses, the number of children of each row."""
    return {count_name(key): found for key in joins.database.keys_to(table) if (found := joins.counts(key)).any()}


def modelled_keys(joins: JoinIndex, table: str) -> list[ForeignKey]:
    """The keys to a table that the most rows use, in the order of the description."""
    rows = {key: joins.counts(key).sum() for key in joins.database.keys_to(table)}
    largest = sorted(rows, key=lambda key: -rows[key])[:MAX_MODELLED]
    return [key for key in rows if key in largest and rows[key]]


def medians(joins: JoinIndex, key: ForeignKey) -> dict[str, np.ndarray]:
    """For each parent, the median of each numeric column of its children. It is empty for a root table.

    A row is drawn given only its parent and its siblings, so these medians are what make it resemble its cousins.
    """
    if not joins.owner(key.parent) or key.child == key.parent:
        return {}
    database, parents, frame = joins.database, joins.parents(key), joins.frames[key.child]
    table = database.tables[key.child]
    skipped = {*database.foreign_columns(key.child), *table.primary_key}
    skipped |= {name for name, options in table.columns.items() if options.kind not in (None, "number", "decimal")}
    columns = {
        name: frame[name] for name in frame if not (name in skipped or names_a_key(name) or name.startswith("("))
    }
    found: dict[str, np.ndarray] = {}
    for name, series in (columns | _popularities(joins, key)).items():
        values = unboxed(series)
        if pd.api.types.is_numeric_dtype(values) and values.nunique() > 2 and len(found) < _MAX_MEDIANS:
            by_parent = pd.Series(values.to_numpy(float, na_value=np.nan)).groupby(parents)
            median = by_parent.quantile(0.5, interpolation="lower").reindex(joins.frames[key.parent].index)
            found[f"(median {name} of {key.child} by {', '.join(key.columns)})"] = median.to_numpy()
    return found


def _popularities(joins: JoinIndex, key: ForeignKey) -> dict[str, pd.Series]:
    """For each other key of the children, how many rows share each row's parent. Some people buy only bestsellers."""
    # `JoinIndex.counts` would need the other parent's rows, which the fit of this parent does not read.
    frame, others = joins.frames[key.child], joins.database.tables[key.child].foreign_keys
    groups = {
        other.table: frame.groupby(other.columns)
        for other in others
        if other.table and set(other.columns).isdisjoint(key.columns)
    }
    return {
        f"popularity of {name}": rows.transform("size") for name, rows in groups.items() if rows.ngroups > MIN_PARENTS
    }
