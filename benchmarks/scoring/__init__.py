"""The benchmarks' own scorers. Each benchmark also takes a file with a function of the same signature in its place."""

import runpy
import sys
from collections.abc import Callable
from pathlib import Path

from benchmarks.results import Result

Scorer = Callable[..., Result]


def chosen_scorer(path: Path | None, default: Scorer) -> Scorer:
    """The function in the file that has the name of `default`, or without a file, that one."""
    if not path:
        return default
    sys.path.append(str(path.parent))  # It may import its neighbours.
    return runpy.run_path(str(path))[default.__name__]
