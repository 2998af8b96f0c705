"""The validated description of a database: its tables, keys, subject and rules. It reads no row."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice

from tree_assets.core.errors import TreeAssetsError, did_you_mean
from tree_assets.frames.limits import refuse_too_many_tables
from tree_assets.frames.naming import words_of
from tree_assets.relational.source.options import LONE, DatabaseOptions, ForeignKeyOptions, RelatedTableOptions
from tree_assets.rules.parser import parse_rule
from tree_assets.schema.declared.denial import SCOPES
from tree_assets.schema.options import AssertOptions, UniqueOptions

_MAX_BRIDGES = 16  # Otherwise the cost of a schema with one hub would grow as the square of its tables.
# The names of a subject's table. One of the second sort counts only if there is none of the first.
_SUBJECTS = (
    "customer client user patient person people member student subject player passenger guest respondent participant "
    "applicant individual pupil household donor borrower subscriber resident voter candidate claimant buyer",
    "account employee contact worker staff driver author visitor",
)


@dataclass(frozen=True)
class Variant:
    """One type of a polymorphic key: the cells of `column` in the rows whose `type_column` holds `label`."""

    column: str
    type_column: str
    label: str

    @property
    def name(self) -> str:
        """The name of the hidden column that holds those cells, and is empty in all other rows."""
        return f"{self.column} ({self.label})"


@dataclass(frozen=True)
class ForeignKey:
    """Some `columns` of the table `child`, which reference as many of the table `parent`.

    A polymorphic key is one of these for each of its types, whose column is the hidden one of its `variant`.
    """

    child: str
    columns: tuple[str, ...]
    parent: str
    references: tuple[str, ...]
    variant: Variant | None = None

    @property
    def source_columns(self) -> tuple[str, ...]:
        """The columns of the source that it is read from."""
        return (self.variant.column, self.variant.type_column) if self.variant else self.columns

    def excludes(self, other: "ForeignKey") -> bool:
        """Whether both are variants of one polymorphic key, so that no row has both."""
        is_polymorphic = bool(self.variant) and self != other
        return is_polymorphic and (self.child, self.source_columns) == (other.child, other.source_columns)

    def reference(self, column: str) -> str:
        """The parent's column that one of `columns` references."""
        return self.references[self.columns.index(column)]

    @property
    def text(self) -> str:
        return f"{self.child}({', '.join(self.columns)}) -> {self.parent}"


Path = tuple[ForeignKey, ...]  # from a table up to one of its ancestors


