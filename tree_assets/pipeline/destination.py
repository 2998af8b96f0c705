"""The database table that the copy replaces must never be one that real rows are read from."""

from collections.abc import Mapping
from contextlib import nullcontext, suppress

from tree_assets.config.table import Destination, Source
from tree_assets.core.errors import TreeAssetsError


def refuse_source_as_destination(to: Destination, sources: Mapping[str, Source], required: str | None = None) -> None:
    """Raise if replacing the table would destroy rows that one of these sources reads.

    A source that cannot be examined, as when its database is down, is passed over unless it is the `required` one.
    """
    from tree_assets.tables.io.lineage import reads_table

    for name, source in sources.items():
        is_read = False
        with nullcontext() if name == required else suppress(TreeAssetsError):
            is_read = bool(
                source.sql and source.url_env and reads_table(source.sql, source.url_env, to.table, to.url_env)
            )
        if is_read:
            raise TreeAssetsError(
                f"`to` names {to.table!r} in {to.url_env}, which the query of {name} reads, so the copy would replace "
                "the real rows. Nothing was written. Name another table or another database."
            )
