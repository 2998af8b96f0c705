"""Records on disk. A record is a frozen dataclass of JSON values, arrays, frames and other records.

A record is written as `record.json`, in which each array and frame is the name of a file beside it.
Reading checks it against the annotations and runs no code from the files. The store and saved models share this format.
"""

import json
import math
import zipfile
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any, TypeVar, cast

import numpy as np
import pandas as pd
from pydantic import ConfigDict, PlainSerializer, PlainValidator, TypeAdapter

T = TypeVar("T")
Folder = Path | zipfile.Path
Json = dict[str, Any]
Migration = Callable[[Json], Json]  # converts a record's JSON from one format to the next

_MIN_MAPPED_BYTES = 1 << 20  # Each memory map holds a file open, so small arrays are simply read.


def write_record(record: Any, folder: Path | zipfile.ZipFile) -> None:
    """Write `record.json`, and a file for each array and frame in the record."""
    files: dict[str, Callable[[Any], object]] = {}
    text = _adapter(record.__class__).dump_json((record,), context=files, warnings="error")
    files["record.json"] = lambda file: file.write(text[1:-1])
    for name, write in files.items():
        # `zipfile.Path` is avoided here, since it lists the whole archive for each file that it writes.
        with (folder / name).open("wb") if isinstance(folder, Path) else folder.open(name, "w") as file:
            write(file)


def read_record(kind: type[T], folder: Folder, migrations: Sequence[Migration] = ()) -> T:
    """Read a record, after passing its JSON through each of `migrations` in turn."""
    text = (folder / "record.json").read_bytes()
    for migrate in migrations:
        text = json.dumps(migrate(json.loads(text))).encode()
    return _adapter(cast(Any, kind)).validate_json(b"[%s]" % text, context=folder)[0]


def renamed(record: Json, **old_names: str) -> Json:
    """A record's JSON with some fields renamed, each given as `new="old"`."""
    new_names = {old: new for new, old in old_names.items()}
    return {new_names.get(name, name): value for name, value in record.items()}


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    # Pydantic takes a config for a tuple but not for a bare dataclass, hence the tuple of one.
    return TypeAdapter(tuple[kind], config=ConfigDict(ser_json_inf_nan="constants"))


def _saved_by(suffix: str, write: Callable[[Any, Any], object]) -> PlainSerializer:
    def save(value: Any, info: Any) -> str:
        name = f"{len(info.context)}.{suffix}"
        info.context[name] = partial(write, value)
        return name

    return PlainSerializer(save)


def _loaded_by(read: Callable[[Folder], Any]) -> PlainValidator:
    def load(name: Any, info: Any) -> Any:
        if not isinstance(name, str) or Path(name).name != name:
            raise ValueError("expected the name of a file in the record's folder")
        return read(info.context / name)

    return PlainValidator(load)


def _read_array(path: Folder) -> np.ndarray:
    if isinstance(path, Path) and path.stat().st_size >= _MIN_MAPPED_BYTES:
        return np.asarray(np.load(path, mmap_mode="r", allow_pickle=False))
    with path.open("rb") as file:
        np.lib.format.read_magic(file)
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)  # Later versions are for thousands of fields.
        size = path.stat().st_size if isinstance(path, Path) else path.root.getinfo(path.at).file_size
        if math.prod(shape) * max(dtype.itemsize, 1) > size:  # NumPy would allocate the memory before it reads.
            raise ValueError("an array is larger than its file")
        file.seek(0)
        return np.lib.format.read_array(file, allow_pickle=False)


def _read_frame(path: Folder) -> pd.DataFrame:
    with path.open("rb") as file:
        return pd.read_parquet(file)


def _write_array(array: np.ndarray, file: Any) -> None:
    np.save(file, array, allow_pickle=False)


Array = Annotated[np.ndarray, _loaded_by(_read_array), _saved_by("npy", _write_array)]
Frame = Annotated[pd.DataFrame, _loaded_by(_read_frame), _saved_by("parquet", pd.DataFrame.to_parquet)]
