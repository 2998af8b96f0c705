"""Public data for the benchmarks. Each data set is fetched and prepared on first use, and then read from a folder."""

import argparse
import tempfile
from pathlib import Path

FOLDER = Path(tempfile.gettempdir(), "tree-assets-data")
_CONTENTS = {"data": "tables", "databases": "databases"}


def add_folders(parser: argparse.ArgumentParser, *flags: str) -> None:
    """Add `--data`, `--databases` or both."""
    for flag in flags:
        parser.add_argument(f"--{flag}", type=Path, default=FOLDER, help=f"where the public {_CONTENTS[flag]} are kept")
