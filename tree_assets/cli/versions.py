"""`tree-assets history`, `restore` and `withdraw`."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import click

from tree_assets.cli.display import headline, removal, short_path, title_of
from tree_assets.cli.terminal import printable, say_warning
from tree_assets.config.project import Project, optional_project
from tree_assets.core.errors import TreeAssetsError, did_you_mean
from tree_assets.pipeline.ledger import Ledger
from tree_assets.pipeline.versions import Version, Versions
from tree_assets.store import Store, file_digest, stored_tables

_DIGITS = 12  # how much of a digest is shown


def show_history(config: Path, name: str | None, file: Path | None) -> None:
    """List every version or, given a file, those that have it. Exit 1 if none has."""
    project = optional_project(config) or Project.model_construct()
    try:
        sha = file_digest(file) if file else None
    except OSError as error:
        raise TreeAssetsError(f"Cannot read {file}: {error.strerror}.") from None
    shown = 0
    for table in [_known(name, project)] if name else stored_tables(project.store):
        versions = Versions(Store(project.store, table))
        for version in versions:
            if found := [path for path, recorded in version.files.items() if recorded == sha]:
                _say(f"{file} is {found[0]} of:")
            if found or not file:
                _say("\n".join(_describe(table, version, versions)))
                shown += 1
        options = job.synthesize if (job := project.jobs.get(table)) else None
        if (ledger := Ledger(Store(project.store, table))).spendings and not file:
            _say(f"{table}: {ledger.summary(options.budget if options else ledger.spendings[-1].budget)}")
        if versions.is_unfinished and not file:
            say_warning(f"The publishing of {table} is under way or was interrupted. The next run finishes it.")
    if not shown:
        _say(f"{file} belongs to no version. It was changed, or made elsewhere." if file else "Nothing is published.")
        raise SystemExit(1 if file else 0)


def restore_version(config: Path, name: str, number: int) -> None:
    from tree_assets.pipeline.restore import restore

    project = optional_project(config) or Project.model_construct()
    with _locked(name, project) as store:
        written, removed, notes = restore(project, name, store, number)
    for line in (*notes, *map(removal, removed), *(f"Wrote {short_path(path)}" for path in written)):
        _say(line)
    _say(f"Restored version {number} of {name}. It stays until the source or the config changes.")


def withdraw_version(config: Path, name: str, number: int) -> None:
    from tree_assets.pipeline.restore import withdraw

    project = optional_project(config) or Project.model_construct()
    with _locked(name, project) as store:
        removed = withdraw(project, name, store, number)
    for path in removed:
        _say(f"Removed {short_path(path)}")
    _say(f"Withdrew version {number} of {name}. No run or restore will publish it again.")
    if removed and (job := project.jobs.get(name)) and job.synthesize and job.synthesize.to:
        say_warning(f"The database in {job.synthesize.to.url_env} still holds its rows. Restore another version.")


def _describe(table: str, version: Version, versions: Versions) -> Iterator[str]:
    if versions.withdrawal_of(version):
        state = " (withdrawn)"
    elif version.number == versions.current:
        state = " (restored)" if versions.restored else " (current)"
    else:
        state = "" if versions.is_kept(version) else " (no longer stored)"
    yield f"{table}, version {version.number}{state}: {version.time:%Y-%m-%d %H:%M:%S} UTC, release {version.release}"
    yield f"  source {version.source[:_DIGITS]}, config {version.config[:_DIGITS]}"
    others = [
        f"{name}: {result}" for name, result in version.checks.items() if result not in ("passed", "does not apply")
    ]
    yield "  Checks: " + "; ".join([f"{list(version.checks.values()).count('passed')} passed", *others])
    for name, asset in version.assets.items():
        if asset.figures and (title := title_of(name)):
            yield f"  {title}: {headline(asset.figures)}"
    yield from (f"  {sha}  {name}" for name, sha in sorted(version.files.items()))


def _known(name: str, project: Project) -> str:
    if name not in (known := [*stored_tables(project.store), *project.jobs]):
        raise TreeAssetsError(f"There is no table or database {name!r} in {project.store}.{did_you_mean(name, known)}")
    return name


@contextmanager
def _locked(name: str, project: Project) -> Iterator[Store]:
    store = Store(project.store, _known(name, project))
    try:
        with store.locked(partial(click.echo, f"Waiting for the run of {name} to end.")):
            yield store
    except OSError as error:
        raise store.explain(error) from None


def _say(text: str) -> None:
    click.echo(printable(text))
