"""`tree-assets clean`."""

from contextlib import suppress
from functools import partial
from pathlib import Path

import click
from rich.filesize import decimal

from tree_assets.config.project import CONFIG_FILE, DEFAULT_STORE, load_project
from tree_assets.core.errors import TreeAssetsError
from tree_assets.pipeline.jobs import job_graph
from tree_assets.pipeline.materialize import LAST_GOOD
from tree_assets.store import Store, stored_tables


def clean_store(config: Path) -> None:
    """Drop the entries that no latest result needs, and those of assets that the config no longer has.

    Without a config, it cleans the default store, which runs on single files use.
    """
    root, wanted = DEFAULT_STORE, {}
    if config.exists() or config != Path(CONFIG_FILE):
        project = load_project(config)
        root = project.store
        for name in project.jobs:
            with suppress(TreeAssetsError):  # A database that has never been reached has nothing to drop.
                wanted[name] = [LAST_GOOD, *(asset.name for asset in job_graph(project, name))]
    steps = size = 0
    for name in stored_tables(root):
        store = Store(root, name)
        with store.locked(partial(click.echo, f"Waiting for the run of {name} to end.")):
            dropped, freed = store.clean(wanted.get(name))
        steps, size = steps + dropped, size + freed
    click.echo(f"Dropped {steps:,} stored steps ({decimal(size)}) from {root}.")
