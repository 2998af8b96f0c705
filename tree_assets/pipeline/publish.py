"""Copying finished files from the store to the output folder or bucket, where no reader may see half of one."""

import errno
import filecmp
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.files import atomic_write
from tree_assets.core.objects import ObjectStore, ObjectUrl
from tree_assets.store import Entry, Store, digest, file_digest, files_in

OUTPUT = "output"  # the folder in an entry whose files are published
_STAGING = ".staging"  # in a bucket, beside `share/`
_COPY = re.compile(r"share/synthetic(/[^/]+)?\.(parquet|csv|xlsx|sqlite|duckdb)")
# The files that lie beside a model's, and that a reader takes to be its results. Other assets write them.
_RESULTS_OF = {"predictor.zip": ("scored.parquet", "walk_forward.parquet"), "synthesizer.zip": ("imputed.parquet",)}


def output_files(entry: Entry) -> dict[str, Path]:
    """The entry's files that are to be published, by their paths under the output folder."""
    return {path.relative_to(entry.folder / OUTPUT).as_posix(): path for path in files_in(entry.folder / OUTPUT)}


def _results_of(names: Iterable[str]) -> list[str]:
    """Name the files that depend on any models among these."""
    parts = (name.rpartition("/") for name in names)
    return [folder + slash + result for folder, slash, file in parts for result in _RESULTS_OF.get(file, ())]


class StagedFiles(ABC):
    """Files that are ready to take their places, and the old ones kept aside, so that the change can be undone."""

    def __init__(self, origins: Mapping[str, tuple[Path, Entry]], output: Path | ObjectUrl) -> None:
        self.places: list[Path | ObjectUrl] = [output / name for name in origins]
        self.removed: list[Path | ObjectUrl] = []  # the results of a model that is replaced
        self._origins, self._place = origins, output
        self._changes: dict[str, bool] = {}  # each name that is written or removed, and whether it has an old file
        self._begun: list[str] = []

    def stage(self, kept: Collection[str]) -> None:
        """Do all that takes time or space. No reader sees a change. `kept` names files that are up to date."""
        with self._opened():
            present = set(self._present())
            # The files of an earlier copy, in another format, would lie beside a report that is not about them.
            outdated = filter(_COPY.fullmatch, present) if any(map(_COPY.fullmatch, self._origins)) else ()
            # The largest goes first, since a failure is likeliest there, and then leaves nothing to remove.
            by_size = sorted(self._origins, key=lambda name: -self._origins[name][0].stat().st_size)
            for name in dict.fromkeys([*by_size, *outdated]):
                if not (name in present and name in self._origins and self._is_current(name)):
                    self._changes[name] = name in present
                    self._stage(name, has_old=name in present)
            for name in _results_of(self._changes):
                if name in present and name not in {*self._origins, *kept}:
                    self._changes[name] = True
                    self._stage(name, has_old=True)
                    self.removed.append(self._place / name)

    def swap(self) -> None:
        for name in self._changes:
            with self._opened():
                self._begun.append(name)
                self._put(name, "new" if name in self._origins else None)

    def undo(self) -> None:
        for name in reversed(self._begun):
            with self._opened():
                self._put(name, "old" if self._changes[name] else None)

    @abstractmethod
    def discard(self) -> None:
        """Remove what was staged."""

    @abstractmethod
    def _opened(self) -> AbstractContextManager[object]:
        """The block in which the other methods work. It explains their errors."""

    @abstractmethod
    def _present(self) -> Iterable[str]: ...

    @abstractmethod
    def _is_current(self, name: str) -> bool: ...

    @abstractmethod
    def _stage(self, name: str, has_old: bool) -> None: ...

    @abstractmethod
    def _put(self, name: str, staged: str | None) -> None:
        """Give a name its "new" or its "old" file, or none."""


@contextmanager
def staged_files(
    entries: Iterable[Entry], store: Store, output: Path | ObjectUrl, kept: Collection[str] = ()
) -> Iterator[StagedFiles]:
    """Stage the entries' files for `output`. They appear there once the block swaps them in.

    The results of a model that they replace then go, unless `kept` names them as the new model's.
    """
    origins = {name: (path, entry) for entry in entries for name, path in output_files(entry).items()}
    with store.scratch() as scratch:
        files = _InFolder(origins, output, scratch) if isinstance(output, Path) else _InBucket(origins, output, store)
        try:
            if origins:
                files.stage(kept)
            yield files
        finally:
            if origins:
                files.discard()


def unchanged_files(files: Mapping[str, str], output: Path | ObjectUrl) -> list[str]:
    """Name those of these files that are in `output` and have the given SHA-256."""
    if isinstance(output, ObjectUrl):
        with output.opened("read") as bucket:
            return [name for name, sha in files.items() if bucket.version(name) and bucket.sha256(name) == sha]
    return [name for name, sha in files.items() if (output / name).is_file() and file_digest(output / name) == sha]


