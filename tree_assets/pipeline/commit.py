"""Changing the files, the destination and the record of versions together, or not at all.

All that is slow or likely to fail is staged first. Then the record is written, so that whatever can be seen belongs to
a version, the files are renamed into place, and the destination commits. A failure undoes the first two. A process that
is killed among those three leaves a mark, at which the next run publishes the current version again.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from tree_assets.config.project import Project
from tree_assets.core.objects import ObjectUrl
from tree_assets.pipeline.publish import staged_files
from tree_assets.pipeline.versions import COPY, Versions
from tree_assets.store import Entry, Store

Places = list[Path | ObjectUrl]


class Committed(NamedTuple):
    """What a commit changed."""

    written: Places
    removed: Places  # the results of a model that it replaced
    notes: list[str]


def commit(
    project: Project,
    name: str,
    store: Store,
    entries: Iterable[Entry],
    copy: Mapping[str, Entry],
    record: Callable[[], object] = tuple,
    kept: Collection[str] = (),
) -> Committed:
    """Publish the entries' files, send the copy to `to`, and call `record`.

    `copy` holds the entries of `synthetic` and `export`, or is empty if these files are not a copy's. `kept` names
    the results of a model that are to stay.
    """
    versions, job = Versions(store), project.jobs.get(name)
    with ExitStack() as stack:
        files = stack.enter_context(staged_files(entries, store, project.output / name, kept))
        notes: list[str] = []
        commit_rows: Callable[[], object] = tuple
        if copy and job and job.synthesize and (to := job.synthesize.to):
            from tree_assets.pipeline.sending import staged_copy

            notes, commit_rows = stack.enter_context(
                staged_copy(project, store, to.target, copy["synthetic"], copy[COPY])
            )
        was_unfinished, undo_record, is_committing = versions.is_unfinished, versions.savepoint(), False
        versions.set_unfinished(was_unfinished or bool(files.places))
        try:
            record()
            files.swap()
            is_committing = True
            commit_rows()
        except BaseException:
            files.undo()  # If this fails too, the record and the mark stay, since some of the new files do.
            undo_record()
            # A connection that breaks during a commit leaves it unknown whether that took effect.
            versions.set_unfinished(was_unfinished or is_committing)
            raise
        versions.set_unfinished(was_unfinished and not copy)
    return Committed(files.places, files.removed, notes)
