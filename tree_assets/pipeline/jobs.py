"""The graph of a table or of a database in a project. That of a database follows from its schema."""

from contextlib import suppress

from tree_assets.config.project import Project
from tree_assets.core.errors import TreeAssetsError
from tree_assets.io.databases.catalog import Catalog
from tree_assets.pipeline.cache import ROOT
from tree_assets.pipeline.graph import database_graph, table_graph
from tree_assets.pipeline.results import read_result
from tree_assets.pipeline.steps import Asset
from tree_assets.store import Store


def job_graph(project: Project, name: str) -> list[Asset]:
    if name not in project.databases:
        return table_graph(name, project.table(name))
    try:
        return database_graph(name, project.database(name), _catalog(project, name))
    except TreeAssetsError as error:
        raise TreeAssetsError(f"databases.{name}: {error}") from None


def _catalog(project: Project, name: str) -> Catalog:
    """What the source declares or, while it cannot be reached, what it declared at the last run."""
    from tree_assets.io.databases.snapshot import reflect

    try:
        return reflect(project.databases[name].source.location)
    except TreeAssetsError:
        if entry := Store(project.store, name).recall(ROOT, ROOT):
            with suppress(ValueError):  # It may be that of a lone table with the same name.
                return read_result(entry, Catalog)
        raise
