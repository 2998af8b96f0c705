"""What a database declares about its tables, in terms that hold for every dialect."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, Self

FINGERPRINTS = "tree_assets_fingerprints"  # In a destination, this table records which rows a run wrote.
LONE = "lone table: "  # In that table, this prefix marks a table that was written by itself.
BODY = "$function$"  # PostgreSQL's quotes around the body of a function

Family = Literal[
    "boolean", "integer", "float", "decimal", "text", "uuid", "date", "time", "timestamp", "timestamptz", "interval",
    "binary", "json", "array", "list", "range", "other",
]  # fmt: skip
OPAQUE = ("binary", "json", "array", "list", "range", "other")  # No column kind can invent a valid value of these.

_BLANKS = {
    **dict.fromkeys(["boolean", "integer", "float", "decimal"], "0"),
    **dict.fromkeys(["date", "timestamp", "timestamptz"], "1970-01-01"),
    **dict.fromkeys(["time", "interval"], "00:00:00"),
    **dict.fromkeys(["json", "array"], "{}"),
    "list": "[]",
    "range": "empty",
    "uuid": "00000000-0000-0000-0000-000000000000",
}


@dataclass(frozen=True)
class SqlColumn:
    """A column. Values that Arrow has no plain type for, such as those of an array, are read and written as text."""

    name: str
    family: Family
    nullable: bool = True
    length: int | None = None  # the most characters that a text may have
    digits: tuple[int, int] | None = None  # a decimal's precision and scale
    values: list[str] = field(default_factory=list)  # an enum's labels
    generated: bool = False
    item: Family | None = None  # the type of an array's elements, if it is written as a list
    bounds: tuple[int, int] | None = None  # the least and the greatest integer that it can hold
    ignores: list[str] = field(default_factory=list)  # what its collation ignores: "case", "accents" or "padding"
    # The source's literal for what is read as an "empty" cell, such as NaN, or as the "first" or "last" date.
    special: dict[str, str] = field(default_factory=dict)
    placeholder: str | None = None  # a literal that the database was found to accept, if the family does not tell one

    @property
    def blank(self) -> str:
        """A placeholder of this type, as text, for a NOT NULL column that the copy leaves out."""
        return self.values[0] if self.values else self.placeholder or _BLANKS.get(self.family, "")


@dataclass(frozen=True)
class SqlKey:
    """A foreign key from `columns` to the columns `references` of `table`."""

    columns: list[str]
    table: str
    references: list[str]


@dataclass(frozen=True)
class SqlTable:
    """A table. Its statements are in the source's dialect, and are empty if they could not be reflected."""

    columns: list[SqlColumn] = field(default_factory=list)
    primary_key: list[str] = field(default_factory=list)
    foreign_keys: list[SqlKey] = field(default_factory=list)
    unique: list[list[str]] = field(default_factory=list)
    checks: list[str] = field(default_factory=list)
    create: list[str] = field(default_factory=list)  # the statements for the table and its indexes
    constrain: list[str] = field(default_factory=list)  # the statements that add its foreign keys afterwards

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def integers(self) -> list[str]:
        """The names of the columns of an integer type."""
        return [column.name for column in self.columns if column.family == "integer"]

    def ignored_in(self, names: Iterable[str]) -> list[list[str]]:
        """What the collation of each of these columns ignores."""
        ignored = {column.name: column.ignores for column in self.columns}
        return [ignored.get(name, []) for name in names]


@dataclass(frozen=True)
class Catalog:
    """The tables of a source. A folder of files has the dialect "files".

    A table of any schema but the first is named `schema.table`.
    """

    dialect: str
    tables: dict[str, SqlTable]
    types: dict[str, str] = field(default_factory=dict)  # the statement of each enum, domain and sequence
    extras: dict[str, str] = field(default_factory=dict)  # the statement of each view and trigger, in order of creation
    notes: list[str] = field(default_factory=list)  # messages about what a copy will lack
    is_copy: bool = False  # whether a run has written to it
    subject: str | None = None  # in a copy, the table of those whom privacy is about
    schemas: list[str] = field(default_factory=list)  # those that were read, if the dialect has schemas
    skipped_schemas: list[str] = field(default_factory=list)  # the others that have tables
    functions: dict[str, str] = field(default_factory=dict)  # the statement of each, with its body between `BODY`s

    @property
    def outline(self) -> dict[str, object]:
        """The tables and their keys, which determine the graph of assets."""
        return {name: (table.primary_key, table.foreign_keys) for name, table in self.tables.items()}

    def with_tables(self, tables: dict[str, SqlTable]) -> Self:
        """The catalog of only these tables, without the views and triggers that name another."""
        others = "|".join(re.escape(name) for name in self.tables if name not in tables)
        is_cut = re.compile(rf"(?<!\w)({others})(?!\w)", re.IGNORECASE).search if others else lambda _: False
        return replace(self, tables=tables, extras={name: sql for name, sql in self.extras.items() if not is_cut(sql)})


def candidate_blanks(declared_type: str) -> list[str]:
    """Literals to try as the placeholder of a type that only its database knows, such as `point` or `vector(3)`."""
    size = int(match[1]) if (match := re.search(r"[(\[](\d+)[)\]]$", declared_type)) else 1
    return [
        *("", "{}", "[]", "empty", "0.0.0.0", "00:00:00", "00:00:00:00:00:00", "0", f"[{','.join('0' * size)}]"),
        *("(0,0)", "((0,0),(0,1))", "<(0,0),0>", "POINT(0 0)", "0/0"),
        *(f"({',' * commas})" for commas in range(12)),  # a composite type, whose fields are all null
    ]


def integer_bounds(bits: int, is_signed: bool = True) -> tuple[int, int]:
    """The least and the greatest integer of a type."""
    return (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if is_signed else (0, 2**bits - 1)


def load_order(tables: Mapping[str, SqlTable]) -> list[list[str]]:
    """Sort the tables so that parents come before their children. Tables in a cycle form one group."""
    groups: dict[frozenset[str], list[str]] = {}
    for name in tables:
        reached, waiting = set[str](), {name}
        while waiting:
            reached |= waiting
            waiting = {key.table for child in waiting for key in tables[child].foreign_keys} & tables.keys() - reached
        groups.setdefault(frozenset(reached), []).append(name)
    return [groups[reached] for reached in sorted(groups, key=len)]
