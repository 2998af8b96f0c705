"""PostgreSQL. A partitioned or inherited table is treated as one table with its partitions or children."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from graphlib import TopologicalSorter
from itertools import chain
from typing import Any, Self

import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql

from tree_assets.core.errors import TreeAssetsError
from tree_assets.io.databases.catalog import FINGERPRINTS, Catalog, Family, SqlColumn, SqlKey, SqlTable
from tree_assets.io.databases.ddl import Ddl
from tree_assets.io.databases.postgres_catalog import functions_of, with_base_types, with_statements
from tree_assets.io.databases.server import Server, parts_of
from tree_assets.io.sql import streamed, typed_batches

_DDL = Ddl(
    postgresql.dialect, {"uuid": sa.Uuid(), "json": sa.JSON()}, max_digits=1000, has_arrays=True, adds_keys_later=True
)
_NAME_BYTES = 63

# The next three queries list relations of the open schemas, and give the first schema as NULL.
_RELATIONS = """select nullif(nspname, current_schema()), relname{} from pg_class c
    join pg_namespace n on n.oid = relnamespace where nspname = any(:schemas) and {} order by c.oid"""
_OF_KINDS = _RELATIONS.format("", "relkind = any(:kinds)")
_VIEWS = _RELATIONS.format(", pg_get_viewdef(c.oid)", "relkind = 'v'")
_PARTITIONS = _RELATIONS.format(
    "",
    """c.oid in (select inhrelid from pg_inherits join pg_class p on p.oid = inhparent
        join pg_namespace home on home.oid = p.relnamespace where home.nspname = any(:schemas))""",
)
_ALL_PARTITIONS = """select concat_ws('.', nullif(nspname, current_schema()), relname) from pg_class
    join pg_namespace n on n.oid = relnamespace where relispartition"""
# An extension's own tables are not the application's, and a schema with fingerprints is a destination.
_SKIPPED_SCHEMAS = f"""select nspname from pg_class c join pg_namespace n on n.oid = relnamespace
    where relkind in ('r', 'p') and not relispartition and nspname <> all(:schemas)
        and nspname !~ '^(pg_|information_schema$)'
        and c.oid not in (select objid from pg_depend where classid = 'pg_class'::regclass and deptype = 'e')
    group by 1 having not bool_or(relname = '{FINGERPRINTS}') order by 1"""
_SCHEMA_OF_TABLE = (
    "select nspname from pg_class c join pg_namespace n on n.oid = relnamespace where c.oid = to_regclass(:name)"
)
_SERVER = """select pg_postmaster_start_time(), pg_is_in_recovery(), oid
    from pg_database where datname = current_database()"""
_CLUSTER = "select system_identifier from pg_control_system()"  # A standby shares this with its primary.
# This pairs each view, plain or materialized, with each relation that it reads.
_READS = """select ev_class as reader, refobjid as read from pg_rewrite r join pg_depend d on d.objid = r.oid
    where classid = 'pg_rewrite'::regclass and refclassid = 'pg_class'::regclass and refobjid <> ev_class"""
_LOCKED = f"""with recursive used(id) as (select relation from pg_locks
    where pid = pg_backend_pid() and locktype = 'relation'
    union select read from ({_READS}) reads join used on reader = id) table used"""
# The rows of a foreign table or a logical replica come from another database.
_REMOTE_TABLES = """select oid, relname, relkind = 'f' from pg_class
    where relkind = 'f' or oid in (select srrelid from pg_subscription_rel)"""
# This counts the functions that read no table outside the copy: those of PostgreSQL or an extension that run no query,
# and those that this transaction has copied.
_PURE_FUNCTIONS = """select count(*) from pg_proc p where oid = any(cast(:ids as oid[]))
    and ((pronamespace = any(cast(:schemas as regnamespace[])) and age(xmin) <= 0)
    or (pronamespace = 'pg_catalog'::regnamespace
        or oid in (select objid from pg_depend where classid = 'pg_proc'::regclass and deptype = 'e'))
    and (provolatile = 'i' or (provolatile, proparallel) = ('s', 's')
        or proname in ('random', 'clock_timestamp', 'gen_random_uuid')))"""
_VIEWS_OF_OTHER_SCHEMA = f"""select v.relname, t.oid::regclass::text from ({_READS}) reads
    join pg_class v on v.oid = reader join pg_class t on t.oid = read
    join pg_class twin on (twin.relname, twin.relnamespace) = (v.relname, t.relnamespace)
    where v.oid in (select to_regclass(unnest(cast(:names as text[]))))
        and v.relnamespace::regnamespace = any(cast(:schemas as regnamespace[]))
        and t.relnamespace::regnamespace <> all(cast(:schemas as regnamespace[]))"""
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
    """The first schema is put first on the search path, so that the source's statements create their objects in it."""

    ddl = _DDL
    takes_databases = casts_to_text = True
    special_values: Mapping[Family, Collection[str]] = {
        **dict.fromkeys(("float", "decimal"), ("NaN", "Infinity", "-Infinity")),
        **dict.fromkeys(("date", "timestamp", "timestamptz"), ("infinity", "-infinity")),
    }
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
            for schema in map(self.quoted, self._schemas):
                if not self.rows("select to_regnamespace(:name)", name=schema)[0][0]:
                    self.run(f"create schema {schema}")

    def reset_session(self) -> None:
        # This makes a policy that hides rows an error. Otherwise the guard would not see the rows it deletes.
        self.run(f"set local row_security = off; set local search_path = {self._path}")
        self.run("set local timezone = 'UTC'; set local datestyle = 'ISO'")  # Fingerprints hash rows as text.

    def run_for_user(self, statement: str) -> None:
        with self.connection.begin_nested():  # A dry run goes on after an error.
            self.run(statement)

    def _use_schema(self, schema: str) -> None:
        self._schemas, self._path = [schema, *self.other_schemas], self.quoted(schema, *self._given_path)
        self.run(f"set local search_path = {self._path}")

    @contextmanager
    def _first_schema_only(self) -> Iterator[None]:
        """In the block, the server writes and accepts a name without its schema only for the first schema's objects."""
        self.run(f"set local search_path = {self.quoted(self._schemas[0])}")
        yield
        self.run(f"set local search_path = {self._path}")

    def query(self, statement: str, what: str) -> Iterator[pa.Table]:
        from tree_assets.io.databases.postgres_copy import copied_out

        with self._cursor() as cursor:
            yield from typed_batches(*copied_out(cursor, statement), what, self._scratch)

    def reflect(self) -> Catalog:
        for schema in self._schemas if self._is_schema_given else ():
            if not self.rows("select to_regnamespace(:name)", name=self.quoted(schema))[0][0]:
                raise TreeAssetsError(f"The database has no schema {schema!r}. Check `schema`.")
        tables = self.tables(set(self.table_names()) - set(self._names(_PARTITIONS)))
        with self._first_schema_only():
            types, tables = with_statements(self, tables)
            views = {self.named(*place): query for *place, query in self.rows(_VIEWS, schemas=self._schemas)}
            functions = functions_of(self, self._schemas)
        return Catalog(
            self.dialect,
            tables,
            types,
            {name: f"create view {self.qualified(name)} as {query}" for name, query in views.items()},
            is_copy=self.is_copy(),
            schemas=self._schemas,
            skipped_schemas=[name for (name,) in self.rows(_SKIPPED_SCHEMAS, schemas=self._schemas)],
            functions=functions,
        )

    def tables(self, names: Collection[str]) -> dict[str, SqlTable]:
        """A foreign key to a partitioned table is listed again for each partition. Those repetitions are dropped."""
        with self._first_schema_only():
            tables = with_base_types(self, super().tables(names))
        partitions = {name for (name,) in self.run(_ALL_PARTITIONS)}

        def without_repetitions(keys: list[SqlKey]) -> list[SqlKey]:
            whole = [key.columns for key in keys if key.table not in partitions]
            return [key for key in keys if key.table not in partitions or key.columns not in whole]

        return {
            name: replace(table, foreign_keys=without_repetitions(table.foreign_keys)) for name, table in tables.items()
        }

    def table_names(self) -> list[str]:
        return self._names(_OF_KINDS, kinds=["r", "p"])

    def view_names(self) -> list[str]:
        return self._names(_OF_KINDS, kinds=["v", "m", "f"])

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
        if is_same and query is None and set(self._schemas) & set(destination._schemas):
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
        for name in self._identifiers(catalog):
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
        views, schemas = list(map(self.qualified, catalog.extras)), list(map(self.quoted, self._schemas))
        for view, table in self.rows(_VIEWS_OF_OTHER_SCHEMA, names=views, schemas=schemas):
            raise TreeAssetsError(
                f"The destination's view {view!r} reads {table}, in another schema, so it would show real rows beside "
                "the copy. Nothing was written. Drop that view."
            )

    def lock(self, names: Collection[str]) -> None:
        if names:
            self.run(f"lock table {self._listed(names)} in exclusive mode")

    def constrain(self, statement: str) -> bool:
        with self._first_schema_only():
            return self.attempt([statement])

    def create_function(self, statement: str) -> bool:
        with self._first_schema_only():  # Its body may name a table that is created later.
            return self.attempt(["set local check_function_bodies = off", statement])

    def create_view_or_trigger(self, name: str, statement: str, readable: Collection[str]) -> bool:
        """Create the view, and drop it again if its stored query tree refers to anything outside `readable`."""
        if not self.attempt([statement]):
            return False
        query = "select ev_action::text from pg_rewrite where ev_class = to_regclass(:name)"
        ((tree,),) = self.rows(query, name=self.qualified(name))
        relations = set(map(int, re.findall(r":relid (\d+)", tree))) - {0}
        functions = set(map(int, re.findall(r":(?:funcid|opfuncid|aggfnoid|winfnoid) (\d+)", tree))) - {0}
        allowed = {oid for (oid,) in self._query_about("table table_tree", [name, *readable])}
        ((pure,),) = self.rows(_PURE_FUNCTIONS, ids=list(functions), schemas=list(map(self.quoted, self._schemas)))
        if relations <= allowed and pure == len(functions):
            return True
        self.run(f"drop view {self.qualified(name)}")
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
            self._run_as_one_statement(f"delete from {self.qualified(name)}" for name in names)
        else:
            self.run(f"truncate {self._listed(names)}")
        stale: list[str] = []
        yield stale
        self.run("set constraints all immediate")
        for table, kind, name, state in triggers:
            self.run(f"alter table only {table} enable {'always' * (state == 'A')} {kind} {self.quoted(name)}")
        if not self.is_dry_run:  # The planner's statistics hold old values. A rollback would not undo ANALYZE.
            self.run(f"analyze {self._listed(names)}")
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
            self._copy(self.qualified(name), batches)
            return
        # Keys are checked when a statement ends, so one statement fills a cycle with every constraint on.
        statements = []
        for number, (name, (_, batches)) in enumerate(group.items()):
            table, stage = self.qualified(name), f"pg_temp.tree_assets_stage_{number}"
            self.run(f"create temporary table {stage} as table {table} with no data")
            if columns := self._copy(stage, batches):
                statements.append(
                    f"insert into {table} ({columns}) overriding system value select {columns} from {stage}"
                )
        self._run_as_one_statement(statements)
        self.run(f"drop table {', '.join(f'pg_temp.tree_assets_stage_{number}' for number in range(len(group)))}")

    def _copy(self, table: str, batches: Iterable[pa.Table]) -> str:
        """Insert in one statement, so that a row may refer to a later one. Returns the columns, quoted."""
        from tree_assets.io.databases.postgres_copy import FORMAT, as_csv

        parts = parts_of(batches)
        if (first := next(parts, None)) is None:
            return ""
        columns = self.quoted(*first.column_names)
        with self._cursor() as cursor, cursor.copy(f"copy {table} ({columns}) from stdin {FORMAT}") as copy:
            for part in chain([first], parts):
                copy.write(memoryview(as_csv(part, cursor)))
        return columns

    @contextmanager
    def _cursor(self) -> Iterator[Any]:
        """A cursor of the driver's own, whose errors are raised as SQLAlchemy's."""
        try:
            yield self.connection.connection.cursor()
        except self.connection.dialect.loaded_dbapi.Error as error:
            raise sa.exc.DBAPIError(None, None, error) from None

    def _run_as_one_statement(self, statements: Iterable[str]) -> None:
        if steps := [f"step_{number} as ({statement})" for number, statement in enumerate(statements)]:
            self.run(f"with {', '.join(steps)} select 1")

    def _query_about(self, query: str, names: Collection[str]) -> list[Any]:
        return self.rows(_TABLE_TREE + query, names=list(map(self.qualified, names)))

    def _names(self, query: str, **parameters: object) -> list[str]:
        return [self.named(*place) for place in self.rows(query, schemas=self._schemas, **parameters)]

    def _listed(self, names: Iterable[str]) -> str:
        return ", ".join(map(self.qualified, names))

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

    def _selected(self, column: SqlColumn) -> str:
        """The driver would give money as text."""
        is_decimal = column.family == "decimal"
        return f"cast({self.quoted(column.name)} as numeric)" if is_decimal else super()._selected(column)

    def _digest(self, relation: str) -> str:
        return str(self.run(f"select sum(hashtextextended(row(t.*)::text, 0)) from {relation} t")[0][0])

    def _hashes(self, relation: str) -> Iterator[int]:
        return (row[0] for row in self._streamed(f"select hashtextextended(row(t.*)::text, 0) from {relation} t"))
