"""What the copy replaces must never be where real rows are read from.

A source that cannot be examined, as when its database is down, is passed over unless it is the `required` one.
"""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress

from tree_assets.config.database import DatabaseDestination, DatabaseSource
from tree_assets.config.table import Destination, Source
from tree_assets.core.errors import TreeAssetsError
from tree_assets.tables.io.databases.location import Location

Sources = Mapping[str, Source | DatabaseSource]


def refuse_source_as_destination(to: Destination, sources: Sources, required: str | None = None) -> None:
    """Raise if replacing the table would destroy rows that one of these sources reads."""
    place = Location(url_env=to.url_env, schema=to.table.rpartition(".")[0] or None)
    if reader := _reader(place, [to.table], sources, required):
        raise TreeAssetsError(
            f"`to` names {to.table!r} in {to.url_env}, which {reader} reads, so the copy would replace the real rows. "
            "Nothing was written. Name another table or another database."
        )


def refuse_source_as_database(to: DatabaseDestination, tables: Sequence[str], sources: Sources, required: str) -> None:
    """Raise if refilling these tables would destroy rows that one of the sources reads."""
    names = [f"{to.schema_name}.{name}" if to.schema_name else name for name in tables]
    if reader := _reader(to.location, names, sources, required):
        raise TreeAssetsError(
            f"`to` names the database in {to.url_env}, which {reader} reads, so the copy would replace the real rows. "
            "Nothing was written. Name another database, or another `schema`."
        )


def _reader(place: Location, tables: Sequence[str], sources: Sources, required: str | None) -> str | None:
    from tree_assets.tables.io.databases.opening import is_same_database
    from tree_assets.tables.io.lineage import reads_table

    for name, source in sources.items():
        with nullcontext() if name == required else suppress(TreeAssetsError):
            if isinstance(source, DatabaseSource):
                if is_same_database(place, source.location):
                    return f"the source of {name}"
            elif (sql := source.sql) and (url_env := source.url_env):  # noqa: SIM102
                if any(reads_table(sql, url_env, table, str(place.url_env)) for table in tables):
                    return f"the query of {name}"
    return None
