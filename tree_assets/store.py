"""The store: the result of each step, in a folder named by a digest of what went into it.

    tables/<table>/
      entries/<key>/   a result's files, and `entry.json` with their digest
      latest/<name>    the entries behind an asset's latest result
      versions/        the record of what was published
      receipts/<name>  which result an object in a bucket was last given
      scratch/         folders being written, which become entries by one rename
      lock             held by the one run, or `clean`, that is at work on the table

It holds real rows, so only its owner can open it.
"""

import hashlib
import os
import re
import shutil
import stat
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout
from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import to_json

from tree_assets.core.errors import TreeAssetsError, missing_library

FORMAT_VERSION = 3
_MANIFEST = "entry.json"
_CONTENTS = {"tables", "dagster", "lost+found"}
_KEYS = TypeAdapter(dict[str, list[str]])


def digest(*values: object) -> str:
    return hashlib.sha256(to_json(values)).hexdigest()[:32]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())


class _Manifest(BaseModel):
    format: int
    key: str
    digest: str


@dataclass(frozen=True)
class Entry:
    """One stored result."""

    key: str  # a digest of its inputs, options and code
    digest: str  # of its files
    folder: Path
    format: int = FORMAT_VERSION  # the format that it was written in

    @property
    def size(self) -> int:
        return _size(self.folder)

    def part(self, name: str) -> "Entry":
        """The files of one table, in a result that holds several."""
        return replace(self, folder=part_folder(self.folder, name))


def part_folder(folder: Path, name: str) -> Path:
    """The folder of one table within a result. It is named by a digest, as a table's name may hold any character."""
    return folder / digest(name)[:12]


def make_private(root: Path) -> None:
    """Make the store's folder, closed to other users and hidden from git."""
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    if any(path.name not in _CONTENTS for path in root.glob("[!.]*")):
        raise TreeAssetsError(f"{root} holds other files, so it cannot be the store. Set `store` to a new folder.")
    try:
        _close_to_others(root)
    except PermissionError:  # Only its owner may change a volume's mode, so the folders in it are closed instead.
        for folder in (root / "tables", root / "dagster"):
            folder.mkdir(mode=0o700, exist_ok=True)
            _close_to_others(folder)
    if not (root / ".gitignore").exists():
        (root / ".gitignore").write_text("*\n")


def _close_to_others(folder: Path) -> None:
    if (mode := stat.S_IMODE(folder.stat().st_mode)) & 0o077:
        folder.chmod(mode & 0o700)


def stored_tables(root: Path) -> list[str]:
    return sorted(folder.name for folder in root.glob("tables/*/"))


