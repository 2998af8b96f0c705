"""The files that a source's path or URL stands for."""

import glob
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath, PurePosixPath
from tempfile import TemporaryDirectory
from typing import TypeVar

from tree_assets.core.errors import TreeAssetsError, did_you_mean
from tree_assets.core.objects import ObjectStore, ObjectUrl

P = TypeVar("P", bound=PurePath)

DELTA_LOG = "_delta_log"
# These paths mark table formats that keep the files of deleted rows. Reading every Parquet file would bring them back.
_TABLE_MARKS = {
    DELTA_LOG: "Give the Delta table's own folder as the source.",
    ".hoodie": "Hudi tables are not read. Export its rows, or query it.",
    "metadata/*.metadata.json": "Iceberg tables are not read. Export its rows, or query it.",
}


def source_files(path: str | Path) -> list[Path]:
    """The file itself, the Parquet files or the Delta log under a folder, or a glob's matches, in a fixed order."""
    path = Path(path).expanduser()
    if path.is_file():
        return [path]
    if path.is_dir():
        found = _in_folder(path, [*path.glob(f"{DELTA_LOG}/*")] or path.rglob("*.parquet"))
        problem = f"The folder {path} holds no Parquet files. Name a file, or a pattern such as {path / '*.csv'}."
    elif glob.has_magic(str(path)):
        found = [Path(match) for match in glob.glob(str(path), recursive=True)]  # noqa: PTH207 (may be absolute)
        problem = f"No file matches {path}."
    else:
        found = []
        problem = f"{path} does not exist.{did_you_mean(path.name, (file.name for file in path.parent.glob('*')))}"
    if not (files := sorted(file for file in found if file.is_file())):
        raise TreeAssetsError(problem)
    _refuse_part_of_a_table(path, files[0], lambda folder, mark: any(folder.glob(mark)))
    return files


def source_state(source: Path | ObjectUrl) -> list[tuple[str, int, object]]:
    """The name, size and version of each of the source's files. It changes when they do."""
    if isinstance(source, Path):
        return [(str(file), (status := file.stat()).st_size, status.st_mtime_ns) for file in source_files(source)]
    with source.opened("read") as store:
        return [(str(key), *state) for key, state in _source_objects(source, store).items()]


@contextmanager
def on_disk(source: Path | ObjectUrl, scratch: Path | None) -> Iterator[Path]:
    """Yield a local path for the source. One in object storage is downloaded to a private, temporary folder."""
    if isinstance(source, Path):
        yield source
        return
    with TemporaryDirectory(dir=scratch) as name:
        with source.opened("read") as store:
            folder, keys = Path(name), list(_source_objects(source, store))
            if keys != [store.key]:
                _refuse_part_of_a_table(source, keys[0], lambda parent, mark: store.has(parent / mark))
            store.download(keys, folder)
            if keys[0].parent.name == DELTA_LOG:
                from tree_assets.io.readers.parquet import live_files

                # A checkpoint may keep its list of files in parts, in a folder within the log.
                store.download([key for key in store.listing() if key.parent == keys[0].parent / "_sidecars"], folder)
                live = live_files(folder / store.key)
                others = (key for key in store.listing() if DELTA_LOG not in key.parts)
                store.download([key for key in others if key.name in live or key.suffix == ".bin"], folder)
        yield folder / store.key


def _source_objects(url: ObjectUrl, store: ObjectStore) -> dict[PurePosixPath, tuple[int, object]]:
    found = store.listing()
    if store.key in found:
        return {store.key: found[store.key]}
    keys = list(found) if glob.has_magic(str(store.key)) else _in_folder(store.key, found)
    if not keys:
        reason = (
            f"holds no Parquet files. Name one, or a pattern such as {url / '*.csv'}" if found else "does not exist"
        )
        raise TreeAssetsError(f"{url} {reason}.")
    return {key: found[key] for key in sorted(keys)}


def _in_folder(folder: PurePath, files: Iterable[P]) -> list[P]:
    files = list(files)
    log = [file for file in files if file.parent == folder / DELTA_LOG]
    return log or [file for file in files if file.suffix == ".parquet" and not _is_hidden(file.relative_to(folder))]


def _is_hidden(path: PurePath) -> bool:
    # Spark and similar tools keep unfinished work under such names.
    return any(part.startswith((".", "_")) and "=" not in part for part in path.parts)


def _refuse_part_of_a_table(source: object, file: P, has: Callable[[P, str], bool]) -> None:
    if file.suffix != ".parquet" or file.parent.name == DELTA_LOG:
        return
    depth = 2 + sum("=" in part for part in file.parts)
    for folder in (folder for folder in file.parents[:depth] if folder.name):
        for remedy in (remedy for mark, remedy in _TABLE_MARKS.items() if has(folder, mark)):
            raise TreeAssetsError(f"{source} has files of the table in {folder}, some maybe of deleted rows. {remedy}")
