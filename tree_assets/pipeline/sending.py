"""Writing a stored copy to the database that `to` names. It is never cached: the store cannot know what that holds."""

from tree_assets.config.database import DatabaseDestination
from tree_assets.config.project import Project
from tree_assets.config.table import Destination
from tree_assets.pipeline.destination import refuse_source_as_database, refuse_source_as_destination
from tree_assets.pipeline.results import read_metadata, read_result
from tree_assets.pipeline.stored_copy import StoredCopy
from tree_assets.pipeline.task import read_batches
from tree_assets.store import Entry


def send_copy(
    project: Project, name: str, to: Destination | DatabaseDestination, synthetic: Entry, export: Entry
) -> list[str]:
    """Write the rows of `synthetic` under the schema that `export` holds, and return notes on it."""
    if isinstance(to, Destination):
        from tree_assets.tables.io.sql_table import replace_table
        from tree_assets.tables.schema import Schema

        refuse_source_as_destination(to, project.sources, required=name)
        notes = replace_table(read_batches(synthetic), to.url_env, to.table, read_result(export, Schema))
        rows = read_metadata([synthetic]).rows
        return [f"The database table {to.table!r} now holds the copy's {rows:,} rows.", *notes]

    from tree_assets.tables.io.databases.catalog import Catalog
    from tree_assets.tables.io.databases.filling import replace_rows

    catalog = read_result(export, Catalog)
    refuse_source_as_database(to, list(catalog.tables), project.sources, name)
    notes = replace_rows(to.location, catalog, StoredCopy(synthetic).tables, to.replace)
    return [f"The database in {to.url_env} now holds the copy.", *notes]
