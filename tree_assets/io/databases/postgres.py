"""PostgreSQL. A partitioned or inherited table is treated as one table with its partitions or children."""

import re
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from graphlib import TopologicalSorter
from typing import Any, Self

import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql

from tree_assets.core.errors import TreeAssetsError
from tree_assets.io.databases.catalog import Catalog, SqlKey, SqlTable
from tree_assets.io.databases.ddl import Ddl
from tree_assets.io.databases.server import Server, parts_of
from tree_assets.io.sql import streamed

_DDL = Ddl(
    postgresql.dialect, {"uuid": sa.Uuid(), "json": sa.JSON()}, max_digits=1000, has_arrays=True, adds_keys_later=True
)
_NAME_BYTES = 63

_CURRENT_SCHEMA = "(select oid from pg_namespace where nspname = current_schema())"
_RELATIONS = f"select relname from pg_class where relkind = any(:kinds) and relnamespace = {_CURRENT_SCHEMA}"
_SCHEMA_OF_TABLE = (
    "select nspname from pg_class c join pg_namespace n on n.oid = relnamespace where c.oid = to_regclass(:name)"
)
_SERVER = """select pg_postmaster_start_time(), pg_is_in_recovery(), oid
    from pg_database where datname = current_database()"""
_CLUSTER = "select system_identifier from pg_control_system()"  # A standby shares this with its primary.
_PARTITIONS = """select c.relname from pg_inherits i join pg_class c on c.oid = i.inhrelid
    where pg_table_is_visible(i.inhrelid) and pg_table_is_visible(i.inhparent)"""
_VIEWS = """select relname, pg_get_viewdef(oid) from pg_class
    where relkind = 'v' and relnamespace = to_regnamespace(quote_ident(current_schema())) order by oid"""
_DOMAIN_CHECKS = """select c.relname, a.attname, pg_get_expr(k.conbin, 0) from pg_attribute a
    join pg_class c on c.oid = a.attrelid join pg_constraint k on k.contypid = a.atttypid
    where k.contype = 'c' and not a.attisdropped and pg_table_is_visible(c.oid) order by 1, 2, 3"""
# This pairs each view, plain or materialized, with each relation that it reads.
_READS = """select ev_class as reader, refobjid as read from pg_rewrite r join pg_depend d on d.objid = r.oid
    where classid = 'pg_rewrite'::regclass and refclassid = 'pg_class'::regclass and refobjid <> ev_class"""
_LOCKED = f"""with recursive used(id) as (select relation from pg_locks
    where pid = pg_backend_pid() and locktype = 'relation'
    union select read from ({_READS}) reads join used on reader = id) table used"""
# The rows of a foreign table or a logical replica come from another database.
_REMOTE_TABLES = """select oid, relname, relkind = 'f' from pg_class
    where relkind = 'f' or oid in (select srrelid from pg_subscription_rel)"""
# This counts the functions that read no table: those of PostgreSQL or an extension that run no query.
_PURE_FUNCTIONS = """select count(*) from pg_proc p where oid = any(cast(:ids as oid[]))
    and (pronamespace = 'pg_catalog'::regnamespace
        or oid in (select objid from pg_depend where classid = 'pg_proc'::regclass and deptype = 'e'))
    and (provolatile = 'i' or (provolatile, proparallel) = ('s', 's')
        or proname in ('random', 'clock_timestamp', 'gen_random_uuid'))"""
_VIEWS_OF_OTHER_SCHEMA = f"""select v.relname, t.oid::regclass::text from ({_READS}) reads
    join pg_class v on v.oid = reader join pg_class t on t.oid = read
    join pg_class twin on (twin.relname, twin.relnamespace) = (v.relname, t.relnamespace)
    where v.relnamespace = {_CURRENT_SCHEMA} and t.relnamespace <> v.relnamespace and v.relname = any(:names)"""
# Each query below follows this prefix, which defines `table_tree` as some tables and all their partitions.
_TABLE_TREE = """with recursive table_tree(id) as (select unnest(cast(:names as regclass[]))::oid
    union select inhrelid from pg_inherits join table_tree on inhparent = id) """
_KEYS_FROM_OUTSIDE = """select conrelid::regclass::text, confrelid::regclass::text,
        array(select attname::text from pg_attribute where attrelid = conrelid and attnum = any(conkey))
    from pg_constraint where confrelid in (table table_tree) and conrelid not in (table table_tree)"""
