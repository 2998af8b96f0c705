"""Copying finished files from the store to the output folder or bucket, where no reader may see half of one."""

import errno
import filecmp
import re
import shutil
from collections.abc import Collection, Iterable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.files import replacing
from tree_assets.core.objects import ObjectUrl
from tree_assets.store import Entry, Store, digest, file_digest, files_in

OUTPUT = "output"  # the folder in an entry whose files are published
_COPY = re.compile(r"share/synthetic(/[^/]+)?\.(parquet|csv|xlsx|sqlite|duckdb)")


def output_files(entry: Entry) -> dict[str, Path]:
    """The entry's files that are to be published, by their paths under the output folder."""
    return {path.relative_to(entry.folder / OUTPUT).as_posix(): path for path in files_in(entry.folder / OUTPUT)}


def publish(entries: Iterable[Entry], store: Store, output: Path | ObjectUrl) -> list[Path | ObjectUrl]:
    """Bring the entries' files up to date under `output`, and return their places there."""
    origins = {name: (path, entry) for entry in entries for name, path in output_files(entry).items()}
    if origins and isinstance(output, ObjectUrl):
        _upload(origins, store, output)
    elif origins and isinstance(output, Path):
        _copy({name: path for name, (path, _) in origins.items()}, store, output)
    return [output / name for name in origins]


def unpublish(files: Mapping[str, str], output: Path | ObjectUrl) -> list[Path | ObjectUrl]:
    """Remove these files from `output`, if they still have the given SHA-256, and return their places."""
    if isinstance(output, ObjectUrl):
        with output.opened("write to") as bucket:
            found = [name for name, sha in files.items() if bucket.version(name) and bucket.sha256(name) == sha]
            for name in found:
                bucket.remove(name)
    else:
        found = [name for name, sha in files.items() if (output / name).is_file() and file_digest(output / name) == sha]
        for name in found:
            (output / name).unlink()
    return [output / name for name in found]


def _outdated(present: Iterable[str], written: Collection[str]) -> list[str]:
    """The files of an earlier copy, in another format, which would lie beside a report that is not about them."""
    is_export = any(map(_COPY.fullmatch, written))
    return [name for name in present if _COPY.fullmatch(name) and name not in written] if is_export else []


def _upload(origins: dict[str, tuple[Path, Entry]], store: Store, output: ObjectUrl) -> None:
    with output.opened("write to") as bucket:
        # The largest goes first, since a failure is likeliest there, and then changes no file.
        for name, (path, entry) in sorted(origins.items(), key=lambda item: -item[1][0].stat().st_size):
            receipt = store.receipt(digest(str(output / name)))
            if not receipt.exists() or receipt.read_text() != digest(entry.digest, bucket.version(name)):
                bucket.upload(path, name)
                receipt.write_text(digest(entry.digest, bucket.version(name)))
        for name in _outdated((key.relative_to(bucket.key).as_posix() for key in bucket.listing()), origins):
            bucket.remove(name)


def _copy(origins: dict[str, Path], store: Store, output: Path) -> None:
    try:
        if stale := {output / name: path for name, path in origins.items() if not _same(output / name, path)}:
            _replace(stale, store)
        for name in _outdated((path.relative_to(output).as_posix() for path in files_in(output / "share")), origins):
            (output / name).unlink()
        with suppress(OSError):  # It stays unless it is empty.
            (output / "share" / "synthetic").rmdir()
    except OSError as error:
        raise TreeAssetsError(f"Cannot write to {output}: {error.strerror}. Mend that, or set `output`.") from None


def _same(path: Path, origin: Path) -> bool:
    filecmp.clear_cache()
    return path.is_file() and filecmp.cmp(path, origin, shallow=False)


def _replace(origins: dict[Path, Path], store: Store) -> None:
    """Copy every file before any is renamed, so that a full disk changes none."""
    with store.scratch() as scratch:
        staged = {path: shutil.copyfile(origin, scratch / digest(path)) for path, origin in origins.items()}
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