class Store:
    """One table's part of the store. Create one per run, since it verifies an entry only on the first lookup."""

    def __init__(self, root: Path, table: str) -> None:
        self._root = root
        self.home = root / "tables" / table
        self._checked: dict[str, Entry] = {}

    def prepare(self) -> None:
        """Create the folders, or raise an error that says why they cannot be written."""
        try:
            make_private(self._root)
            self.home.mkdir(parents=True, exist_ok=True)
            (self.home / "lock").touch()
        except OSError as error:
            raise self.explain(error) from None

    @contextmanager
    def locked(self, on_wait: Callable[[], object]) -> Iterator[None]:
        """Hold the table's exclusive lock, and call `on_wait` if another has it.

        The system frees the lock of a process that is killed.
        """
        self.prepare()
        lock = FileLock(self.home / "lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            on_wait()
            lock.acquire()
        try:
            self.clear_scratch()
            yield
        finally:
            lock.release()

    def has(self, key: str) -> bool:
        """Whether the entry exists, even if it is damaged."""
        return (self.home / "entries" / key).is_dir()

    def find(self, key: str) -> Entry | None:
        """The entry, unless it is absent, damaged or of a newer format."""
        if key not in self._checked:
            folder = self.home / "entries" / key
            try:
                manifest = _Manifest.model_validate_json((folder / _MANIFEST).read_bytes())
                found = key, _folder_digest(folder)
                if not 0 < manifest.format <= FORMAT_VERSION or (manifest.key, manifest.digest) != found:
                    return None
            except (OSError, ValidationError):
                return None
            self._checked[key] = Entry(key, manifest.digest, folder, manifest.format)
        return self._checked[key]

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """An empty folder, which is removed afterwards unless it was given to `keep`."""
        folder = self.home / "scratch" / uuid4().hex
        folder.mkdir(parents=True)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def clear_scratch(self) -> None:
        """Remove the half-written files that a killed process left behind."""
        shutil.rmtree(self.home / "scratch", ignore_errors=True)

    def keep(self, folder: Path, key: str | None = None) -> tuple[Entry, bool]:
        """Turn a scratch folder into an entry, and return it with whether it is new. The key defaults to its digest."""
        contents = _folder_digest(folder)
        key = key or contents
        if earlier := self.find(key):
            return earlier, False
        (folder / _MANIFEST).write_text(_Manifest(format=FORMAT_VERSION, key=key, digest=contents).model_dump_json())
        home = self.home / "entries" / key
        shutil.rmtree(home, ignore_errors=True)  # A damaged entry may be in the way.
        self._checked[key] = Entry(key, contents, _move(folder, home))
        return self._checked[key], True

    def remember(self, name: str, entries: Mapping[str, Sequence[Entry]]) -> None:
        """Record these entries, by step, as the latest under a name. `clean` keeps them."""
        keys = {step: [entry.key for entry in parts] for step, parts in entries.items()}
        with self.scratch() as folder:
            (folder / "keys").write_bytes(_KEYS.dump_json(keys))
            _move(folder / "keys", self._latest(name))

    def recall(self, name: str, step: str) -> Entry | None:
        """Look up a step's entry among those recorded under the name. None if it is absent or damaged."""
        keys = _read_keys(self._latest(name)).get(step)
        return self.find(keys[0]) if keys else None

    def receipt(self, name: str) -> Path:
        """The file in which to note an upload, so that it is not repeated."""
        (self.home / "receipts").mkdir(exist_ok=True)
        return self.home / "receipts" / name

    def clean(self, wanted: Collection[str] | None = None, kept: Collection[str] = ()) -> tuple[int, int]:
        """Delete the entries that no name refers to, except those `kept`. Return their number and size in bytes.

        If `wanted` is given, all other names are forgotten first.
        """
        needed = set(kept)
        for name in self.home.glob("latest/*"):
            if wanted is None or name in map(self._latest, wanted):
                needed.update(*_read_keys(name).values())
            else:
                name.unlink()
        unneeded = [folder for folder in self.home.glob("entries/*/") if folder.name not in needed]
        freed = sum(map(_size, unneeded))
        for folder in unneeded:
            shutil.rmtree(folder)
        return len(unneeded), freed

    def explain(self, error: OSError) -> TreeAssetsError:
        """Convert an error of the file system to one that names its cause and the remedy."""
        if not error.errno and re.search(r"\.(so|dylib|dll)\b", str(error)):  # ctypes could not load a library.
            return missing_library(error)
        reason = os.strerror(error.errno) if error.errno else error
        if error.filename and not Path(error.filename).is_relative_to(self._root):
            return TreeAssetsError(f"Cannot open {error.filename}: {reason}.")
        remedy = "Free some space (`tree-assets clean`), or set `store` to a folder that can be written."
        return TreeAssetsError(f"Cannot write to the store, {self._root}: {reason}. {remedy}")

    def _latest(self, name: str) -> Path:
        return self.home / "latest" / name.replace("/", ".")


def _move(path: Path, target: Path) -> Path:
    target.parent.mkdir(exist_ok=True)
    return path.replace(target)


def _folder_digest(folder: Path) -> str:
    paths = [path for path in files_in(folder) if path != folder / _MANIFEST]
    return digest({path.relative_to(folder).as_posix(): file_digest(path) for path in paths})


def _size(folder: Path) -> int:
    return sum(path.stat().st_size for path in files_in(folder))


def _read_keys(path: Path) -> dict[str, list[str]]:
    try:
        return _KEYS.validate_json(path.read_bytes())
    except (FileNotFoundError, ValidationError):
        return {}
