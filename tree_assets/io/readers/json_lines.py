"""JSON: an object on each line, or all of them in one array."""

import json
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

from tree_assets.core.errors import TreeAssetsError
from tree_assets.frames.limits import refuse_oversize
from tree_assets.io.readers.cells import Cells, TextTable, as_cells
from tree_assets.io.readers.streams import open_text

_ROWS_AT_ONCE = 20_000
Record = dict[str, Any]


def read_json_lines(path: Path, encoding: str | None, table: TextTable) -> list[str]:
    """Add JSON objects to `table` as rows, and return their keys. A key that an object lacks is an empty cell."""
    with open_text(path, encoding) as file:
        names = table.extend(_chunks(_unwrapped(_records(file))))
    if not names:
        raise TreeAssetsError("it is empty. Export it again.")
    table.point = "."
    return names


def _chunks(records: Iterator[Record]) -> Iterator[Cells]:
    names: dict[str, None] = {}
    while chunk := list(islice(records, _ROWS_AT_ONCE)):
        names |= dict.fromkeys(name for record in chunk for name in record)
        refuse_oversize(0, len(names), "it")
        yield {name: as_cells(record.get(name) for record in chunk) for name in names}


def _unwrapped(records: Iterator[Record]) -> Iterator[Record]:
    """The records, unwrapped if a single object holds them, as in `{"count": 9, "data": [...]}`."""
    head = list(islice(records, 2))
    arrays = [value for value in head[0].values() if value and _are_records(value)] if len(head) == 1 else []
    return iter(arrays[0]) if len(arrays) == 1 else chain(head, records)


def _records(file: TextIO) -> Iterator[Record]:
    for number, line in enumerate(file, 1):
        text = line.strip()
        if not text or text.startswith(("//", "```")):
            continue
        try:
            is_document = text.startswith("[") or text.endswith(("{", "["))
            value = json.loads(line + file.read() if is_document else text.removesuffix(","))
        except json.JSONDecodeError as error:
            raise TreeAssetsError(f"line {number + error.lineno - 1} is not JSON: {error.msg}. Correct it.") from None
        except RecursionError:
            raise TreeAssetsError(f"line {number} is nested too deeply.") from None
        if not _are_records(records := value if isinstance(value, list) else [value]):
            raise TreeAssetsError(f'line {number} is not an object. Write each row like {{"age": 41}}.')
        yield from records


def _are_records(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)