@dataclass(frozen=True)
class Database:
    """What `describe` makes of a user's options."""

    tables: dict[str, RelatedTableOptions]  # without those that are left out
    foreign_keys: list[ForeignKey]
    subject: str | None  # None if it is not declared, and no table's name suggests it
    is_subject_declared: bool
    rules: dict[str, list[str]]  # those across tables, by the table that enforces them
    queries: list[str] = field(default_factory=list)  # those of the database's own `assert` rules
    # Where the frames are a sample, these two tell what the whole source showed: each table's rows, and its owner.
    sizes: dict[str, int] = field(default_factory=dict)
    owners: dict[str, ForeignKey | None] = field(default_factory=dict)

    @property
    def assertions(self) -> list[str]:
        """The queries of all `assert` rules, the tables' too."""
        rules = (rule for table in self.tables.values() for rule in table.rules)
        return [*self.queries, *(rule.query for rule in rules if isinstance(rule, AssertOptions))]

    @property
    def is_lone(self) -> bool:
        """Whether it is a lone table, which is learned however small it is, and may have histories."""
        return LONE in self.tables

    @cached_property
    def private(self) -> list[str]:
        return [name for name, table in self.tables.items() if not table.public]

    @property
    def public(self) -> list[str]:
        return [name for name, table in self.tables.items() if table.public]

    @cached_property
    def order(self) -> list[str]:
        """The tables, each after its parents unless they are on a cycle."""
        return sorted(self.tables, key=lambda name: len({name, *self.ancestors(name)}))

    @cached_property
    def parents(self) -> list[str]:
        """The private tables that a key references."""
        return [name for name in self.private if self.keys_to(name)]

    def keys_from(self, name: str) -> list[ForeignKey]:
        """The foreign keys that a table has."""
        return [key for key in self.foreign_keys if key.child == name]

    def keys_to(self, name: str) -> list[ForeignKey]:
        """The foreign keys that reference a table."""
        return [key for key in self.foreign_keys if key.parent == name]

    def ancestors(self, name: str) -> list[str]:
        """The tables that its keys lead to, the nearest first. On a cycle that includes itself."""
        return reachable(name, self.foreign_keys)

    def paths(self, name: str) -> dict[str, Path]:
        """The shortest path of foreign keys to each ancestor, by the prefix that rules use for its columns.

        The prefix is the ancestor's name. If two keys lead there, or the key refers to its own table, it is the key's
        last column.
        """
        keys = self.keys_from(name)
        parents = [name, *(key.parent for key in keys)]
        paths: list[tuple[str, Path]] = [
            (key.parent if parents.count(key.parent) == 1 else key.columns[-1], (key,)) for key in keys
        ]
        for _, path in paths:
            for key in self.keys_from(path[-1].parent) if path[0].parent != name else ():
                if key.parent not in parents:
                    parents.append(key.parent)
                    paths.append((key.parent, (*path, key)))
        return dict(paths)

    def foreign_columns(self, name: str) -> list[str]:
        """The columns of a table's foreign keys, with the hidden ones of their variants. A type column is modelled."""
        keys = self.tables[name].foreign_keys
        columns = (column for key in keys for column in (*key.columns, *(variant.name for variant in variants_of(key))))
        return list(dict.fromkeys(columns))

    def key_columns(self, name: str) -> list[str]:
        """The columns of the source that a table's foreign keys are read from."""
        keys = self.tables[name].foreign_keys
        return list(dict.fromkeys(column for key in keys for column in (*key.columns, key.type_column) if column))

    def origin(self, name: str, column: str) -> tuple[str, str]:
        """Follow a column through any number of foreign keys, to the table and column that its values come from."""
        for _ in self.tables:
            keys = [key for key in self.keys_from(name) if column in key.columns]
            if not (keys := [key for key in keys if (key.parent, key.reference(column)) != (name, column)]):
                break
            name, column = keys[0].parent, keys[0].reference(column)
        return name, column

    def unique_sets(self, name: str) -> list[tuple[str, ...]]:
        """Each set of columns in which no two rows agree: the primary key, declared ones, and referenced ones."""
        table = self.tables[name]
        sets = [
            table.primary_key,
            *([column] for column, options in table.columns.items() if options.unique),
            *(rule.unique for rule in table.rules if isinstance(rule, UniqueOptions)),
            *(key.references for key in self.keys_to(name)),
        ]
        return list({frozenset(columns): tuple(columns) for columns in sets if columns}.values())

    def by_variant(self, name: str, columns: tuple[str, ...]) -> list[tuple[str, ...]]:
        """A unique set as it is drawn. If it has a polymorphic key, that is one set for each variant."""
        return [
            (*(column for column in columns if column not in key.source_columns), *key.columns)
            for key in self.keys_from(name)
            if key.variant and key.variant.column in columns
        ] or [columns]

    def reads(self, name: str) -> list[str]:
        """The tables whose rows the fit of one table reads.

        Those are the table and its ancestors. A table in the middle of a chain also reads its children's values, to
        draw their medians. Of its parents' other children, a fit reads only how many there are, unless they are its
        `bridges`.
        """
        parents = {key.parent for key in self.keys_from(name) if not self.tables[key.parent].public}
        read = {name, *self.ancestors(name), *(key.child for key in self.keys_to(name) if parents - {name})}
        read.update(self.bridges(name))
        return [table for table in self.tables if table in read]

    def bridges(self, name: str) -> list[str]:
        """The tables that may limit one of a table's parents, by linking it or its own parent to another ancestor."""
        keys, ancestors = self.keys_from(name), set(self.ancestors(name))
        above = {key: {t for o in keys if o != key for t in (o.parent, *self.ancestors(o.parent))} for key in keys}
        linked = [(key, key.parent) for key in keys]
        linked += [(key, up.parent) for key in keys for up in self.keys_from(key.parent) if up.parent not in above[key]]
        found = (
            link.child
            for key, table in linked
            for link in (self.keys_to(table) if above[key] else ())
            if link.child not in {name, *ancestors}
            and any(other != link and other.parent in above[key] for other in self.keys_from(link.child))
        )
        apart = (table for table in dict.fromkeys(found) if {name, table}.isdisjoint(self.ancestors(table)))
        return list(islice(apart, _MAX_BRIDGES))

    def around(self, name: str) -> "Database":
        """The part of the description that fitting one table reads. It gives the same model as the whole does.

        Of a table whose rows are only counted, it has the foreign key and nothing else.
        """
        reads, ancestors = set(self.reads(name)), {name, *self.ancestors(name)}
        counted = {name, *(key.parent for key in self.keys_from(name) if not self.tables[key.parent].public)}
        keys = [
            key
            for key in self.foreign_keys
            if key.parent in counted or (key.parent in ancestors and key.child in reads)
        ]
        tables = {table: options for table, options in self.tables.items() if table in reads}
        subject = self.subject if self.subject in ancestors else None
        rules = {name: self.rules.get(name, [])}
        is_declared = self.is_subject_declared and bool(subject)
        return Database(tables, keys, subject, is_declared, rules, sizes=self.sizes, owners=self.owners)


