"""The config that `init` writes for a database: the decisions that need a person, and what is not the default."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from tree_assets.cli.yaml_text import as_yaml, bare_if_single
from tree_assets.config.database import DatabaseConfig, declared_options, with_keys
from tree_assets.core.errors import counted
from tree_assets.frames.dtypes import is_text, unboxed
from tree_assets.io.databases.catalog import Catalog
from tree_assets.io.databases.snapshot import snapshot
from tree_assets.relational.source.description import Database, describe
from tree_assets.relational.source.frameworks import Treatment, framework_tables
from tree_assets.relational.source.join_index import JoinIndex
from tree_assets.relational.source.keys import Frames
from tree_assets.relational.source.options import DatabaseOptions, ForeignKeyOptions
from tree_assets.relational.source.public import (
    content_tables,
    is_needless,
    repeating_columns,
    secret_columns,
    suggest_public,
    unpublishable_columns,
)
from tree_assets.relational.source.schemas import table_schema
from tree_assets.relational.source.subjects import counted_by_subject
from tree_assets.relational.source.suggest import (
    columns_to_examine,
    possible_parents,
    suggest_foreign_keys,
    suggest_primary_keys,
)
from tree_assets.schema.codes import invented_codes
from tree_assets.schema.table import Schema

_WIDTH = 112  # of a comment, without its indent
_DATABASE = """
    # The copy is written to files under `output`. To fill a database with it too, uncomment the next line.
    # synthesize: {{to: {{url_env: STAGING_URL}}}}
    # Under `to`, `after: fixtures.sql` then adds rows of your own, such as a login.

    # Whom is privacy about?
    subject: {subject}

    # A table that is not listed is private: its rows are learned, and none is copied. `TABLE: false` leaves one out.
    tables:
{tables}
"""
_PUBLIC = (
    "Which tables may be copied as they are? These look public: many subjects share their rows, and no column seems "
    "personal. A catalogue that stays private gets invented names."
)
_CONTENT = (
    "These look like the application's own pages, templates or settings, which it may not work without. Their text "
    "would be copied as it is, so make one public only if none of its rows is private."
)
_MAY_BE_PUBLIC = (
    "These seem not to be about people either. They add to the tables above, or hold rows that the application "
    "came with, or are too small to learn from. An application may need their real rows."
)
_CODES = (
    "Are these the application's codes? Too few subjects have them for a copy to take them unasked, so it would get "
    "invented ones, which the application may not accept. Uncomment those that are no one's personal values."
)
_TINY = (
    "These are too small to learn from, so their values are invented. They may be about people. If one is not, and "
    "the application needs its rows, make it public. If it refers to a private table, add them with `after` instead:"
)
_KEYS = (
    "Are these keys right? The source does not declare them, but their names and values agree. To reject one, delete "
    "it and give its column `kind: id`."
)
_CATEGORIES = (
    "Is any of these columns personal? Their common values are copied, and all other text is invented. If one is "
    "personal, list it under its table, as in `columns: {city: {kind: text}}`, or with `kind: name` for names. "
    "`kind: drop` leaves a column out."
)


def describe_database(source: dict[str, Any]) -> str:
    """Read a database, and write the lines of its config that follow `source`."""
    config = DatabaseConfig.parse({"source": source})
    with snapshot(config.source.location) as (catalog, read):
        leaves = _leaves(config, catalog)
        frames = {name: read(name, {}, (), may_sample=name in leaves)[0] for name in catalog.tables}
    survey = _Survey(source, catalog, frames)
    lines = "\n".join(f"      {line}".rstrip() for line in survey.table_lines())
    return _DATABASE.format(subject=as_yaml(survey.joins.subject), tables=lines)


def _leaves(config: DatabaseConfig, catalog: Catalog) -> set[str]:
    """The tables that no key is declared or hinted to refer to. They are mostly the largest, and a sample will do."""
    if config.source.location.folder:  # Nothing is known of its files before they are read.
        return set()
    tables = declared_options(config, catalog).kept
    examined = columns_to_examine({name: table.names for name, table in catalog.tables.items()}, tables)
    declared = {key.table for table in catalog.tables.values() for key in table.foreign_keys}
    return set(tables) - declared - possible_parents(examined, tables)


@dataclass(frozen=True)
class _Survey:
    """What the schema and the rows suggest."""

    source: dict[str, Any]
    catalog: Catalog
    frames: Frames

    def table_lines(self) -> Iterator[str]:
        """The lines under `tables`, with the decisions first. Each table stands in the first section that has it."""
        detached = JoinIndex(self._database(self._detachable), self.joins.frames, subjects=self.joins.all_subjects)
        schemas = {
            name: replace(schema, columns=[c for c in schema.kept if c.name not in self._detachable.get(name, ())])
            for name, schema in self._schemas.items()
        }
        public = suggest_public(detached, schemas, self._content)
        sections = {
            _PUBLIC: public.shared.difference(self._treatments),
            _CONTENT: public.content.difference(self._treatments),
            _MAY_BE_PUBLIC: public.others.difference(self._treatments),
            _CODES: set(self._codes),
            _KEYS: {*self._primary_keys, *self._foreign_keys},
            "The frameworks' own tables.": set(self._treatments),
        }
        waiting = sorted(self.catalog.tables)
        for heading, names in sections.items():
            if listed := [name for name in waiting if name in names]:
                yield from ("", *_comment(heading))
                yield from (line for name in listed for line in self._lines_of(name, heading))
                waiting = [name for name in waiting if name not in names]
        if tiny := [name for name in waiting if name in self._schemas and self.joins.is_tiny(name)]:
            yield from ("", *_comment(f"{_TINY} {', '.join(map(as_yaml, tiny))}."))
        yield from _columns_comment(_CATEGORIES, self._copied_columns(public.shared))
        secrets = {name: secret_columns(self.frames[name]) for name in self._schemas}
        yield from _columns_comment("These hold secrets, which are never real in a copy.", secrets)

    @cached_property
    def joins(self) -> JoinIndex:
        database = self._database({})
        frames = {name: frame.head(0) if database.tables[name].empty else frame for name, frame in self.frames.items()}
        return JoinIndex(database, frames)

    @cached_property
    def _treatments(self) -> dict[str, Treatment]:
        found = framework_tables(self.catalog.tables, self.frames)
        return found if len(found) < len(self.frames) else {}  # A copy needs a private table.

    @cached_property
    def _primary_keys(self) -> dict[str, list[str]]:
        """Those that are suggested. A source that declares foreign keys is trusted to have no other primary keys."""
        if any(table.foreign_keys for table in self.catalog.tables.values()):
            return {}
        return {
            name: key
            for name, key in suggest_primary_keys(self.frames).items()
            if key and not self.catalog.tables[name].primary_key and name not in self._treatments
        }

    @cached_property
    def _foreign_keys(self) -> dict[str, list[ForeignKeyOptions]]:
        return suggest_foreign_keys(self.frames, self._options({}).kept)

    @cached_property
    def _content(self) -> set[str]:
        return content_tables(self.joins, self._schemas)

    @cached_property
    def _detachable(self) -> dict[str, list[str]]:
        """The columns that keep a table from being public, and that it can lose."""
        joins, found = self.joins, {}
        for name in (name for name in self._schemas if name != joins.subject):
            table, is_content = self.catalog.tables[name], name in self._content
            unique = set(table.primary_key).union(*table.unique, *joins.database.unique_sets(name))
            optional = {column.name for column in table.columns if column.nullable}
            optional &= {key.columns[0] for key in table.foreign_keys if len(key.columns) == 1}
            keys = (
                key for key in joins.database.keys_from(name) if len(key.columns) == 1 and key.columns[0] in optional
            )
            columns = [key.columns[0] for key in keys if is_needless(joins, key, is_content)]
            columns += repeating_columns(self._schemas[name], [c for c in columns if joins.frames[name][c].count()])
            columns += unpublishable_columns(self._schemas[name], joins.frames[name]) if is_content else []
            found[name] = [column for column in dict.fromkeys(columns) if column not in unique]
        return {name: columns for name, columns in found.items() if columns}

    @cached_property
    def _codes(self) -> dict[str, dict[str, Any]]:
        """The codes that each tiny table would lose, in the columns whose values the source does not list."""
        joins, found = self.joins, {}
        for name in (name for name in self._schemas if joins.is_tiny(name) and name not in self._treatments):
            table = self.catalog.tables[name]
            taken = {column.name for column in table.columns if column.values}.union(
                joins.database.key_columns(name),
                *(columns for columns in table.unique if len(columns) == 1),
                re.findall(r"\w+", " ".join(check for check in table.checks if "'" in check)),
            )
            columns = (column for column in self._schemas[name].kept if column.name not in taken)
            found[name] = invented_codes(joins.frames[name], columns, joins.subjects(name), joins.min_count)
        return {name: codes for name, codes in found.items() if codes}

    @cached_property
    def _schemas(self) -> dict[str, Schema]:
        """Those of the private tables that have rows."""
        database, frames = self.joins.database, self.joins.frames
        return {name: table_schema(database, name, frames[name]) for name in database.private if len(frames[name])}

    def _options(self, dropped: Mapping[str, list[str]]) -> DatabaseOptions:
        """The options without the suggested foreign keys, and without some columns."""
        tables: dict[str, Any] = {name: {"primary_key": key} for name, key in self._primary_keys.items()}
        tables |= {name: treatment.options for name, treatment in self._treatments.items()}
        tables |= {name: tables.get(name, {}) | _dropping(columns) for name, columns in dropped.items()}
        return declared_options(DatabaseConfig.parse({"source": self.source, "tables": tables}), self.catalog)

    def _database(self, dropped: Mapping[str, list[str]]) -> Database:
        return describe(with_keys(self._options(dropped), self._foreign_keys), self.catalog.tables)

    def _lines_of(self, name: str, heading: str) -> Iterator[str]:
        keys, dropping = list(self._key_lines(name)), _dropping(self._detachable.get(name, []))
        if (treatment := self._treatments.get(name)) and not keys:
            yield f"{as_yaml(name)}: {as_yaml(treatment.options)}  # {treatment.reason}"
            return
        size = counted(len(self.frames[name]), "row")
        if heading in (_CONTENT, _MAY_BE_PUBLIC) and not keys:
            yield f"# {as_yaml(name)}: {as_yaml({'public': True} | dropping)}  # {size}"
            return
        yield f"{as_yaml(name)}:"
        if heading == _CODES:
            yield f"  # columns: {as_yaml({column: {'values': codes} for column, codes in self._codes[name].items()})}"
        elif heading != _KEYS:
            yield f"  # public: true  # {size}"
            if dropping:
                yield f"  # columns: {as_yaml(dropping['columns'])}  # uncomment this too, to leave out what is private"
        if treatment:
            yield f"  columns: {as_yaml(treatment.columns)}  # {treatment.reason}"
        yield from keys

    def _key_lines(self, name: str) -> Iterator[str]:
        if name in self._primary_keys:
            yield f"  primary_key: {as_yaml(bare_if_single(self._primary_keys[name]))}"
        if name in self._foreign_keys:
            yield "  foreign_keys:"
        for key in self._foreign_keys.get(name, ()):
            written = {part: value for part, value in key.model_dump().items() if value}
            written |= {part: bare_if_single(value) for part, value in written.items() if isinstance(value, list)}
            yield f"    - {as_yaml(written)}"

    def _copied_columns(self, public: set[str]) -> dict[str, list[str]]:
        """The columns of text whose common values are copied, in the private tables that do not look public."""
        joins, found = self.joins, {}
        for name in (name for name in self._schemas if name not in public and not joins.is_tiny(name)):
            frame, schema = self.frames[name], counted_by_subject(joins, name, self._schemas[name], [])
            columns = [column for column in schema.of_kind("category", "label") if is_text(unboxed(frame[column]))]
            found[name] = [column for column in columns if unboxed(frame[column]).str.len().gt(0).any()]
        return found


def _dropping(columns: list[str]) -> dict[str, Any]:
    return {"columns": {column: {"kind": "drop"} for column in columns}} if columns else {}


def _comment(text: str, indent: str = "") -> Iterable[str]:
    return textwrap.wrap(text, _WIDTH, initial_indent=f"# {indent}", subsequent_indent=f"# {indent * 2}")


def _columns_comment(heading: str, columns: Mapping[str, list[str]]) -> Iterator[str]:
    if any(columns.values()):
        yield from ("", *_comment(heading))
    for name in sorted(name for name in columns if columns[name]):
        yield from _comment(f"{as_yaml(name)}: {', '.join(map(as_yaml, columns[name]))}", "  ")
