"""Temporary storage for the chunks of a table that may not fit in memory, for readers that make two passes."""

import pickle
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Generic, Self, TypeVar

import pyarrow as pa

T = TypeVar("T")

_MAX_BYTES_IN_MEMORY = 64 << 20


class Spool(Generic[T]):
    """A list whose items are compressed, and move to a file in `scratch` once they are large.

    The file has no name, so no other process can read or change it, and it is gone when this one ends.
    """

    def __init__(self, scratch: Path | None = None) -> None:
        self._file = SpooledTemporaryFile(_MAX_BYTES_IN_MEMORY, dir=str(scratch) if scratch else None)  # noqa: SIM115 (closed by `__exit__`)
        self._index: list[tuple[int, int, int]] = []  # each item's offset, compressed size and original size

    def extend(self, items: Iterable[T]) -> None:
        """Append all the items, or none of them if producing one raises."""
        added = []
        for item in items:
            data = pickle.dumps(item, pickle.HIGHEST_PROTOCOL)
            added.append((self._file.seek(0, 2), self._file.write(pa.compress(data, "lz4")), len(data)))
        self._index += added

    def __iter__(self) -> Iterator[T]:
        for offset, compressed_size, size in self._index:
            self._file.seek(offset)
            yield pickle.loads(pa.decompress(self._file.read(compressed_size), size, "lz4"))

    def __len__(self) -> int:
        return len(self._index)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()
