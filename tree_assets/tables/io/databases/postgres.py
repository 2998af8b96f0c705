"""PostgreSQL. A partitioned or inherited table counts as one with the tables under it."""

import re
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql

from tree_assets.tables.io.databases.base import OpenDatabase, Server
from tree_assets.tables.io.databases.catalog import FINGERPRINTS, Catalog, SqlKey, SqlTable
from tree_assets.tables.io.databases.reflection import Reflected

_ROWS_AT_ONCE = 10_000

_SERVER = """select pg_postmaster_start_time(), pg_is_in_recovery(), oid
    from pg_database where datname = current_database()"""
_CLUSTER = "select system_identifier from pg_control_system()"  # which a standby shares with its primary
_PARTS = """select c.relname from pg_inherits i join pg_class c on c.oid = i.inhrelid
    where pg_table_is_visible(i.inhrelid) and pg_table_is_visible(i.inhparent)"""
_VIEWS = """select relname, pg_get_viewdef(oid) from pg_class
    where relkind = 'v' and relnamespace = to_regnamespace(quote_ident(current_schema())) order by oid"""
_DOMAIN_CHECKS = """select c.relname, a.attname, pg_get_expr(k.conbin, 0) from pg_attribute a
    join pg_class c on c.oid = a.attrelid join pg_constraint k on k.contypid = a.atttypid
    where k.contype = 'c' and pg_table_is_visible(c.oid) order by 1, 2, 3"""
# Each query below starts with this one, of some tables and all their parts.
_OURS = """with recursive ours(id) as (select unnest(cast(:names as regclass[]))::oid
    union select inhrelid from pg_inherits join ours on inhparent = id) """
_KEYS_FROM_OUTSIDE = """select conrelid::regclass::text, confrelid::regclass::text,
        array(select attname::text from pg_attribute where attrelid = conrelid and attnum = any(conkey))
    from pg_constraint where confrelid in (table ours) and conrelid not in (table ours)"""
# PostgreSQL's own trigger functions, such as the one that fills a tsvector, change only the row that they are given.
_TRIGGERS = """select tgrelid::regclass::text, 'trigger', tgname, tgenabled from pg_trigger
    join pg_proc p on p.oid = tgfoid where tgrelid in (table ours) and tgenabled in ('O', 'A')
        and not tgisinternal and p.pronamespace <> 'pg_catalog'::regnamespace
    union all select ev_class::regclass::text, 'rule', rulename, ev_enabled from pg_rewrite
    where ev_class in (table ours) and ev_enabled in ('O', 'A')"""
_SEQUENCES = """select s.seqrelid::regclass::text, a.attrelid::regclass::text, a.attname from pg_attribute a
    left join pg_attrdef f on (f.adrelid, f.adnum) = (a.attrelid, a.attnum)
    join pg_depend d on (d.classid = 'pg_attrdef'::regclass and d.objid = f.oid)
        or (d.deptype = 'i' and (d.refobjid, d.refobjsubid) = (a.attrelid, a.attnum))
    join pg_sequence s on s.seqrelid in (d.refobjid, d.objid) and s.seqincrement > 0
    where a.attrelid in (table ours) and a.atttypid::regtype in ('smallint', 'integer', 'bigint', 'numeric')"""


