"""The graph of a table or of a database in a project. That of a database follows from its schema."""

from contextlib import suppress
from dataclasses import replace

from tree_assets.config.database import DatabaseConfig, declared_options, with_keys
from tree_assets.config.project import Project
from tree_assets.core.errors import TreeAssetsError
from tree_assets.io.databases.catalog import Catalog
from tree_assets.pipeline.cache import ROOT
from tree_assets.pipeline.graph import database_graph, table_graph
from tree_assets.pipeline.results import read_result
from tree_assets.pipeline.steps import Asset
from tree_assets.relational.source.description import describe
from tree_assets.relational.source.options import DatabaseOptions
from tree_assets.store import Store


def job_graph(project: Project, name: str) -> list[Asset]:
    if name not in project.databases:
        return table_graph(name, project.table(name))
    try:
        config = project.database(name)
        catalog, is_reachable = _catalog(project, name)
        is_private = bool(config.synthesize and config.synthesize.epsilon)
        if is_private and not is_reachable:  # A stored catalog has what the rows showed of its columns.
            catalog = replace(catalog, tables={name: replace(t, columns=[]) for name, t in catalog.tables.items()})
        described = declared_options(config, catalog)
        # Keys that are found from the values would tell of them.
        if is_reachable and not (config.source.location.folder or is_private):
            described = _with_found_keys(described, config, catalog)
        return database_graph(name, config, catalog, described)
    except TreeAssetsError as error:
        raise TreeAssetsError(f"databases.{name}: {error}") from None


def _catalog(project: Project, name: str) -> tuple[Catalog, bool]:
    """What the source declares or else what it declared at the last run, and whether it can be reached."""
    from tree_assets.io.databases.snapshot import reflect

    try:
        return reflect(project.databases[name].source.location), True
    except TreeAssetsError:
        if entry := Store(project.store, name).recall(ROOT, ROOT):
            with suppress(ValueError):  # It may be that of a lone table with the same name.
                return read_result(entry, Catalog), False
        raise


def _with_found_keys(described: DatabaseOptions, config: DatabaseConfig, catalog: Catalog) -> DatabaseOptions:
    """Add the keys that the names hint at and the values confirm. It reads only the columns that may be such keys."""
    from tree_assets.io.databases.snapshot import read_columns
    from tree_assets.relational.source.suggest import columns_to_examine, possible_parents, suggest_foreign_keys

    describe(described, catalog.tables)  # A mistake in the config is reported before any row is read.
    columns = columns_to_examine({name: table.names for name, table in catalog.tables.items()}, described.kept)
    parents = possible_parents(columns, described.kept)
    frames = read_columns(config.source.location, catalog, columns, parents) if columns else {}
    return with_keys(described, suggest_foreign_keys(frames, described.kept))
