"""Object storage, through fsspec. Credentials come from each provider's usual environment, and never from a URL."""

import glob
import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from tree_assets.core.errors import TreeAssetsError

_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs", "abfs": "azure", "abfss": "azure", "az": "azure"}


@dataclass(frozen=True)
class ObjectUrl:
    """An object, a prefix or a glob in a bucket."""

    text: str

    def __str__(self) -> str:
        return self.text

    def __truediv__(self, name: object) -> "ObjectUrl":
        return ObjectUrl(f"{self.text}/{name}")

    @property
    def name(self) -> str:
        return self.text.rpartition("/")[2]

    @contextmanager
    def opened(self, verb: str) -> Iterator["ObjectStore"]:
        """Open the store that holds this URL. An error in the block is raised as "Cannot `verb` URL"."""
        from fsspec.core import url_to_fs

        scheme = self.text.partition(":")[0]
        try:
            # Caching is off, so that a sensor sees changes to the objects and to the credentials.
            files, key = url_to_fs(self.text, use_listings_cache=False, skip_instance_cache=True)
            yield ObjectStore(files, PurePosixPath(key))
        except TreeAssetsError:
            raise
        except ImportError:
            raise TreeAssetsError(f"{self} needs a driver. Run: pip install 'tree-assets[{_EXTRAS[scheme]}]'") from None
        except Exception as error:  # Each provider's client raises different exceptions.
            # A URL in the message loses its signature and its credentials.
            reason = re.sub(r"\?[^\s\"']*|(?<=//)[^/\s]*@", "", str(error).strip().partition("\n")[0])
            raise TreeAssetsError(f"Cannot {verb} {self}: {reason.rstrip('.') or type(error).__name__}.") from None


@dataclass(frozen=True)
class ObjectStore:
    """A provider's client, and the key that a URL names there, which starts with the bucket."""

    files: Any
    key: PurePosixPath

    def listing(self) -> dict[PurePosixPath, tuple[int, object]]:
        """The size and the entity tag of the object, or of each one under the prefix or matched by the glob."""
        if glob.has_magic(path := str(self.key)):
            found = self.files.glob(path, detail=True)
        else:  # Azure's `find` gives no details of a single object.
            found = {path: self.files.info(path)} if self.files.isfile(path) else self.files.find(path, detail=True)
        return {
            PurePosixPath(key): (metadata["size"], metadata.get("ETag") or metadata.get("etag"))
            for key, metadata in found.items()
            if metadata["type"] == "file" and not key.endswith("/")
        }

    def has(self, pattern: PurePosixPath) -> bool:
        """Whether any object matches the pattern. False if we have no permission to list them."""
        with suppress(PermissionError):
            return bool(self.files.glob(str(pattern)))
        return False

    def download(self, keys: list[PurePosixPath], folder: Path) -> None:
        """Copy each object to its key under the folder."""
        for key in keys:
            if not (path := (folder / key).resolve()).is_relative_to(folder.resolve()):
                raise TreeAssetsError(f"The object {key} has .. in its name. Rename it.")
            path.parent.mkdir(parents=True, exist_ok=True)
            self.files.get_file(str(key), str(path))

    def upload(self, path: Path, name: str) -> None:
        """Upload a file under this name. The provider shows the object only once it is complete."""
        self.files.put_file(str(path), str(self.key / name))

    def copy(self, name: str, new_name: str) -> None:
        """Copy an object to another name under the key, on the provider's side."""
        self.files.cp_file(str(self.key / name), str(self.key / new_name))

    def names(self) -> list[str]:
        """The names of all objects under the key."""
        return [key.relative_to(self.key).as_posix() for key in self.listing()]

    def version(self, name: str) -> object:
        """The entity tag of the object with this name under the key, or None if there is none."""
        with suppress(FileNotFoundError):
            metadata = self.files.info(str(self.key / name))
            return metadata.get("ETag") or metadata.get("etag")
        return None

    def sha256(self, name: str) -> str:
        """The digest of the object with this name under the key."""
        with self.files.open(str(self.key / name)) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def remove(self, name: str) -> None:
        """Delete the object with this name under the key."""
        self.files.rm_file(str(self.key / name))


def path_or_url(given: str | Path | ObjectUrl) -> Path | ObjectUrl:
    """Parse a local path or a URL in object storage. No error message quotes it, since it may hold a secret."""
    if isinstance(given, ObjectUrl):
        return given
    if not (parts := re.fullmatch(r"([\w+]{2,}):/+(.*?)/*", str(given))):
        return Path(given).expanduser()
    if parts[1].lower() not in _EXTRAS or not parts[2]:
        raise TreeAssetsError(
            "give a local path, or a URL in s3://, gs:// or abfs://. "
            "For a database, write {sql: QUERY, url_env: VARIABLE}."
        )
    if re.search(r"^[^/]*:|\?\w+=", parts[2]):
        raise TreeAssetsError("a URL must hold no credentials. Give them in the provider's environment variables.")
    return ObjectUrl(f"{parts[1].lower()}://{parts[2]}")
