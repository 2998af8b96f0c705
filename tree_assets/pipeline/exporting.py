"""Writing a stored copy into a result's `share/`."""

import re
from collections.abc import Callable

from tree_assets.config.project import key_prefix
from tree_assets.io.databases.catalog import Catalog
from tree_assets.io.databases.filling import write_database
from tree_assets.io.write import write_table
from tree_assets.pipeline.publish import OUTPUT
from tree_assets.pipeline.stored_copy import copy_of
from tree_assets.pipeline.task import Task
from tree_assets.relational.source.options import LONE
from tree_assets.schema.table import Schema
from tree_assets.store import file_digest, files_in

_MAX_STEM = 200  # bytes


def write_copy(task: Task, format: str, catalog: Catalog | None, schema_of: Callable[[str], Schema]) -> None:
    """Write the copy that a step reads. Only a database has a `catalog`. Each table's schema gives its formats."""
    stored, task.metadata.rows = copy_of(task), task.rows_of("synthetic")
    if not catalog:
        write_table(task.batches("synthetic"), task.output(f"share/synthetic.{format}"), schema_of(LONE))
    elif format in ("sqlite", "duckdb"):
        task.metadata.notes = write_database(task.output(f"share/synthetic.{format}"), catalog, stored.tables)
    else:
        for name, batches in stored.tables.items():
            stem = name if re.fullmatch(r"\w[\w .-]*", name) and len(name.encode()) <= _MAX_STEM else key_prefix(name)
            write_table(batches(), task.output(f"share/synthetic/{stem}.{format}"), schema_of(name))


def shared_files(task: Task) -> dict[str, str]:
    """The SHA-256 of each file that `export` wrote, by its path in `share/`."""
    share = task.inputs["export"][0].folder / OUTPUT / "share"
    return {path.relative_to(share).as_posix(): file_digest(path) for path in sorted(files_in(share))}