def unpublish(files: Mapping[str, str], output: Path | ObjectUrl) -> list[Path | ObjectUrl]:
    """Remove these files from `output`, if they still have the given SHA-256, and return their places.

    The results of a model go with it.
    """
    found = unchanged_files(files, output)
    results = [name for name in _results_of(found) if name not in found]
    if isinstance(output, ObjectUrl):
        with output.opened("write to") as bucket:
            found += filter(bucket.version, results)
            for name in found:
                bucket.remove(name)
            _clear_staging(bucket)
    else:
        found += [name for name in results if (output / name).is_file()]
        for name in found:
            (output / name).unlink()
    return [output / name for name in found]


class _InFolder(StagedFiles):
    """Files for a local folder. They are staged in the store, so that a killed run leaves the folder as it was."""

    def __init__(self, origins: Mapping[str, tuple[Path, Entry]], output: Path, scratch: Path) -> None:
        super().__init__(origins, output)
        self._output, self._scratch = output, scratch

    def discard(self) -> None:
        with suppress(OSError):  # It stays unless it is empty.
            (self._output / "share" / "synthetic").rmdir()

    @contextmanager
    def _opened(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise TreeAssetsError(
                f"Cannot write to {self._output}: {error.strerror}. Mend that, or set `output`."
            ) from None

    def _present(self) -> Iterable[str]:
        names = [*self._origins, *_results_of(self._origins)]
        paths = [*files_in(self._output / "share"), *(self._output / name for name in names)]
        return (path.relative_to(self._output).as_posix() for path in paths if path.is_file())

    def _is_current(self, name: str) -> bool:
        filecmp.clear_cache()
        return filecmp.cmp(self._output / name, self._origins[name][0], shallow=False)

    def _stage(self, name: str, has_old: bool) -> None:
        (self._output / name).parent.mkdir(parents=True, exist_ok=True)
        if name in self._origins:
            shutil.copyfile(self._origins[name][0], self._scratch / digest("new", name))
        if has_old:
            try:
                (self._scratch / digest("old", name)).hardlink_to(self._output / name)
            except OSError:  # The store is on another disk, or on one without hard links.
                shutil.copyfile(self._output / name, self._scratch / digest("old", name))

    def _put(self, name: str, staged: str | None) -> None:
        path, origin = self._output / name, self._scratch / digest(staged, name)
        if not staged:
            if path.is_file():
                path.unlink()
            return
        if staged == "old" and path.is_file() and filecmp.cmp(path, origin, shallow=False):
            return  # The swap failed here, and writing would fail again.
        try:
            origin.replace(path)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            with atomic_write(path) as temporary:
                shutil.copyfile(origin, temporary)


class _InBucket(StagedFiles):
    """Files for a bucket. They are uploaded under other names, so that the swap only copies within it."""

    def __init__(self, origins: Mapping[str, tuple[Path, Entry]], output: ObjectUrl, store: Store) -> None:
        super().__init__(origins, output)
        self._output, self._store = output, store

    def discard(self) -> None:
        with suppress(TreeAssetsError), self._opened():  # What is left is removed the next time.
            _clear_staging(self._bucket)

    @contextmanager
    def _opened(self) -> Iterator[None]:
        with self._output.opened("write to") as self._bucket:
            yield

    def _present(self) -> Iterable[str]:
        return self._bucket.names()

    def _is_current(self, name: str) -> bool:
        receipt = self._receipt(name)
        return receipt.exists() and receipt.read_text() == self._state(name)

    def _stage(self, name: str, has_old: bool) -> None:
        if name in self._origins:
            self._bucket.upload(self._origins[name][0], f"{_STAGING}/{digest('new', name)}")
        if has_old:
            self._bucket.copy(name, f"{_STAGING}/{digest('old', name)}")

    def _put(self, name: str, staged: str | None) -> None:
        self._receipt(name).unlink(missing_ok=True)
        if staged:
            self._bucket.copy(f"{_STAGING}/{digest(staged, name)}", name)
        elif self._bucket.version(name):
            self._bucket.remove(name)
        if staged == "new":
            self._receipt(name).write_text(self._state(name))

    def _receipt(self, name: str) -> Path:
        return self._store.receipt(digest(str(self._output / name)))

    def _state(self, name: str) -> str:
        return digest(self._origins[name][1].digest, self._bucket.version(name))


def _clear_staging(bucket: ObjectStore) -> None:
    for name in bucket.names():
        if name.startswith(f"{_STAGING}/"):
            bucket.remove(name)
