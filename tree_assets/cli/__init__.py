"""The `tree-assets` command. Each subcommand imports what it needs, so that `--help` is instant."""

import atexit
import gc
import os
from pathlib import Path
from typing import Any

import click

from tree_assets.cli.terminal import say_error
from tree_assets.core.allocator import reuse_freed_memory
from tree_assets.core.errors import TreeAssetsError

_PATH = click.Path(path_type=Path, readable=False)
_config = click.argument("config", type=_PATH, default="tables.yaml")
_target = click.option("--target", metavar="COLUMN", help="The column to predict.")
_time = click.option("--time", metavar="COLUMN", help="Test the predictions on the latest dates of this column.")
_header = click.option(
    "--header",
    metavar="NAMES|ROW",
    type=lambda text: int(text) if text.isdecimal() else [name.strip() for name in text.split(",")],
    help="Names, with commas between, for the columns of a file that has no header; or the header's row, from 1.",
)
_encoding = click.option("--encoding", metavar="NAME", help="Of a text file that is not UTF-8: cp1252, utf-16, ...")
_entity = click.option(
    "--entity", metavar="COLUMN", multiple=True, help="The key of a person whose rows form a history."
)
_order_by = click.option(
    "--order-by", metavar="COLUMN", multiple=True, help="What orders one entity's rows, or a series."
)


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except TreeAssetsError as error:
            say_error(error)
            context.exit(2)
        except KeyboardInterrupt:
            say_error("Stopped. What was finished is kept, and the next run starts from there.")
            context.exit(130)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="tree-assets")
def main() -> None:
    """A synthetic copy of a table or a database, and predictions for a target, on a CPU."""
    # LightGBM's threads would spin while they wait, which on a busy machine makes it ten times slower.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    # Arrow's own pool keeps what it frees, where NumPy and the model libraries cannot use it.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    reuse_freed_memory()
    # The libraries hold millions of objects. Tracing them during imports and at exit would take a fifth of a short run.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


@main.command()
@click.argument("source", type=_PATH, default="tables.yaml")
@_target
@_time
@_header
@_encoding
@_entity
@_order_by
@click.option("--rows", type=click.IntRange(1), help="The copy's rows. Default: as many as the source has.")
@click.option(
    "--scale",
    type=click.FloatRange(0, min_open=True),
    help="A database copy's size, relative to the source. Default: 1.",
)
@click.option(
    "--undecided",
    type=click.Choice(["block", "send"]),
    help="What to do with a copy that the privacy checks cannot show to be safe. Default: block.",
)
@click.option("--epsilon", type=float, help="Make the copy differentially private, with this ε for each subject.")
@click.option("--delta", type=float, help="The δ that goes with --epsilon. Default: 1e-6.")
@click.option("--budget", type=float, help="The most ε that all runs of this source may spend together.")
@click.option("--table", metavar="NAME", help="Run only this table or database of the config.")
@click.option("--only", type=click.Choice(["synthesize", "predict"]), help="Run only one of the two graphs.")
@click.option("--junit", type=_PATH, metavar="FILE", help="List every check in this JUnit XML file.")
def run(source: Path, table: str | None, only: str | None, junit: Path | None, **flags: Any) -> None:
    """Bring results up to date.

    SOURCE is a config (default: tables.yaml), a table's file, or a SQLite or DuckDB file.

    Exits 0 if all is well or there are only warnings, 1 if a blocking check did not pass, and 2 if input or config
    cannot be used.
    """
    from tree_assets.cli.run import chosen_tables, open_project, run_project

    raise SystemExit(run_project(chosen_tables(open_project(source, **flags), table, only), junit))


@main.command()
@click.argument("source", type=_PATH, required=False)
@click.option("--url-env", metavar="VARIABLE", help="In place of SOURCE: the variable that holds a database's URL.")
@click.option("--schema", metavar="NAME", help="The schema of a PostgreSQL or DuckDB database.")
@_target
@_time
@_header
@_encoding
@_entity
@_order_by
@click.option("--sheet", metavar="NAME", help="The sheet of a workbook. Default: the first.")
@click.option("--config", type=_PATH, default="tables.yaml", show_default=True, help="The file to write.")
def init(source: Path | None, url_env: str | None, schema: str | None, config: Path, **flags: Any) -> None:
    """Write a commented config for SOURCE: a table's file, a SQLite or DuckDB file, or a folder of tables."""
    from tree_assets.cli.init import write_config

    write_config(config, source, url_env, schema, **flags)
    click.echo(f"Wrote {config}. Review it, then run `tree-assets run {config}`.")


@main.command()
@_config
@click.option("--port", type=click.IntRange(1, 65535), default=3000, show_default=True)
def ui(config: Path, port: int) -> None:
    """Start Dagster's UI and daemon, on loopback. Schedules and sensors run while it does."""
    from tree_assets.pipeline.serve import serve

    serve(config, port, lambda address: click.echo(f"Starting the UI. The graph is at {address} (Ctrl-C stops it)."))


@main.command()
@_config
def clean(config: Path) -> None:
    """Drop the stored steps that neither a latest result nor a version to `keep` needs."""
    from tree_assets.cli.clean import clean_store

    clean_store(config)


@main.command()
@_config
@click.option("--table", metavar="NAME", help="List only this table or database.")
@click.option("--file", type=_PATH, metavar="FILE", help="Say which version this file belongs to. Exits 1 if to none.")
def history(config: Path, table: str | None, file: Path | None) -> None:
    """List the published versions, with their digests, checks and figures."""
    from tree_assets.cli.versions import show_history

    show_history(config, table, file)


@main.command()
@click.argument("name")
@click.argument("version", type=int)
@_config
def restore(name: str, version: int, config: Path) -> None:
    """Put a version of a table or database back, until its source or config changes."""
    from tree_assets.cli.versions import restore_version

    restore_version(config, name, version)


@main.command()
@click.argument("name")
@click.argument("version", type=int)
@_config
def withdraw(name: str, version: int, config: Path) -> None:
    """Take a version back for good: remove its files, and never publish it again."""
    from tree_assets.cli.versions import withdraw_version

    withdraw_version(config, name, version)
