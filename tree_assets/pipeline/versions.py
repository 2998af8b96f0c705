"""The record of what was published, kept in the store.

    versions/
      <number>.json   a version: its source, config, files, checks and figures
      draft.json      what the runs of the present source and config have made so far
      restored.json   the version that `restore` put back, and for how long it stays
      rows/           a sample of each copy's rows, by which a withdrawn one is recognised
      unfinished      present while the files, the destination and this record may disagree

A draft becomes a version once it has an approved copy or a predictor.
"""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from importlib.metadata import version as installed_version
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.files import atomic_write
from tree_assets.pipeline.steps import beside, role_of
from tree_assets.store import Entry, Store

Record = TypeVar("Record", bound=BaseModel)

COPY, PREDICTIONS = "export", "predictions"  # the assets that make a version
_REMEDY = (
    "It may have been that of a withdrawn version, so nothing is published or dropped. "
    "Put it back from a backup, or delete it to forget that version."
)


class AssetResult(BaseModel):
    """One asset's part of a version."""

    entries: dict[str, str] = {}  # by step, the key of each entry that `restore` needs
    files: dict[str, str] = {}  # by path under the output folder, each file's SHA-256
    checks: dict[str, str] = {}
    figures: dict[str, float] = {}
    seed: int | None = None  # that the copy was drawn with


class Version(BaseModel):
    """The results of one source under one config."""

    model_config = ConfigDict(extra="forbid")  # A damaged key must not pass for a version that is not withdrawn.

    source: str  # a digest of its rows
    config: str
    number: int = 0
    time: datetime | None = None
    release: str = ""
    withdrawn: bool = False
    assets: dict[str, AssetResult] = {}

    @property
    def files(self) -> dict[str, str]:
        return {name: sha for asset in self.assets.values() for name, sha in asset.files.items()}

    @property
    def entries(self) -> dict[str, str]:
        return {step: key for asset in self.assets.values() for step, key in asset.entries.items()}

    @property
    def checks(self) -> dict[str, str]:
        return {
            beside(name, check): result for name, asset in self.assets.items() for check, result in asset.checks.items()
        }

    @property
    def copy_files(self) -> set[str]:
        """The SHA-256 of each file of its copy."""
        return {sha for name, sha in self.files.items() if name.startswith("share/synthetic")}

    def has_inputs_of(self, other: "Version") -> bool:
        return (self.source, self.config) == (other.source, other.config)

    def agrees_with(self, other: "Version") -> bool:
        """Whether both have the same inputs, and no file differs between them."""
        other_files = other.files
        return self.has_inputs_of(other) and all(other_files.get(name, sha) == sha for name, sha in self.files.items())


class Restored(BaseModel):
    """A restored version, which stays while the source and the config are these."""

    number: int
    source: str
    configs: list[str]