class Postgres(Reflected, Server):
    def __init__(self, connection: sa.Connection, schema: str | None, writing: bool) -> None:
        super().__init__(connection)
        if not writing:
            self.run("set transaction isolation level repeatable read, read only")
        self._schema = self.quoted(schema or self.run("select current_schema()")[0][0] or "public")
        self._path = ", ".join(
            [self._schema, *map(self.quoted, self.run("select current_schemas(false)::text[]")[0][0])]
        )
        self.run(f"set local search_path = {self._path}")
        if writing:
            # A policy that hides rows is then an error, where it would let them be emptied unseen.
            self.run("set local row_security = off")
            self.run("set local timezone = 'UTC'; set local datestyle = 'ISO'")  # Fingerprints are of rows as text.
            if not self._rows("select to_regnamespace(:name)", name=self._schema)[0][0]:
                self.run(f"create schema {self._schema}")

    def reflect(self) -> Catalog:
        self.run(f"set local search_path = {self._schema}")  # so that its own objects, and no others, go unqualified
        names = set(sa.inspect(self.connection).get_table_names()) - {row[0] for row in self.run(_PARTS)}
        tables = self._tables(names)
        for name, column, check in self.run(_DOMAIN_CHECKS):
            if name in tables:
                tables[name].checks.append(self.quoted(column).join(re.split(r"\bVALUE\b", check)))
        types, tables = self._with_statements(tables)
        views = {name: f"create view {self.quoted(name)} as {query}" for name, query in self.run(_VIEWS)}
        self.run(f"set local search_path = {self._path}")
        return Catalog(self.dialect, tables, types, views, is_copy=FINGERPRINTS in names)

    def is_same(self, other: OpenDatabase) -> bool:
        if not isinstance(other, Postgres) or self._schema != other._schema:
            return False
        (started, is_standby, place), (other_start, other_standby, other_place) = (
            own.run(_SERVER)[0] for own in (self, other)
        )
        return place == other_place and (
            started == other_start or ((is_standby or other_standby) and self.run(_CLUSTER) == other.run(_CLUSTER))
        )

    def fingerprint(self, name: str) -> str:
        return str(self.run(f"select sum(hashtextextended(row(t.*)::text, 0)) from {self.quoted(name)} t")[0][0])

    def keys_from_outside(self, names: Collection[str]) -> list[tuple[str, SqlKey]]:
        return [(own, SqlKey(columns, table, [])) for own, table, columns in self._about(_KEYS_FROM_OUTSIDE, names)]

    @contextmanager
    def emptied(self, names: Collection[str]) -> Iterator[None]:
        triggers = self._about(_TRIGGERS, names)
        for table, kind, name, _ in triggers:
            self.run(f"alter table only {table} disable {kind} {self.quoted(name)}")
        if self.keys_from_outside(names):  # It refuses to truncate such a table, even if no row refers to it.
            self._at_once(f"delete from {self.quoted(name)}" for name in names)
        else:
            self.run(f"truncate {self.quoted(*names)}")
        yield
        self.run("set constraints all immediate")
        for table, kind, name, state in triggers:
            self.run(f"alter table only {table} enable {'always' * (state == 'A')} {kind} {self.quoted(name)}")
        for sequence, table, column in self._about(_SEQUENCES, names):
            # No rollback undoes this, so it comes last, and a sequence only ever moves forward.
            ((highest, last),) = self.run(
                f"select max({self.quoted(column)}), (select last_value from {sequence}) from {table}"
            )
            if highest is not None and highest >= last:
                self._rows("select setval(:sequence, :value)", sequence=sequence, value=int(highest))

    def insert(self, group: Mapping[str, tuple[SqlTable, Iterable[pa.Table]]]) -> None:
        if len(group) == 1:
            ((name, (_, batches)),) = group.items()
            self._copy(self.quoted(name), batches)
            return
        # Keys are checked when a statement ends, so one statement fills a cycle with every constraint on.
        statements = []
        for number, (name, (_, batches)) in enumerate(group.items()):
            table, stage = self.quoted(name), f"pg_temp.tree_assets_stage_{number}"
            self.run(f"create temporary table {stage} as table {table} with no data")
            if columns := self._copy(stage, batches):
                statements.append(
                    f"insert into {table} ({columns}) overriding system value select {columns} from {stage}"
                )
        self._at_once(statements)
        self.run(f"drop table {', '.join(f'pg_temp.tree_assets_stage_{number}' for number in range(len(group)))}")

    def _copy(self, table: str, batches: Iterable[pa.Table]) -> str:
        """Insert in one statement, so that a row may refer to a later one. Returns the columns, quoted."""
        parts = (part for batch in batches for part in batch.to_batches(_ROWS_AT_ONCE))
        if (part := next(parts, None)) is None:
            return ""
        columns, cursor = self.quoted(*part.column_names), self.connection.connection.cursor()
        try:
            with cursor.copy(f"copy {table} ({columns}) from stdin") as copy:
                while part is not None:
                    for row in zip(*(column.to_pylist() for column in part.columns), strict=True):
                        copy.write_row(row)
                    part = next(parts, None)
        except self.connection.dialect.loaded_dbapi.Error as error:
            raise sa.exc.DBAPIError(None, None, error) from None
        return columns

    def _at_once(self, statements: Iterable[str]) -> None:
        if steps := [f"step_{number} as ({statement})" for number, statement in enumerate(statements)]:
            self.run(f"with {', '.join(steps)} select 1")

    def _about(self, query: str, names: Collection[str]) -> list[Any]:
        return self._rows(_OURS + query, names=list(map(self.quoted, names)))

    def _rows(self, query: str, **parameters: object) -> list[Any]:
        return list(self.connection.execute(sa.text(query), parameters))

    def _is_read_as_text(self, family: str, values: list[str]) -> bool:
        return OpenDatabase._is_read_as_text(self, family, values)

    def _with_statements(self, tables: dict[str, SqlTable]) -> tuple[dict[str, str], dict[str, SqlTable]]:
        """The statements that create the types, and the tables with their own."""
        metadata, types, dialect = sa.MetaData(), {}, postgresql.dialect(paramstyle="named")
        with warnings.catch_warnings(action="ignore", category=sa.exc.SAWarning):
            metadata.reflect(self.connection, only=list(tables))

        def texts(*statements: Any) -> list[str]:
            return [str(statement.compile(dialect=dialect)) for statement in statements]

        for name, table in ((name, metadata.tables[name]) for name in tables):
            with suppress(sa.exc.SQLAlchemyError):  # such as for a type that an extension adds
                for kind in (getattr(column.type, "item_type", column.type) for column in table.columns):
                    if isinstance(kind, postgresql.ENUM | postgresql.DOMAIN):
                        creation = (
                            postgresql.CreateEnumType if isinstance(kind, sa.Enum) else postgresql.CreateDomainType
                        )
                        (types[str(kind.name)],) = texts(creation(kind))
                create = texts(sa.schema.CreateTable(table, include_foreign_key_constraints=[]))
                sequences = re.findall(r"nextval\('([^']+)'::regclass\)", create[0])
                types |= {sequence: f"create sequence {sequence}" for sequence in sequences}
                indexes = sorted(texts(*map(sa.schema.CreateIndex, table.indexes)))
                keys = sorted(texts(*map(sa.schema.AddConstraint, table.foreign_key_constraints)))
                tables[name] = replace(tables[name], create=create + indexes, constrain=keys)
        return types, tables
