"""`tree-assets clean`."""

from contextlib import suppress
from functools import partial
from pathlib import Path

import click
from rich.filesize import decimal

from tree_assets.config.project import Project, optional_project
from tree_assets.core.errors import TreeAssetsError
from tree_assets.pipeline.comparison import PUBLISHED
from tree_assets.pipeline.jobs import job_graph
from tree_assets.pipeline.run import LAST_GOOD
from tree_assets.pipeline.steps import beside
from tree_assets.pipeline.versions import Versions
from tree_assets.pipeline.withdrawn_rows import keep_sample
from tree_assets.store import Store, stored_tables


def clean_store(config: Path) -> None:
    """Drop the entries that neither a latest result nor a version to `keep` needs.

    Without a config, it cleans the default store, which runs on single files use.
    """
    project, steps, size = optional_project(config) or Project.model_construct(), 0, 0
    for name in stored_tables(project.store):
        store, job, wanted = Store(project.store, name), project.jobs.get(name), None
        with suppress(TreeAssetsError):  # A database that has never been reached has nothing to drop.
            if job:
                names = [asset.name for asset in job_graph(project, name)]
                wanted = [LAST_GOOD, *names, *(beside(asset, PUBLISHED) for asset in names)]
        with store.locked(partial(click.echo, f"Waiting for the run of {name} to end.")):
            for version in Versions(store):  # Its rows may be dropped now, and it may be withdrawn later.
                keep_sample(store, version)
            dropped, freed = store.clean(wanted, Versions(store).keys_to_keep((job and job.keep) or project.keep))
        steps, size = steps + dropped, size + freed
    click.echo(f"Dropped {steps:,} stored steps ({decimal(size)}) from {project.store}.")
