"""Putting a published version back, and withdrawing one. The caller holds the store's lock."""

from pathlib import Path

from tree_assets.config.project import Project
from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.objects import ObjectUrl
from tree_assets.pipeline.comparison import remember_published
from tree_assets.pipeline.publish import publish, unpublish
from tree_assets.pipeline.versions import COPY, Restored, Versions
from tree_assets.store import Store

Places = list[Path | ObjectUrl]


def restore(
    store: Store, name: str, number: int, output: Path | ObjectUrl, project: Project | None
) -> tuple[Places, list[str]]:
    """Publish a version's files again, and send its copy to the config's `to`. Return the files and any notes."""
    versions = Versions(store)
    version = versions.get(number)
    if withdrawn := versions.withdrawal_of(version):
        which = "it" if withdrawn == number else f"version {withdrawn}, which has the same results,"
        raise TreeAssetsError(f"Version {number} cannot be restored, since {which} was withdrawn.")
    if not (entries := versions.stored(version)):
        raise TreeAssetsError(f"Version {number} is no longer stored. Raise `keep`, so that `clean` retains more.")
    notes, job = [], project.jobs.get(name) if project else None
    if project and job and job.synthesize and job.synthesize.to and COPY in entries:
        from tree_assets.pipeline.sending import send_copy

        notes = send_copy(project, name, job.synthesize.to, entries["synthetic"], entries[COPY])
    written = publish(dict.fromkeys(entries.values()), store, output)
    # The config may have been edited since the last run. Only a later edit ends the restore.
    last = versions.draft or version
    configs = [last.config, *([project.digests[name]] if project and job else ())]
    versions.set_restored(Restored(number=number, source=last.source, configs=configs))
    if "predictor" in entries:
        remember_published(store, entries["predictor"], None)
    return written, notes


def withdraw(store: Store, number: int, output: Path | ObjectUrl) -> Places:
    """Bar a version from being published again, and remove its files from `output`. Return those."""
    versions = Versions(store)
    version = versions.get(number)
    versions.save(version.model_copy(update={"withdrawn": True}))
    current = versions.get(versions.current or number)
    if not versions.withdrawal_of(current):
        # A version that was blocked, or made no copy, leaves an earlier one's files in place.
        left = {name: sha for name, sha in version.files.items() if name not in current.files}
        return unpublish(left, output)
    versions.set_restored(None)
    return unpublish(version.files | current.files, output)
