"""Holding the chunks of a table that may not fit in memory, for a reader that needs a second pass."""

import pickle
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Generic, Self, TypeVar

import pyarrow as pa

T = TypeVar("T")

_IN_MEMORY = 64 << 20  # bytes


class Spool(Generic[T]):
    """A list whose items are compressed, and move to a file in `scratch` once they are large.

    The file has no name, so no other process can read or change it, and it is gone when this one ends.
    """

    def __init__(self, scratch: Path | None = None) -> None:
        self._file = SpooledTemporaryFile(_IN_MEMORY, dir=str(scratch) if scratch else None)  # noqa: SIM115 (closed by `__exit__`)
        self._places: list[tuple[int, int, int]] = []  # each item's offset, its size there, and its size unpacked

    def extend(self, items: Iterable[T]) -> None:
        """Append all the items or, if making one of them raises, none."""
        places = []
        for item in items:
            data = pickle.dumps(item, pickle.HIGHEST_PROTOCOL)
            places.append((self._file.seek(0, 2), self._file.write(pa.compress(data, "lz4")), len(data)))
        self._places += places

    def __iter__(self) -> Iterator[T]:
        for offset, packed, size in self._places:
            self._file.seek(offset)
            yield pickle.loads(pa.decompress(self._file.read(packed), size, "lz4"))

    def __len__(self) -> int:
        return len(self._places)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()