# PostgreSQL's own trigger functions, such as the one that fills a tsvector, change only the row that they are given.
_TRIGGERS = """select tgrelid::regclass::text, 'trigger', tgname, tgenabled from pg_trigger
    join pg_proc p on p.oid = tgfoid where tgrelid in (table table_tree) and tgenabled in ('O', 'A')
        and not tgisinternal and p.pronamespace <> 'pg_catalog'::regnamespace
    union all select ev_class::regclass::text, 'rule', rulename, ev_enabled from pg_rewrite
    where ev_class in (table table_tree) and ev_enabled in ('O', 'A')"""
_SEQUENCES = """select s.seqrelid::regclass::text, a.attrelid::regclass::text, a.attname from pg_attribute a
    left join pg_attrdef f on (f.adrelid, f.adnum) = (a.attrelid, a.attnum)
    join pg_depend d on (d.classid = 'pg_attrdef'::regclass and d.objid = f.oid)
        or (d.deptype = 'i' and (d.refobjid, d.refobjsubid) = (a.attrelid, a.attnum))
    join pg_sequence s on s.seqrelid in (d.refobjid, d.objid) and s.seqincrement > 0
    where a.attrelid in (table table_tree) and a.atttypid::regtype in ('smallint', 'integer', 'bigint', 'numeric')"""
_DEPENDENT_VIEWS = f""", above(id) as (table table_tree
    union select reader from ({_READS}) reads join above on read = id)
    select reader::regclass::text, read::regclass::text, relkind = 'm' and relispopulated
    from ({_READS}) reads join pg_class on oid = reader where reader in (table above)"""


