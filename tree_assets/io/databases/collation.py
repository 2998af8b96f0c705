"""Comparing text keys as their database does, where that ignores letter case, accents or trailing spaces."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from tree_assets.frames.categorical import key_hashes, repeating_rows
from tree_assets.frames.columns import ReadColumns
from tree_assets.frames.dtypes import is_text
from tree_assets.io.databases.catalog import SqlKey, SqlTable


def folded(frame: pd.DataFrame, names: Sequence[str], ignored: Sequence[Sequence[str]]) -> pd.DataFrame:
    """Give these columns without what each one's collation ignores, so that equal keys have equal text."""
    columns = {}
    for name, ignores in zip(names, ignored, strict=True):
        cells = frame[name]
        if ignores and is_text(cells):
            cells = cells.str.rstrip(" ") if "padding" in ignores else cells
            cells = cells.str.casefold() if "case" in ignores else cells
            if "accents" in ignores:
                cells = cells.str.normalize("NFKD").str.replace("[\u0300-\u036f]", "", regex=True)
        columns[name] = cells
    return pd.DataFrame(columns, frame.index)


def with_observed_collations(table: SqlTable, read: ReadColumns) -> SqlTable:
    """Take back what a collation seemed to ignore, where that would make two of the table's unique keys equal.

    A Swedish collation, for example, tells "å" from "a", and SQLite's NOCASE tells "É" from "é".
    """
    for names in filter(None, [table.primary_key, *table.unique]):
        for doubted in ("accents", "case", "padding"):
            ignored = table.ignored_in(names)
            if any(doubted in ignores for ignores in ignored) and _has_repeats(read, names, ignored):
                columns = [
                    replace(column, ignores=[part for part in column.ignores if part != doubted])
                    if column.name in names
                    else column
                    for column in table.columns
                ]
                table = replace(table, columns=columns)
    return table


def _has_repeats(read: ReadColumns, names: list[str], ignored: list[list[str]]) -> bool:
    return bool(
        len(repeating_rows(lambda: (key_hashes(folded(batch, names, ignored), names) for batch in read(names))))
    )


def with_parents_type(child: pd.DataFrame, key: SqlKey, parent: pd.DataFrame) -> pd.DataFrame:
    """Convert a foreign key between text and integers, as SQLite does when it looks for the parent."""
    for column, reference in zip(key.columns, key.references, strict=True):
        if column in child and reference in parent:
            cells, wanted = child[column], parent[reference]
            if is_text(wanted) and cells.dtype.kind == "i":
                child = child.assign(**{column: cells.astype("str").where(cells.notna())})
            elif wanted.dtype.kind == "i" and is_text(cells) and cells.dropna().str.fullmatch(r"-?\d{1,18}").all():
                child = child.assign(**{column: cells.astype("Int64")})
    return child


def respelled(child: pd.DataFrame, key: SqlKey, rows: pd.DataFrame, parent: SqlTable) -> pd.DataFrame:
    """Spell a foreign key's cells as the parent's `rows` do, wherever the database takes the two for equal."""
    ignored = parent.ignored_in(key.references)
    if not any(ignored):
        return child
    wanted = pd.MultiIndex.from_frame(folded(child, key.columns, ignored))
    known = pd.MultiIndex.from_frame(folded(rows, key.references, ignored))
    is_first = ~known.duplicated()
    positions = known[is_first].get_indexer(wanted)
    is_exact = pd.MultiIndex.from_frame(child[key.columns]).isin(pd.MultiIndex.from_frame(rows[key.references]))
    is_changed = (positions >= 0) & ~is_exact & child[key.columns].notna().all(axis=1).to_numpy()
    if not is_changed.any():
        return child
    child, parents = child.copy(), rows[is_first].iloc[positions[is_changed]]
    for column, reference in zip(key.columns, key.references, strict=True):
        child.loc[is_changed, column] = parents[reference].to_numpy()
    return child
