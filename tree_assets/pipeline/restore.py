"""Putting a published version back, and withdrawing one. The caller holds the store's lock."""

from collections.abc import Mapping

from tree_assets.config.project import Project
from tree_assets.core.errors import TreeAssetsError
from tree_assets.pipeline.commit import Committed, Places, commit
from tree_assets.pipeline.comparison import remember_published
from tree_assets.pipeline.publish import unpublish
from tree_assets.pipeline.results import read_metadata
from tree_assets.pipeline.steps import role_of
from tree_assets.pipeline.versions import COPY, Restored, Version, Versions
from tree_assets.pipeline.withdrawn_rows import WITHDRAWN_SAMPLE_SIZE, keep_sample, public_tables, withdrawal_of_rows
from tree_assets.store import Entry, Store


def restore(project: Project, name: str, store: Store, number: int) -> Committed:
    """Publish a version's files again, and send its copy to the config's `to`."""
    versions = Versions(store)
    version = versions.get(number)
    if withdrawn := _withdrawal_of(project, name, store, version):
        which = "it" if withdrawn == number else f"version {withdrawn}, which has the same results,"
        raise TreeAssetsError(f"Version {number} cannot be restored, since {which} was withdrawn.")
    if not (entries := versions.stored(version)):
        raise TreeAssetsError(f"Version {number} is no longer stored. Raise `keep`, so that `clean` retains more.")
    options = job.synthesize if (job := project.jobs.get(name)) else None
    if options and options.epsilon and COPY in entries and "epsilon" not in read_metadata([entries[COPY]]).figures:
        raise TreeAssetsError(f"Version {number} was made without `epsilon`. To publish it, first take that out.")
    # The config may have been edited since the last run. Only a later edit ends the restore.
    last = versions.draft or versions.latest or version
    configs = [last.config, *([project.digests[name]] if name in project.jobs else ())]

    def record() -> None:
        versions.set_restored(Restored(number=number, source=last.source, configs=configs))

    committed = commit(project, name, store, dict.fromkeys(entries.values()), copy_among(entries), record)
    for step in (step for step in entries if role_of(step) == "predictor"):
        remember_published(store, step, entries[step], None)
    return committed


def withdraw(project: Project, name: str, store: Store, number: int) -> Places:
    """Bar a version from being published again, and remove its files from `output`. Return those."""
    versions, output = Versions(store), project.output / name
    version = versions.get(number)
    versions.save(version.model_copy(update={"withdrawn": True}))
    try:
        keep_sample(store, version, WITHDRAWN_SAMPLE_SIZE)
        current = versions.get(versions.current or number)
        is_current_barred = _withdrawal_of(project, name, store, current)
    except TreeAssetsError as error:  # Another record is damaged, which must not keep these files in place.
        unpublish(version.files, output)
        raise TreeAssetsError(f"Version {number} is withdrawn, and its files are removed. {error}") from None
    if not is_current_barred:
        # A version that was blocked, or made no copy, leaves an earlier one's files in place.
        return unpublish({path: sha for path, sha in version.files.items() if path not in current.files}, output)
    versions.save(current.model_copy(update={"withdrawn": True}))
    versions.set_restored(None)
    return unpublish(version.files | current.files, output)


def copy_among(entries: Mapping[str, Entry]) -> dict[str, Entry]:
    """Those of a version's entries that a destination is filled from."""
    return {step: entries[step] for step in ("synthetic", COPY)} if COPY in entries else {}


def _withdrawal_of(project: Project, name: str, store: Store, version: Version) -> int | None:
    if version.withdrawn:
        return version.number
    if number := Versions(store).withdrawal_of(version):
        return number
    if "synthetic" not in version.entries or not (copy := store.find(version.entries["synthetic"])):
        return None
    return withdrawal_of_rows(store, copy, version.assets[COPY].seed, public_tables(project, name))