def describe(options: DatabaseOptions, names: Iterable[str]) -> Database:
    """Describe the database whose tables have these `names`. Raise `TreeAssetsError` if a key cannot hold."""
    names = list(names)
    for name in (name for name, table in options.tables.items() if table and name not in names):
        raise TreeAssetsError(f"Under `tables`, {name!r} is not a table of the database.{did_you_mean(name, names)}")
    tables = {name: table for name in names if (table := options.tables.get(name, RelatedTableOptions()))}
    refuse_too_many_tables(len(tables))
    tables |= {name: _emptied(name, table) for name, table in tables.items() if table.empty}
    keys = [
        _resolved(name, key, variant, tables, options)
        for name, table in tables.items()
        for key in table.foreign_keys
        for variant in [*variants_of(key), *[None] * bool(key.table)]
    ]
    database = Database(tables, list(dict.fromkeys(keys)), options.subject, bool(options.subject), {})
    if database.is_lone and len(names) == 1:
        return database
    for name in (name for name, table in tables.items() if table.entity is not None or name == LONE):
        raise TreeAssetsError(
            f"Table {name!r} has no name, or an `entity`, which only a lone table may have. In a database, give the "
            "entities a table, and refer to it by a foreign key."
        )
    if not database.private:
        raise TreeAssetsError("The database has no private table, so there is nothing to synthesize.")
    if options.subject and options.subject not in database.private:
        reason = "public or empty" if options.subject in tables else "not a table of the copy"
        hint = did_you_mean(options.subject, database.private)
        raise TreeAssetsError(f"The subject {options.subject!r} is {reason}. Name a private table.{hint}")
    for name, table in tables.items():
        for column in set(database.key_columns(name)).union(*database.unique_sets(name)):
            if column in table.columns and table.columns[column].kind == "drop":
                raise TreeAssetsError(f"Column {column!r} of {name!r} is part of a key, so it cannot be of kind drop.")
    rules: dict[str, list[str]] = {}
    for rule in (rule for rule in options.rules if isinstance(rule, str)):
        rules.setdefault(_home_table(database, rule), []).append(rule)
    queries = [rule.query for rule in options.rules if isinstance(rule, AssertOptions)]
    return replace(database, subject=options.subject or _infer_subject(database), rules=rules, queries=queries)


def reachable(name: str, keys: list[ForeignKey]) -> list[str]:
    """The tables that these keys lead to from one table, the nearest first."""
    found = list(dict.fromkeys(key.parent for key in keys if key.child == name))
    for table in found:
        found.extend({key.parent: None for key in keys if key.child == table and key.parent not in found})
    return found


def variants_of(key: ForeignKeyOptions) -> list[Variant]:
    """The variants of a key. Only a polymorphic one has any."""
    return [Variant(key.columns[0], key.type_column, label) for label in key.tables]


