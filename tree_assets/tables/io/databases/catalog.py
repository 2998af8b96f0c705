"""What a database declares about its tables, in terms that hold for every dialect."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, Self

FINGERPRINTS = "tree_assets_fingerprints"  # In a destination, this table records which rows a run wrote.
LONE = "lone table: "  # There, this stands before the name of a table that is not part of a database's copy.

Family = Literal[
    "boolean", "integer", "float", "decimal", "text", "uuid", "date", "time", "timestamp", "timestamptz", "interval",
    "binary", "json", "array", "list", "other",
]  # fmt: skip
OPAQUE = ("binary", "json", "array", "list", "other")  # No kind of column knows how to make up a valid value of these.

_BLANKS = {
    **dict.fromkeys(["boolean", "integer", "float", "decimal"], "0"),
    **dict.fromkeys(["date", "timestamp", "timestamptz"], "1970-01-01"),
    **dict.fromkeys(["time", "interval"], "00:00:00"),
    **dict.fromkeys(["json", "array"], "{}"),
    "list": "[]",
    "uuid": "00000000-0000-0000-0000-000000000000",
}


@dataclass(frozen=True)
class SqlColumn:
    """A column. Values that Arrow has no plain type for, such as those of an array, are read and written as text."""

    name: str
    family: Family
    nullable: bool = True
    length: int | None = None  # the most characters that a text may have
    digits: tuple[int, int] | None = None  # of a decimal: in all, and after the point
    values: list[str] = field(default_factory=list)  # of an enum
    generated: bool = False
    item: Family | None = None  # of an array that is written as a list

    @property
    def blank(self) -> str:
        """The text of a value of this type that says nothing."""
        return self.values[0] if self.values else _BLANKS.get(self.family, "")


@dataclass(frozen=True)
class SqlKey:
    """A foreign key: `columns` hold the `references` of a row of `table`."""

    columns: list[str]
    table: str
    references: list[str]


@dataclass(frozen=True)
class SqlTable:
    """A table. Its statements are in the source's dialect, and there are none where they could not be reflected."""

    columns: list[SqlColumn] = field(default_factory=list)
    primary_key: list[str] = field(default_factory=list)
    foreign_keys: list[SqlKey] = field(default_factory=list)
    unique: list[list[str]] = field(default_factory=list)
    checks: list[str] = field(default_factory=list)
    create: list[str] = field(default_factory=list)  # the table and its indexes
    constrain: list[str] = field(default_factory=list)  # what can be added only once the other tables exist

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]


@dataclass(frozen=True)
class Catalog:
    """The tables of one schema. A folder of files has the dialect "files"."""

    dialect: str
    tables: dict[str, SqlTable]
    types: dict[str, str] = field(default_factory=dict)  # by name, the statements of enums, domains and sequences
    extras: dict[str, str] = field(default_factory=dict)  # by name, those of views and triggers, in a working order
    notes: list[str] = field(default_factory=list)  # what is passed over
    is_copy: bool = False  # whether a run has written to it

    @property
    def outline(self) -> dict[str, object]:
        """The tables and their keys, which is what the graph of assets follows from."""
        return {name: (table.primary_key, table.foreign_keys) for name, table in self.tables.items()}

    def with_tables(self, tables: dict[str, SqlTable]) -> Self:
        """The catalog of only these tables, without the views and triggers that name another."""
        others = "|".join(re.escape(name) for name in self.tables if name not in tables)
        is_cut = re.compile(rf"(?<!\w)({others})(?!\w)", re.IGNORECASE).search if others else lambda _: False
        return replace(self, tables=tables, extras={name: sql for name, sql in self.extras.items() if not is_cut(sql)})


def load_order(tables: Mapping[str, SqlTable]) -> list[list[str]]:
    """The tables in groups, each after those that it refers to. The tables of a cycle form one group."""
    groups: dict[frozenset[str], list[str]] = {}
    for name in tables:
        reached, waiting = set[str](), {name}
        while waiting:
            reached |= waiting
            waiting = {
                key.table for own in waiting for key in tables[own].foreign_keys if key.table in tables
            } - reached
        groups.setdefault(frozenset(reached), []).append(name)
    return [groups[reached] for reached in sorted(groups, key=len)]
