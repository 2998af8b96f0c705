"""Writing rows to a destination as a run does, without a fit."""

from dataclasses import replace

import pandas as pd

from tree_assets.config.table import Destination as TableDestination
from tree_assets.io.databases.destination import Contents, Destination
from tree_assets.io.databases.location import Location, Origin, Target
from tree_assets.io.databases.snapshot import snapshot


def contents(location, **changes):
    """A catalog and its tables' batches, some of them changed by a function."""
    with snapshot(location) as (catalog, read):
        found = {name: read(name, {}, ()) for name in catalog.tables}
    frames = {name: changes.get(name, pd.DataFrame)(frame) for name, (frame, _) in found.items()}
    batches = {name: lambda frame=frame: iter([frame[:1], frame[1:]]) for name, frame in frames.items()}
    return replace(catalog, tables={name: table for name, (_, table) in found.items()}), batches


def table_target(table, url_env="DB_URL", replace=False):
    return TableDestination(url_env=url_env, table=table, replace=replace).target


def lone(target, batches):
    return Contents.of_table(target.table, batches if callable(batches) else lambda: iter(batches))


def write(destination, copy):
    with destination.staged(copy) as (notes, commit):
        commit()
    return notes


def replace_table(batches, url_env, table, replace=False, origins=(), earlier=()):
    target = table_target(table, url_env, replace)
    return write(
        Destination(target, origins, lambda: (lone(target, [rows]) for rows in earlier)), lone(target, batches)
    )


def replace_rows(location, catalog, tables, overwrite):
    return write(Destination(Target(location, replace=overwrite)), Contents(catalog, tables))


def query(sql, url_env="DB_URL"):
    return Origin("the query", Location(url_env=url_env), sql)


def is_read(origin, table, url_env="DB_URL"):
    """Whether the guard knows that the source reads this table."""
    from tree_assets import TreeAssetsError

    target = table_target(table, url_env)
    try:
        Destination(target, [origin]).refuse_origins([target.table])
    except TreeAssetsError as error:
        assert "would replace the real rows" in str(error)
        return True
    return False