def _emptied(name: str, table: RelatedTableOptions) -> RelatedTableOptions:
    """An empty table is read without its rows, and is then kept as a public one is."""
    if table.public:
        raise TreeAssetsError(f"Table {name!r} is both `public` and `empty`. Choose one.")
    return RelatedTableOptions(public=True, empty=True, primary_key=table.primary_key)


def _resolved(
    child: str,
    key: ForeignKeyOptions,
    variant: Variant | None,
    tables: dict[str, RelatedTableOptions],
    options: DatabaseOptions,
) -> ForeignKey:
    start = f"The foreign key {child}({', '.join(key.columns)})"
    if variant:
        key = key.model_copy(update={"table": key.tables[variant.label]})
        for other in (other for other in tables[child].foreign_keys if other.columns == [key.type_column]):
            if other.table in tables and not tables[other.table].public:
                raise TreeAssetsError(f"{start} takes its types from {other.table!r}. Make that table public.")
    if key.table not in tables:
        if key.table in options.tables:
            raise TreeAssetsError(f"{start} references {key.table!r}, which is left out. Keep it, or remove the key.")
        raise TreeAssetsError(
            f"{start} references {key.table!r}, which is not a table.{did_you_mean(key.table, tables)}"
        )
    references = key.references or tables[key.table].primary_key
    if not references:
        raise TreeAssetsError(
            f"{start} references {key.table!r}, which has no primary key. Set its `primary_key`, or `references`."
        )
    if len(references) != len(key.columns):
        raise TreeAssetsError(
            f"{start} references {key.table}({', '.join(references)}). Give both the same number of columns."
        )
    if tables[key.table].empty:
        raise TreeAssetsError(f"{start} references {key.table!r}, which is `empty`. Make both empty, or neither.")
    if tables[child].public and not tables[key.table].public:
        private = (other for other in tables[child].foreign_keys if other.table in tables)
        columns = [column for other in private if not tables[other.table].public for column in other.columns]
        raise TreeAssetsError(
            f"Table {child!r} is public, but has a key to {key.table!r}, whose keys are private. Make both public, or "
            f"neither. Or give `kind: drop` to {', '.join(columns or key.columns)}, if the source declares them as "
            "nullable keys."
        )
    return ForeignKey(child, (variant.name,) if variant else tuple(key.columns), key.table, tuple(references), variant)


def _home_table(database: Database, rule: str) -> str:
    """The table whose fit enforces a rule: the one from which keys lead to all the others that it names."""
    names = [name for name in parse_rule(rule).names if name.lower() not in ("true", "false")]
    names = [name for name in names if name.partition(".")[0] not in set(SCOPES) - set(database.tables)]
    for name in (name for name in names if "." not in name and name not in database.tables):
        raise TreeAssetsError(f"In the rule {rule!r}, write {name!r} with its table, as `table.column`.")

    def unknown(table: str) -> list[str]:
        prefixes = (table, *database.paths(table))
        return [name for name in names if not any(f"{name}.".startswith(f"{prefix}.") for prefix in prefixes)]

    named = [table for table in database.tables if any(f"{name}.".startswith(f"{table}.") for name in names)]
    for table in (table for table in reversed(database.order) if table in named and not unknown(table)):
        if database.tables[table].public:
            raise TreeAssetsError(f"The rule {rule!r} names only public tables, which are kept as they are.")
        return table
    stray = min(map(unknown, named), key=len, default=names or [rule])[0].rpartition(".")[0]
    if stray not in database.tables:
        raise TreeAssetsError(f"In the rule {rule!r}, {stray!r} is not a table.{did_you_mean(stray, database.tables)}")
    raise TreeAssetsError(
        f"The rule {rule!r} must name one table and its ancestors. Where two keys lead to {stray!r}, write the key's "
        "column for the table, as in `sender_id.joined_at`."
    )


def _infer_subject(database: Database) -> str | None:
    """The one table that is named for people, or the one that all others so named descend from."""
    for words in _SUBJECTS:
        endings = {form for word in words.split() for form in (word, f"{word}s")}
        named = [name for name in database.private if not endings.isdisjoint(words_of(name)[-1:])]
        named = [name for name in named if database.keys_to(name)] or named
        eldest = [name for name in named if all(name in (other, *database.ancestors(other)) for other in named)]
        if named:
            return eldest[0] if len(eldest) == 1 else None
    return None
