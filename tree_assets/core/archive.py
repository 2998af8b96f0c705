"""Saved models: one record in a zip file, with a header that says what it is."""

import json
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.files import atomic_write
from tree_assets.core.records import Migration, read_record, write_record

T = TypeVar("T")

FORMAT_VERSION = 3
MAX_UNPACKED_BYTES = 8 << 30
_HEADER = "tree-assets.json"
_CORRUPTION_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    LookupError,
    TypeError,
    ValueError,
    RuntimeError,
)


def save_model(path: str | Path, kind: str, record: object) -> None:
    """Write a record atomically, in the current format. `kind` names the class that loads it."""
    with atomic_write(Path(path)) as temporary, zipfile.ZipFile(temporary, "w", zipfile.ZIP_DEFLATED) as archive:
        # Leaving out the timestamp makes the same model give the same bytes.
        archive.writestr(zipfile.ZipInfo(_HEADER), json.dumps({"kind": kind, "format": FORMAT_VERSION}))
        write_record(record, archive)


def load_model(path: str | Path, kind: str, record_type: type[T], migrations: Sequence[Migration] = ()) -> T:
    """Open a saved model of any released format. `migrations[n]` leads from format n + 1 to the next."""
    try:
        with zipfile.ZipFile(path) as archive:
            version = _checked_format(archive, path, kind)
            return read_record(record_type, zipfile.Path(archive), migrations[version - 1 :])
    except TreeAssetsError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        if error.strerror:
            raise TreeAssetsError(f"Cannot read {path}: {error.strerror}.") from None
        raise TreeAssetsError(f"{path} is damaged: a part is missing. Save the model again.") from error
    except MemoryError:
        raise TreeAssetsError(f"{path} needs more memory than there is. It may be damaged.") from None
    except _CORRUPTION_ERRORS as error:
        raise TreeAssetsError(f"{path} is damaged, or is not a saved {kind}. Save the model again.") from error


def _checked_format(archive: zipfile.ZipFile, path: str | Path, kind: str) -> int:
    if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
        raise TreeAssetsError(
            f"{path} unpacks to more than {MAX_UNPACKED_BYTES >> 30} GiB, the limit of a saved model."
        )
    if archive.testzip():
        raise zipfile.BadZipFile("a checksum differs")
    header = json.loads(archive.read(_HEADER))
    if header["format"] > FORMAT_VERSION:
        raise TreeAssetsError(
            f"{path} has format {header['format']}, and this release reads up to {FORMAT_VERSION}. Upgrade tree-assets."
        )
    if header["kind"] != kind:
        raise TreeAssetsError(f"{path} holds a {header['kind']}, not a {kind}. Open it with that class's load.")
    return header["format"]
