"""The keys and times of rows that are to be scored. A row whose key finds nothing would look like one with no past."""

from collections.abc import Mapping

import pandas as pd
import pyarrow.compute as pc
from pyarrow.dataset import Dataset

from tree_assets.features.layout import Layout
from tree_assets.features.tables import alias, key_alias
from tree_assets.frames.columns import case_matches, with_text_labels
from tree_assets.frames.dtypes import is_text
from tree_assets.schema.table import Schema


def like_source(rows: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """Spell the columns as the source does, and read a key as a number where the source's is one, so that `01` is 1."""
    rows = with_text_labels(rows)
    rows = rows.rename(columns=case_matches(rows.columns, schema.names))
    for name in schema.of_kind("id"):
        if name in rows and schema.column(name).dtype.plain.kind in "iuf" and is_text(rows[name]):
            whole = rows[name].str.extract(r"^\s*0*(\d+?)(?:\.0*)?\s*$", expand=False)
            rows[name] = whole.fillna(rows[name])
    return rows


def unmatched_notes(layout: Layout, tables: Mapping[str, Dataset], rows: pd.DataFrame) -> list[str]:
    """Count the rows that have no time, and those whose foreign key is empty or names no parent."""
    asked, counts = layout.encode(layout.options.table, rows), {}
    if layout.time:
        counts[f"have no {layout.time.name!r}, so they see no dated row"] = asked[alias(layout.time.name)].null_count
    for hop in (path[0] for path in layout.paths if len(path) == 1 and path[0].to == "parent"):
        parents = tables[hop.table].to_table([key_alias(hop.right)])[0]
        is_found = pc.is_in(asked[key_alias(hop.left)], parents.combine_chunks(), skip_nulls=True).to_numpy()
        problem = f"name no row of {hop.table!r} in {', '.join(hop.left)}, so they get no features from it"
        # One variant of a polymorphic key is no column of the rows, and is empty in those of every other type.
        of_other_types = 0 if hop.left[0] in rows else asked[key_alias(hop.left)].null_count
        counts[problem] = (~is_found).sum() - of_other_types
    return [f"{count:,} of the {len(rows):,} rows to score {problem}." for problem, count in counts.items() if count]
