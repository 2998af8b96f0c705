"""Input just past each stated limit, under a cap on memory and time. Each must be refused, with exit code 2."""

import argparse
import sys
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measure import markdown, measure_command
from benchmarks.projects import COMMAND, write_config, write_table
from tree_assets.config.project import MAX_CONFIG_BYTES
from tree_assets.config.table import MAX_COPY_ROWS
from tree_assets.core.archive import MAX_UNPACKED_BYTES
from tree_assets.frames.limits import MAX_CATEGORIES, MAX_COLUMNS, MAX_ROWS

CAP_SECONDS = 30
CAP_KB = 2_000_000
LOAD = """
import sys, tree_assets
try:
    tree_assets.Synthesizer.load("model.zip")
except tree_assets.TreeAssetsError as error:
    print(error)
    sys.exit(2)
"""

Case = Callable[[Path], list[str]]  # prepares a folder, and returns the command to run there


def table(frame: Callable[[], pd.DataFrame], **options: object) -> Case:
    def prepare(folder: Path) -> list[str]:
        frame().to_parquet(folder / "t.parquet")
        write_config(folder / "tables.yaml", target=None, **options)
        return [*COMMAND, "run"]

    return prepare


def text(name: str, contents: Callable[[], str]) -> Case:
    def prepare(folder: Path) -> list[str]:
        (folder / name).write_text(contents())
        return [*COMMAND, "run", name]

    return prepare


def synthesizing(**options: object) -> Case:
    def prepare(folder: Path) -> list[str]:
        write_table(folder / "t.parquet", 10_000, 20)
        write_config(folder / "tables.yaml", synthesize=options)
        return [*COMMAND, "run"]

    return prepare


def saved_model(folder: Path) -> list[str]:
    with (
        zipfile.ZipFile(folder / "model.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("0.npy", "w", force_zip64=True) as member,
    ):
        for _ in range((MAX_UNPACKED_BYTES >> 24) + 1):
            member.write(bytes(1 << 24))
    return [sys.executable, "-c", LOAD]


def aliases() -> str:
    return "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


CASES: dict[str, Case] = {
    "rows, Parquet": table(lambda: pd.DataFrame({"x": np.zeros(MAX_ROWS + 1, np.int8)})),
    "rows, CSV": text("t.csv", lambda: "x,y\n" + "1,2\n" * (MAX_ROWS + 1)),
    "columns": table(lambda: pd.DataFrame(np.zeros((100, MAX_COLUMNS + 1))).add_prefix("x")),
    "levels of a category": table(
        lambda: pd.DataFrame({"x": np.arange(MAX_CATEGORIES + 1).repeat(30).astype(str)}),
        columns={"x": {"kind": "category"}},
    ),
    "the tensor on disk": synthesizing(noise_samples_per_row=500, timesteps=1000),
    "rows of the copy": synthesizing(rows=MAX_COPY_ROWS + 1),
    "rows of a workbook": synthesizing(rows=2_000_000, format="xlsx"),
    "bytes of a config": text("tables.yaml", lambda: "#" * (MAX_CONFIG_BYTES + 1)),
    "values of a config": text("tables.yaml", aliases),
    "a saved model": saved_model,
}


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    lines = []
    for name, prepare in CASES.items():
        with tempfile.TemporaryDirectory() as folder:
            capped = ["sh", "-c", f'ulimit -d {CAP_KB} && exec "$@"', "sh", *prepare(Path(folder))]
            cost = measure_command(capped, limit=CAP_SECONDS, cwd=Path(folder))
        said = cost.result.strip().rpartition("\n")[2].replace(f"{folder}/", "")
        lines.append({"past": name, "exit": cost.exit_code, "CPU s": cost.cpu, "peak MB": cost.peak_mb, "says": said})
    print(markdown(lines))
    sys.exit(any(line["exit"] != 2 or "Out of memory" in line["says"] for line in lines))


if __name__ == "__main__":
    main()
