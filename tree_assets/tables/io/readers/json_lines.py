"""JSON Lines: an object on each line, or all of them in one array."""

import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import pandas as pd

from tree_assets.core.errors import TreeAssetsError
from tree_assets.tables.io.readers.cells import TextTable, as_text, open_text
from tree_assets.tables.limits import refuse_oversize

_ROWS_AT_ONCE = 20_000


def read_json_lines(path: Path, encoding: str | None) -> TextTable:
    """Read JSON objects as rows. A key that an object lacks is an empty cell."""
    chunks, rows = [], 0
    names: dict[str, None] = {}
    with open_text(path, encoding) as file:
        records = _records(file)
        while chunk := list(islice(records, _ROWS_AT_ONCE)):
            names |= dict.fromkeys(name for record in chunk for name in record)
            refuse_oversize(rows := rows + len(chunk), len(names), "it")
            chunks.append(pd.DataFrame({name: as_text(record.get(name) for record in chunk) for name in names}))
    if not names:
        raise TreeAssetsError("it is empty. Export it again.")
    frame = pd.concat(chunks, ignore_index=True)
    return TextTable({name: cells.fillna("").str.strip() for name, cells in frame.items()})


def _records(file: TextIO) -> Iterator[dict[str, Any]]:
    for number, line in enumerate(file, 1):
        text = line.strip()
        if not text or text.startswith(("//", "```")):
            continue
        try:
            records = json.loads(line + file.read()) if text.startswith("[") else [json.loads(text.removesuffix(","))]
        except json.JSONDecodeError as error:
            raise TreeAssetsError(f"line {number + error.lineno - 1} is not JSON: {error.msg}. Correct it.") from None
        except RecursionError:
            raise TreeAssetsError(f"line {number} is nested too deeply.") from None
        if not all(isinstance(record, dict) for record in records):
            raise TreeAssetsError(f'line {number} is not an object. Write each row like {{"age": 41}}.')
        yield from records
