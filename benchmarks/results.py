"""A file of results, one JSON object a line, so that a long benchmark can be run in pieces."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

Result = dict[str, Any]


def read_results(path: Path) -> list[Result]:
    """The latest result for each key, in order of first appearance."""
    lines = map(json.loads, path.read_text().splitlines()) if path.exists() else ()
    return list({json.dumps(line["key"]): line["key"] | line["figures"] for line in lines}.values())


def run_once(path: Path, key: Result, run: Callable[[], Result], again: bool = False) -> None:
    """Append the figures that `run` returns, unless the file already has some for this key."""
    if again or not any(key.items() <= result.items() for result in read_results(path)):
        line = json.dumps({"key": key, "figures": run()})
        with path.open("a") as file:
            print(line, file=file)
