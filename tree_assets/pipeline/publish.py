"""Copying finished files from the store to the output folder or bucket, where no reader may see half of one."""

import errno
import filecmp
import shutil
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path, PurePosixPath

from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.files import replacing
from tree_assets.core.objects import ObjectUrl
from tree_assets.store import Entry, Store, digest, files_in

OUTPUT = "output"  # the folder in an entry whose files are published
_COPIES = {"synthetic.parquet", "synthetic.csv", "synthetic.xlsx"}


def publish(entries: Iterable[Entry], store: Store, output: Path | ObjectUrl) -> list[Path | ObjectUrl]:
    """Bring the entries' files up to date under `output`, and return their paths there."""
    if isinstance(output, ObjectUrl):
        return [output / name for name in _upload(entries, store, output)]
    origins = {
        output / path.relative_to(entry.folder / OUTPUT): path
        for entry in entries
        for path in files_in(entry.folder / OUTPUT)
    }
    try:
        stale = {path: origin for path, origin in origins.items() if not _same(path, origin)}
        if stale:
            _replace(stale, store)
        for path in origins:
            # A copy in another format would lie beside a report that is not about it.
            for other in _COPIES - {path.name} if path.name in _COPIES else ():
                path.with_name(other).unlink(missing_ok=True)
    except OSError as error:
        raise TreeAssetsError(f"Cannot write to {output}: {error.strerror}. Mend that, or set `output`.") from None
    return list(origins)


def _upload(entries: Iterable[Entry], store: Store, output: ObjectUrl) -> list[str]:
    """Upload what the bucket lacks, and return the names of all the files."""
    origins = {
        path.relative_to(entry.folder / OUTPUT).as_posix(): (path, entry.digest)
        for entry in entries
        for path in files_in(entry.folder / OUTPUT)
    }
    if not origins:
        return []
    with output.opened("write to") as bucket:
        # The largest goes first, since a failure is likeliest there, and then changes no file.
        for name, (path, contents) in sorted(origins.items(), key=lambda item: -item[1][0].stat().st_size):
            receipt = store.receipt(digest(str(output / name)))
            if not receipt.exists() or receipt.read_text() != digest(contents, bucket.version(name)):
                bucket.upload(path, name)
                receipt.write_text(digest(contents, bucket.version(name)))
        for name in map(PurePosixPath, origins):
            for other in _COPIES - {name.name} if name.name in _COPIES else ():
                bucket.remove(str(name.with_name(other)))
    return list(origins)


def _same(path: Path, origin: Path) -> bool:
    filecmp.clear_cache()
    return path.is_file() and filecmp.cmp(path, origin, shallow=False)


def _replace(origins: dict[Path, Path], store: Store) -> None:
    """Copy every file before any is renamed, so that a full disk changes none."""
    with store.scratch() as scratch:
        staged = {path: shutil.copyfile(origin, scratch / path.name) for path, origin in origins.items()}
        try:
            for path, copy in staged.items():
                path.parent.mkdir(parents=True, exist_ok=True)
                copy.replace(path)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            _replace_across_disks(origins)


def _replace_across_disks(origins: dict[Path, Path]) -> None:
    with ExitStack() as renames:
        for path, origin in origins.items():
            shutil.copyfile(origin, renames.enter_context(replacing(path)))