class Postgres(Server):
    """The schema is put first on the search path, so that the source's statements create their objects in it."""

    ddl = _DDL
    takes_databases = casts_to_text = True
    _overriding = "overriding system value"

    def _begin(self, writing: bool) -> None:
        if not writing:
            self.run("set transaction isolation level repeatable read, read only")
        self._given_path = self.run("select current_schemas(false)::text[]")[0][0]
        self._is_schema_given = bool(self.schema)
        self._use_schema(self.schema or next(iter(self._given_path), "public"))
        self.schema = None
        if writing:
            self.reset_session()
            if not self.rows("select to_regnamespace(:name)", name=self._schema)[0][0]:
                self.run(f"create schema {self._schema}")

    def reset_session(self) -> None:
        # This makes a policy that hides rows an error. Otherwise the guard would not see the rows it deletes.
        self.run(f"set local row_security = off; set local search_path = {self._path}")
        self.run("set local timezone = 'UTC'; set local datestyle = 'ISO'")  # Fingerprints hash rows as text.

    def run_for_user(self, statement: str) -> None:
        with self.connection.begin_nested():  # A dry run goes on after an error.
            self.run(statement)

    def _use_schema(self, schema: str) -> None:
        self._schema, self._path = self.quoted(schema), self.quoted(schema, *self._given_path)
        self.run(f"set local search_path = {self._path}")

    def reflect(self) -> Catalog:
        self.run(f"set local search_path = {self._schema}")  # Only this schema's objects are then unqualified.
        tables = self.tables(set(self.table_names()) - {row[0] for row in self.run(_PARTITIONS)})
        for name, column, check in self.run(_DOMAIN_CHECKS):
            if name in tables:
                tables[name].checks.append(self.quoted(column).join(re.split(r"\bVALUE\b", check)))
        types, tables = self._with_statements(tables)
        views = {name: f"create view {self.quoted(name)} as {query}" for name, query in self.run(_VIEWS)}
        self.run(f"set local search_path = {self._path}")
        return Catalog(self.dialect, tables, types, views, is_copy=self.is_copy())

    def table_names(self) -> list[str]:
        return [name for (name,) in self.rows(_RELATIONS, kinds=["r", "p"])]

    def view_names(self) -> list[str]:
        return [name for (name,) in self.rows(_RELATIONS, kinds=["v", "m", "f"])]

    def resolve(self, name: str) -> str:
        if not self._is_schema_given and (home := self.rows(_SCHEMA_OF_TABLE, name=self.quoted(name))):
            self._use_schema(home[0][0])
        return name

    def reads(self, query: str | None, destination: Self, names: Collection[str]) -> bool:
        """Tables are compared by their object identifiers, which a standby shares with its primary."""
        is_same, remote = self._shares_rows_with(destination), self.run(_REMOTE_TABLES)
        may_link = query is not None and bool(self.run("select 1 from pg_extension where extname = 'dblink'"))
        if not (is_same or remote or may_link):
            return False
        if query is None:
            used = {oid for (oid,) in self._query_about("table table_tree", self.table_names())}
        else:
            with streamed(self.connection, query) as rows:
                rows.fetchone()  # A function in the query locks its tables only when it runs.
                used = {oid for (oid,) in self.run(_LOCKED)}
        if is_same and query is None and self._schema == destination._schema:
            return True
        if is_same and used & {oid for (oid,) in destination._query_about("table table_tree", names)}:
            return True
        published = destination._query_about("select count(*) from pg_publication, table_tree", names)[0][0]
        for oid, name, is_foreign in remote:
            if oid in used and (is_foreign or published):
                kind = "foreign table" if is_foreign else "logical replica"
                raise TreeAssetsError(f"It reads {name!r}, a {kind} whose rows may be the destination's.")
        if may_link:
            raise TreeAssetsError("Its database has the extension dblink, through which a query may read any table.")
        return False

    def refuse_unwritable(self, catalog: Catalog, names: Collection[str]) -> None:
        for name in (name for table, described in catalog.tables.items() for name in (table, *described.names)):
            if len(name.encode()) > _NAME_BYTES:  # PostgreSQL would truncate it in silence.
                raise TreeAssetsError(
                    f"The name {name!r} is longer than the {_NAME_BYTES} bytes that PostgreSQL keeps. "
                    "Nothing was written. Shorten it."
                )
        for (part,) in self._query_about(
            "select relname from pg_class where relkind = 'f' and oid in (table table_tree)", names
        ):
            raise TreeAssetsError(
                f"The destination's partition {part!r} is a foreign table, so its rows lie in another database. "
                "Nothing was written. Detach it."
            )
        for sequence, _, _ in self._query_about(_SEQUENCES, names):
            rights = "select has_sequence_privilege(:name, 'select') and has_sequence_privilege(:name, 'update')"
            if not self.rows(rights, name=sequence)[0][0]:
                raise TreeAssetsError(
                    f"The destination's role may not move the sequence {sequence} past the copy's keys. "
                    f"Nothing was written. Grant it SELECT and UPDATE on that sequence."
                )
        for view, table in self.rows(_VIEWS_OF_OTHER_SCHEMA, names=list(catalog.extras)):
            raise TreeAssetsError(
                f"The destination's view {view!r} reads {table}, in another schema, so it would show real rows beside "
                "the copy. Nothing was written. Drop that view."
            )

    def lock(self, names: Collection[str]) -> None:
        if names:
            self.run(f"lock table {self.quoted(*names)} in exclusive mode")

    def constrain(self, statement: str) -> bool:
        self.run(f"set local search_path = {self._schema}")
        is_added = self.attempt([statement])
        self.run(f"set local search_path = {self._path}")
        return is_added

    def create_view_or_trigger(self, name: str, statement: str, readable: Collection[str]) -> bool:
        """Create the view, and drop it again if its stored query tree refers to anything outside `readable`."""
        if not self.attempt([statement]):
            return False
        query = "select ev_action::text from pg_rewrite where ev_class = to_regclass(:name)"
        ((tree,),) = self.rows(query, name=self.quoted(name))
        relations = set(map(int, re.findall(r":relid (\d+)", tree))) - {0}
        functions = set(map(int, re.findall(r":(?:funcid|opfuncid|aggfnoid|winfnoid) (\d+)", tree))) - {0}
        query = f"select oid from pg_class where relname = any(:names) and relnamespace = {_CURRENT_SCHEMA}"
        allowed = {oid for (oid,) in self.rows(query, names=[name, *readable])}
        if relations <= allowed and self.rows(_PURE_FUNCTIONS, ids=list(functions))[0][0] == len(functions):
            return True
        self.run(f"drop view {self.quoted(name)}")
        return False

    def keys_from_outside(self, names: Collection[str]) -> list[tuple[str, SqlKey]]:
        keys = self._query_about(_KEYS_FROM_OUTSIDE, names)
        return [(child, SqlKey(columns, parent, [])) for child, parent, columns in keys]

    @contextmanager
    def emptied(self, names: Collection[str], derived: Collection[str] = ()) -> Iterator[list[str]]:
        triggers = self._query_about(_TRIGGERS, names)
        for table, kind, name, _ in triggers:
            self.run(f"alter table only {table} disable {kind} {self.quoted(name)}")
        if self.keys_from_outside(names):  # PostgreSQL refuses to truncate such a table, even if no row refers to it.
            self._run_as_one_statement(f"delete from {self.quoted(name)}" for name in names)
        else:
            self.run(f"truncate {self.quoted(*names)}")
        stale: list[str] = []
        yield stale
        self.run("set constraints all immediate")
        for table, kind, name, state in triggers:
            self.run(f"alter table only {table} enable {'always' * (state == 'A')} {kind} {self.quoted(name)}")
        if not self.is_dry_run:  # The planner's statistics hold old values. A rollback would not undo ANALYZE.
            self.run(f"analyze {self.quoted(*names)}")
        stale += [
            view for view in self._materialized_views(names) if not self.attempt([f"refresh materialized view {view}"])
        ]
        for sequence, table, column in self._query_about(_SEQUENCES, names):
            # No rollback undoes this, so it comes last, and a sequence only ever moves forward.
            ((highest, last),) = self.run(
                f"select max({self.quoted(column)}), (select last_value from {sequence}) from {table}"
            )
            if highest is not None and highest >= last:
                self.rows("select setval(:sequence, :value)", sequence=sequence, value=int(highest))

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
        self._run_as_one_statement(statements)
        self.run(f"drop table {', '.join(f'pg_temp.tree_assets_stage_{number}' for number in range(len(group)))}")

    def _copy(self, table: str, batches: Iterable[pa.Table]) -> str:
        """Insert in one statement, so that a row may refer to a later one. Returns the columns, quoted."""
        parts = parts_of(batches)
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

    def _run_as_one_statement(self, statements: Iterable[str]) -> None:
        if steps := [f"step_{number} as ({statement})" for number, statement in enumerate(statements)]:
            self.run(f"with {', '.join(steps)} select 1")

    def _query_about(self, query: str, names: Collection[str]) -> list[Any]:
        return self.rows(_TABLE_TREE + query, names=list(map(self.quoted, names)))

    def _materialized_views(self, names: Collection[str]) -> list[str]:
        """The materialized views that hold rows of these tables, each after those that it reads."""
        reads, order = self._query_about(_DEPENDENT_VIEWS, names), TopologicalSorter[str]()
        for view, relation, _ in reads:
            order.add(view, relation)
        stored = {view for view, _, is_stored in reads if is_stored}
        return [view for view in order.static_order() if view in stored]

    def _shares_rows_with(self, destination: Self) -> bool:
        (started, is_standby, database), (other_start, _, other_database) = (
            server.run(_SERVER)[0] for server in (self, destination)
        )
        return database == other_database and (
            started == other_start or (is_standby and self.run(_CLUSTER) == destination.run(_CLUSTER))
        )

    def _digest(self, relation: str) -> str:
        return str(self.run(f"select sum(hashtextextended(row(t.*)::text, 0)) from {relation} t")[0][0])

    def _hashes(self, relation: str) -> Iterator[int]:
        return (row[0] for row in self._streamed(f"select hashtextextended(row(t.*)::text, 0) from {relation} t"))

    def _with_statements(self, tables: dict[str, SqlTable]) -> tuple[dict[str, str], dict[str, SqlTable]]:
        """Give the statements that create the types, and the tables with the statements that create them."""
        metadata, types, text = sa.MetaData(), {}, self.ddl.text
        with warnings.catch_warnings(action="ignore", category=sa.exc.SAWarning):
            metadata.reflect(self.connection, only=list(tables))
        for name, table in ((name, metadata.tables[name]) for name in tables):
            with suppress(sa.exc.SQLAlchemyError):  # SQLAlchemy cannot write a type that an extension adds.
                for sql_type in (getattr(column.type, "item_type", column.type) for column in table.columns):
                    if isinstance(sql_type, postgresql.ENUM):
                        types[str(sql_type.name)] = text(postgresql.CreateEnumType(sql_type))
                    elif isinstance(sql_type, postgresql.DOMAIN):
                        types[str(sql_type.name)] = text(postgresql.CreateDomainType(sql_type))
                create = text(sa.schema.CreateTable(table, include_foreign_key_constraints=[]))
                sequences = re.findall(r"nextval\('([^']+)'::regclass\)", create)
                types |= {sequence: f"create sequence {sequence}" for sequence in sequences}
                indexes = sorted(text(sa.schema.CreateIndex(index)) for index in table.indexes)
                keys = sorted(text(sa.schema.AddConstraint(key)) for key in table.foreign_key_constraints)
                tables[name] = replace(tables[name], create=[create, *indexes], constrain=keys)
        return types, tables
