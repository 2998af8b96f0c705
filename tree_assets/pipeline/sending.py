"""A project's `to`, as the writer takes it. It is never cached: the store cannot know what a destination holds."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import pandas as pd

from tree_assets.config.database import DatabaseSource
from tree_assets.config.project import Project
from tree_assets.io.databases.catalog import Catalog
from tree_assets.io.databases.destination import Contents, Destination
from tree_assets.io.databases.location import Location, Origin, Target
from tree_assets.pipeline.cache import ROOT, Cache
from tree_assets.pipeline.results import read_metadata, read_result
from tree_assets.pipeline.steps import Asset, of_table
from tree_assets.pipeline.stored_copy import StoredCopy
from tree_assets.pipeline.task import read_batches
from tree_assets.pipeline.versions import COPY, Versions
from tree_assets.store import Entry, Store


def destination_of(project: Project, store: Store, target: Target) -> Destination:
    """The destination, guarded against every source in the config, also one that this run leaves out."""
    origins = [
        Origin(f"the source of {name}", source.location)
        if isinstance(source, DatabaseSource)
        else Origin(f"the query of {name}", Location(url_env=source.url_env), source.sql)
        for name, source in project.sources.items()
        if isinstance(source, DatabaseSource) or source.sql
    ]
    tables = {name: source for name, source in project.sources.items() if not isinstance(source, DatabaseSource)}
    origins += [Origin(f"the asset of {name}", None) for name, source in tables.items() if source.asset]
    return Destination(target, origins, partial(_stored_copies, store, target))


@contextmanager
def staged_copy(
    project: Project, store: Store, target: Target, synthetic: Entry, export: Entry
) -> Iterator[tuple[list[str], Callable[[], None]]]:
    """Fill the destination in a transaction. The block is given notes, and the function that commits it."""
    with destination_of(project, store, target).staged(_contents(target, synthetic, export)) as (notes, commit):
        if target.table:
            table = ".".join(filter(None, [target.location.schema, target.table]))
            summary = f"The database table {table!r} now holds the copy's {read_metadata([synthetic]).rows:,} rows."
        else:
            summary = f"The database in {target.location.url_env} now holds the copy."
        yield [summary, *notes], commit


def source_contents(cache: Cache, graph: list[Asset], target: Target) -> Contents:
    """Give the validated source, in the tables and columns that its copy will have, to rehearse the writing with."""
    from tree_assets.pipeline.ops.snapshot import copied
    from tree_assets.pipeline.ops.source import ValidatedTable

    if target.table:
        schema = read_result(entry := cache.result("validated")[0], ValidatedTable).schema
        return Contents.of_table(target.table, lambda: (rows[schema.names] for rows in read_batches(entry)), schema)

    def batches(name: str) -> Iterator[pd.DataFrame]:
        schema = read_result(cache.result(of_table(name, "validated"))[0], ValidatedTable).schema
        return (rows.drop(columns=schema.of_kind("drop")) for rows in read_batches(raw.part(name)))

    raw = cache.result(ROOT)[0]
    catalog = copied(read_result(raw, Catalog), graph[0].steps[0].options["database"])
    return Contents(catalog, {name: partial(batches, name) for name in catalog.tables})


def _contents(target: Target, synthetic: Entry, export: Entry | None) -> Contents:
    """The rows of `synthetic`, under the schema that `export` holds."""
    if target.table:
        from tree_assets.schema.table import Schema

        schema = read_result(export, Schema) if export else None
        return Contents.of_table(target.table, partial(read_batches, synthetic), schema)
    assert export
    return Contents(read_result(export, Catalog), StoredCopy(synthetic).tables)


def _stored_copies(store: Store, target: Target) -> Iterator[Contents]:
    """The copy of each version that is still stored, the latest first, and one exported before there were versions."""
    for version in reversed(list(Versions(store))):
        synthetic, export = (store.find(version.entries.get(step, "")) for step in ("synthetic", COPY))
        if synthetic and export and StoredCopy(synthetic).is_lone == bool(target.table):
            yield _contents(target, synthetic, None if target.table else export)
    if target.table and (synthetic := store.recall(COPY, "synthetic")) and StoredCopy(synthetic).is_lone:
        yield _contents(target, synthetic, None)