class Versions:
    """The versions of one table or database. Hold the store's lock to change them."""

    def __init__(self, store: Store) -> None:
        self._store, self._folder = store, store.home / "versions"

    def __iter__(self) -> Iterator[Version]:
        return map(self.get, self._numbers())

    def get(self, number: int) -> Version:
        if number not in (numbers := self._numbers()):
            known = f"The latest is {numbers[-1]}." if numbers else "Nothing has been published yet."
            raise TreeAssetsError(f"There is no version {number}. {known}")
        version = read_json(path := self._folder / f"{number}.json", Version)
        if not (version and version.number == number and version.time and "withdrawn" in version.model_fields_set):
            raise _damaged(path, "it is not the record of that version")
        return version

    def save(self, version: Version) -> None:
        write_json(self._folder / f"{version.number or 'draft'}.json", version)

    @property
    def draft(self) -> Version | None:
        with suppress(TreeAssetsError):  # A damaged one costs nothing, since the next run makes it again.
            return read_json(self._folder / "draft.json", Version)
        return None

    @property
    def restored(self) -> Restored | None:
        remedy = "Run `tree-assets restore` again, or delete the file to end the restore."
        restored = read_json(path := self._folder / "restored.json", Restored, remedy)
        if restored and restored.number not in self._numbers():
            raise _damaged(path, f"there is no version {restored.number}", remedy)
        return restored

    def set_restored(self, restored: Restored | None) -> None:
        if restored:
            write_json(self._folder / "restored.json", restored)
        else:
            (self._folder / "restored.json").unlink(missing_ok=True)

    @property
    def is_unfinished(self) -> bool:
        """Whether a process stopped while it changed the files, the destination and the record."""
        return (self._folder / "unfinished").exists()

    def set_unfinished(self, is_unfinished: bool) -> None:
        if is_unfinished:
            self._folder.mkdir(exist_ok=True)
            (self._folder / "unfinished").touch()
        else:
            (self._folder / "unfinished").unlink(missing_ok=True)

    def savepoint(self) -> Callable[[], None]:
        """A function that undoes what `record` and `set_restored` do from now on."""
        latest = max(self._numbers(), default=0)
        paths = [self._folder / f"{stem}.json" for stem in ("draft", "restored", latest, latest + 1)]
        before = {path: path.read_bytes() if path.is_file() else None for path in paths}

        def undo() -> None:
            for path, contents in before.items():
                if contents is None:
                    path.unlink(missing_ok=True)
                elif not path.is_file() or path.read_bytes() != contents:
                    with atomic_write(path) as temporary:
                        temporary.write_bytes(contents)

        return undo

    @property
    def latest(self) -> Version | None:
        return self.get(numbers[-1]) if (numbers := self._numbers()) else None

    @property
    def current(self) -> int | None:
        """The number of the version that was published or restored last."""
        return restored.number if (restored := self.restored) else max(self._numbers(), default=None)

    def staying(self, inputs: Version) -> Version | None:
        """The restored version, unless the source or the config has changed since."""
        restored = self.restored
        return (
            self.get(restored.number)
            if restored and restored.source == inputs.source and inputs.config in restored.configs
            else None
        )

    def extended_draft(self, inputs: Version, assets: dict[str, AssetResult]) -> Version:
        """The results of one run, and those of earlier runs that agree with them. Nothing is saved."""
        draft, fresh = self.draft, inputs.model_copy(update={"assets": assets})
        return (
            fresh.model_copy(update={"assets": draft.assets | assets}) if draft and draft.agrees_with(fresh) else fresh
        )

    def record(self, draft: Version) -> int | None:
        """Save the draft, and give the number of the version that it has begun or added to, if any."""
        self.save(draft)
        if not any(asset.files for name, asset in draft.assets.items() if role_of(name) in (COPY, PREDICTIONS)):
            return None
        latest = self.latest
        if latest and draft.agrees_with(latest):
            version = latest.model_copy(update={"assets": latest.assets | draft.assets})
        else:
            made = {"time": datetime.now(UTC), "release": installed_version("tree-assets")}
            version = draft.model_copy(update=made | {"number": latest.number + 1 if latest else 1})
        if version != latest:
            self.save(version)
        self.set_restored(None)
        return version.number

    def withdrawal_of(self, version: Version) -> int | None:
        """The number of a withdrawn version that has the same inputs as this one, or the same copy."""
        for barred in (barred for barred in self if barred.withdrawn):
            if barred.has_inputs_of(version) or (barred.copy_files and barred.copy_files == version.copy_files):
                return barred.number
        return None

    def stored(self, version: Version) -> dict[str, Entry] | None:
        """The version's entries by step, or None if the store has lost one."""
        found = {step: entry for step, key in version.entries.items() if (entry := self._store.find(key))}
        return found if len(found) == len(version.entries) else None

    def is_kept(self, version: Version) -> bool:
        """Whether `clean` has left its entries. Unlike `stored`, this reads none of them."""
        return all(map(self._store.has, version.entries.values()))

    def keys_to_keep(self, count: int) -> set[str]:
        """The entries of the last `count` versions that are not withdrawn, and of one that is restored."""
        versions, current = [version for version in self if not version.withdrawn], self.current
        kept = versions[max(len(versions) - count, 0) :] + [
            version for version in versions if version.number == current
        ]
        return {key for version in kept for key in version.entries.values()}

    def _numbers(self) -> list[int]:
        return sorted(int(path.stem) for path in self._folder.glob("*.json") if re.fullmatch("[1-9][0-9]*", path.stem))


def write_json(path: Path, record: BaseModel) -> None:
    """Write a record so that neither a kill nor a power cut leaves half of it."""
    with atomic_write(path) as temporary, temporary.open("w", encoding="utf-8") as file:
        file.write(record.model_dump_json(indent=1))
        file.flush()
        os.fsync(file.fileno())


def read_json(path: Path, kind: type[Record], remedy: str = _REMEDY) -> Record | None:
    """The record, or None if there is no such file. A damaged one is an error."""
    try:
        return kind.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return None
    except OSError as error:
        raise _damaged(path, str(error.strerror), remedy) from None
    except ValidationError as error:
        raise _damaged(path, error.errors()[0]["msg"], remedy) from None


def _damaged(path: Path, reason: str, remedy: str = _REMEDY) -> TreeAssetsError:
    return TreeAssetsError(f"The version record {path} is damaged ({reason}). {remedy}")
