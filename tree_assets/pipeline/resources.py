"""A table's two Dagster resources: its run, and the IO manager that hands its rows to a user's own assets.

Their keys hold the table's name, so that they merge with any other definitions.
"""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dagster as dg

from tree_assets.config.project import Project, key_prefix
from tree_assets.pipeline.outcome import Listener, Outcome
from tree_assets.pipeline.run import Run
from tree_assets.pipeline.steps import Asset
from tree_assets.pipeline.task import read_frame
from tree_assets.store import Entry, Store

ENTRY = "store_entry"  # in a materialization's metadata
EXIT_CODE = "exit_code"  # in a failure's


def identifier(table: str) -> str:
    return key_prefix(table).replace("-", "_")


def run_key(table: str) -> str:
    return f"tree_assets_{identifier(table)}_run"


def io_manager_key(table: str) -> str:
    return f"tree_assets_{identifier(table)}_io"


def asset_name(key: dg.AssetKey) -> str:
    """`model` for the key `customers/model`, and `orders/model` for `shop/orders/model`."""
    return "/".join(key.path[1:])


def table_resources(project: Project, table: str, graph: list[Asset], listener: Listener | None) -> dict[str, Any]:
    @dg.resource(description="The table's part of the store. Runs of one table take turns.")
    def table_run(context: dg.InitResourceContext) -> Iterator[Run]:
        listening = listener or _RunLog(context.log or logging.getLogger(__name__))
        run = Run(project, table, graph, listening)
        with run.store.locked(lambda: listening.working("raw", "waiting for another run of this table")):
            try:
                yield run
            finally:
                run.close()

    @dg.io_manager(description="Gives the table's rows to assets downstream.")
    def stored_rows(context: dg.InitResourceContext) -> dg.IOManager:
        assets = {asset.name: asset for asset in graph if asset.rows}
        return StoredRows(project.store, table, assets, context.instance, context.run.run_id if context.run else None)

    return {run_key(table): table_run, io_manager_key(table): stored_rows}


def find_input(
    instance: dg.DagsterInstance | None, run_id: str | None, store: Store, key: dg.AssetKey, step: str
) -> Entry | None:
    """The asset's entry from this run, which a later run cannot displace; or else its latest one."""
    kind = dg.DagsterEventType.ASSET_MATERIALIZATION
    made = instance.get_records_for_run(run_id, of_type=kind).records if instance and run_id else []
    for record in reversed(made):
        if record.asset_key == key and record.asset_materialization:
            return store.find(str(record.asset_materialization.metadata[ENTRY].value))
    return store.recall(asset_name(key), step)


@dataclass
class StoredRows(dg.IOManager):
    root: Path
    table: str
    assets: dict[str, Asset]  # those that have rows to give
    instance: dg.DagsterInstance | None
    run_id: str | None  # None outside a run, as for `load_asset_value`

    def handle_output(self, context: dg.OutputContext, obj: None) -> None:
        """The asset has put its result in the store already."""

    def load_input(self, context: dg.InputContext) -> Any:
        key, store = context.asset_key, Store(self.root, self.table)
        if not (asset := self.assets.get(asset_name(key))):
            raise dg.Failure(f"{key.to_user_string()} gives no rows. Read one of: {', '.join(self.assets)}.")
        entry = find_input(self.instance, self.run_id, store, key, str(asset.rows))
        if not entry:
            raise dg.Failure(f"{key.to_user_string()} has no stored result. Materialize it first.")
        return read_frame(entry.part(asset.table) if asset.table and asset.rows == "synthetic" else entry)


@dataclass(frozen=True)
class _RunLog:
    log: logging.Logger

    def working(self, asset: str, detail: str = "") -> None:
        if detail:
            self.log.info("%s: %s", asset, detail)

    def finished(self, outcome: Outcome) -> None:
        """Dagster's own events say so."""
