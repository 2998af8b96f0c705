"""Records on disk. A record is a frozen dataclass of JSON values, arrays, frames and other records.

A record is written as `record.json`, in which each array and frame is the name of a file beside it. A model
has thousands of small arrays, so those of one dtype share a file, and each has its place in that file too.
Reading checks it against the annotations and runs no code from the files. The store and saved models share this format.
"""

import json
import math
import zipfile
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Annotated, Any, TypeVar, cast

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from pydantic import ConfigDict, PlainSerializer, PlainValidator, TypeAdapter

T = TypeVar("T")
Folder = Path | zipfile.Path
Json = dict[str, Any]
Migration = Callable[[Json], Json]  # converts a record's JSON from one format to the next

_MIN_MAPPED_BYTES = 1 << 20  # Each memory map holds a file open, so small arrays are simply read.
_MAX_PACKED_BYTES = 1 << 16


class _Writer:
    """Gathers the files of a record while its JSON is written."""

    def __init__(self) -> None:
        self.files: dict[str, Callable[[Any], object]] = {}
        self._packed, self._sizes = defaultdict[str, list[np.ndarray]](list), Counter[str]()

    def frame(self, frame: pd.DataFrame) -> str:
        return self._file("parquet", frame.to_parquet)

    def array(self, values: np.ndarray) -> str | tuple[str, int, tuple[int, ...]]:
        values = np.asarray(values)
        if values.nbytes > _MAX_PACKED_BYTES or values.dtype.kind not in "biuf" or np.isfortran(values):
            return self._file("npy", lambda file: np.save(file, values, allow_pickle=False))
        name = f"{values.dtype.name}.npy"
        self.files[name] = lambda file: np.save(file, np.concatenate(self._packed[name]))
        self._packed[name].append(values.ravel())
        self._sizes[name] += values.size
        return name, self._sizes[name] - values.size, values.shape

    def _file(self, suffix: str, write: Callable[[Any], object]) -> str:
        self.files[name := f"{len(self.files)}.{suffix}"] = write
        return name


class _Reader:
    """Opens the files that a record's JSON names."""

    def __init__(self, folder: Folder) -> None:
        self._folder, self._packed = folder, dict[str, np.ndarray]()

    def frame(self, name: Any) -> pd.DataFrame:
        with self._path(name).open("rb") as file:
            # `pd.read_parquet` plans a scan of a dataset, which takes several times as long as reading a small file.
            return pq.ParquetFile(file).read(use_threads=False).to_pandas(use_threads=False)

    def array(self, place: Any) -> np.ndarray:
        match place:
            case [str(name), int(start), list(shape)]:
                if name not in self._packed:
                    self._packed[name] = _read_array(self._path(name))
                return self._packed[name][start : start + math.prod(map(int, shape))].reshape(shape).copy()
        return _read_array(self._path(place))

    def _path(self, name: Any) -> Folder:
        if not isinstance(name, str) or Path(name).name != name:
            raise ValueError("expected the name of a file in the record's folder")
        return self._folder / name


def write_record(record: Any, folder: Path | zipfile.ZipFile) -> None:
    """Write `record.json`, and the files of the record's arrays and frames."""
    text = _adapter(record.__class__).dump_json((record,), context=(writer := _Writer()), warnings="error")
    writer.files["record.json"] = lambda file: file.write(text[1:-1])
    for name, write in writer.files.items():
        # `zipfile.Path` is avoided here, since it lists the whole archive for each file that it writes.
        with (folder / name).open("wb") if isinstance(folder, Path) else folder.open(name, "w") as file:
            write(file)


def read_record(kind: type[T], folder: Folder, migrations: Sequence[Migration] = ()) -> T:
    """Read a record, after passing its JSON through each of `migrations` in turn."""
    text = (folder / "record.json").read_bytes()
    for migrate in migrations:
        text = json.dumps(migrate(json.loads(text))).encode()
    return _adapter(cast(Any, kind)).validate_json(b"[%s]" % text, context=_Reader(folder))[0]


def renamed(record: Json, **old_names: str) -> Json:
    """A record's JSON with some fields renamed, each given as `new="old"`."""
    new_names = {old: new for new, old in old_names.items()}
    return {new_names.get(name, name): value for name, value in record.items()}


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    # Pydantic takes a config for a tuple but not for a bare dataclass, hence the tuple of one.
    return TypeAdapter(tuple[kind], config=ConfigDict(ser_json_inf_nan="constants"))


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


Array = Annotated[
    np.ndarray,
    PlainValidator(lambda place, info: info.context.array(place)),
    PlainSerializer(lambda values, info: info.context.array(values)),
]
Frame = Annotated[
    pd.DataFrame,
    PlainValidator(lambda name, info: info.context.frame(name)),
    PlainSerializer(lambda frame, info: info.context.frame(frame)),
]
