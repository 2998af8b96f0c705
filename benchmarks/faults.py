"""The faults that are too slow for the tests, on simulated data. Each ends in the undisturbed result, or fails."""

import argparse
import random
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import yaml

from benchmarks.projects import COMMAND, step_seconds, write_config, write_table
from benchmarks.results import Result, read_results, run_once
from examples.demo_data import write_shop
from tree_assets.store import files_in

SMALL = {"synthesize": {"timesteps": 5, "noise_samples_per_row": 4}, "predict": {"num_models": 3}}
_MADE_AT = re.compile(rb"\d{4}-\d\d-\d\d \d\d:\d\d UTC")  # The shared report says when it was made.
Files = dict[str, bytes]


class Project:
    """Two versions of one table or database, with one store and one output folder."""

    def __init__(self, folder: Path, is_database: bool) -> None:
        self.folder = folder
        self.undisturbed: dict[str, Files] = {}
        for seed, version in enumerate(["new", "old"]):
            if is_database:
                write_shop(folder / f"{version}.sqlite", 200, seed)
                shop = {"source": f"{version}.sqlite", "synthesize": SMALL["synthesize"]}
                (folder / f"{version}.yaml").write_text(yaml.safe_dump({"keep": 1, "databases": {"t": shop}}))
            else:
                write_table(folder / f"{version}.parquet", 1500, 8, seed)
                write_config(folder / f"{version}.yaml", source=f"{version}.parquet", keep=1, **SMALL)
            start = time.perf_counter()
            self.run(version)
            self.seconds, self.undisturbed[version] = time.perf_counter() - start, self.files()
        self.command("clean", "old.yaml").communicate()
        self._old_entries = self.entries()

    def command(self, *arguments: str) -> subprocess.Popen[str]:
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen([*COMMAND, *arguments], cwd=self.folder, text=True, **output)

    def start(self, version: str) -> subprocess.Popen[str]:
        return self.command("run", f"{version}.yaml")

    def run(self, version: str) -> str:
        return finish(self.start(version))

    def files(self) -> Files:
        output = self.folder / "output"
        return {str(path.relative_to(output)): _MADE_AT.sub(b"", path.read_bytes()) for path in files_in(output)}

    def entries(self) -> dict[Path, int]:
        """When each was written."""
        return {
            path.parent: path.stat().st_mtime_ns for path in self.folder.glob(".tree_assets/**/entries/*/entry.json")
        }

    def forget_new(self) -> None:
        for entry in self.entries().keys() - self._old_entries.keys():
            shutil.rmtree(entry)

    def expect_whole_files(self) -> None:
        whole = self.undisturbed["old"].items() | self.undisturbed["new"].items()
        assert self.files().items() <= whole, "a file under output/ is neither the old one nor the new one"


def finish(process: subprocess.Popen[str]) -> str:
    printed = process.communicate()[0]
    assert process.returncode == 0, printed
    return printed


def killed(project: Project, number: int, hurry: float = 1) -> Result:
    project.forget_new()
    process = project.start("new")
    time.sleep(random.Random(number).uniform(0.1, 1) * project.seconds / hurry)
    process.kill()
    finished = step_seconds(process.communicate()[0])
    if process.returncode == 0:  # The run ended first.
        return killed(project, number, 1.2 * hurry)
    project.expect_whole_files()
    kept = project.entries()
    computed = step_seconds(project.run("new"))
    assert not finished.keys() & computed.keys() and kept.items() <= project.entries().items(), "work was done twice"
    assert project.files() == project.undisturbed["new"]
    return {"steps finished": len(finished)}


def at_once(project: Project, other: str) -> Result:
    """With `clean` too."""
    project.forget_new()
    processes = [project.start("new"), project.start(other)]
    time.sleep(project.seconds / 2)
    processes.append(project.command("clean", "new.yaml"))
    printed = list(map(finish, processes))
    assert project.files() in (project.undisturbed["new"], project.undisturbed[other])
    return {"steps computed": [len(step_seconds(text)) for text in printed[:2]]}


def interrupted(project: Project, after: str) -> Result:
    """Ctrl-C, a second into the step that follows `after`, on a table large enough for that to be long."""
    write_table(project.folder / "large.parquet", 100_000, 20)
    graphs = {"synthesize": False, "predict": {"epochs": 5000}} if after == "binned" else {"predict": False}
    write_config(project.folder / "large.yaml", source="large.parquet", **graphs)
    process = project.start("large")
    next(line for line in process.stdout or () if after in step_seconds(line) | step_seconds(line, "cached"))
    time.sleep(1)
    start = time.perf_counter()
    process.send_signal(signal.SIGINT)
    printed = process.communicate()[0]
    assert process.returncode == 130, printed
    project.expect_whole_files()
    return {"seconds to stop": round(time.perf_counter() - start, 1)}


FAULTS: dict[str, tuple[Callable[..., Result], list[object]]] = {
    "kill": (killed, list(range(20))),
    "at-once": (at_once, ["new", "old"]),
    "ctrl-c": (interrupted, ["corrupted", "prior", "binned"]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=Path("faults.jsonl"))
    parser.add_argument("--faults", nargs="+", choices=FAULTS, default=list(FAULTS))
    parser.add_argument("--again", action="store_true", help="run the chosen faults again, and replace them")
    parser.add_argument("--database", action="store_true", help="kill the runs of a database, not those of a table")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder), args.database)
        for name in args.faults:
            fault, cases = FAULTS[name]
            for case in cases:
                key = {"fault": name, "case": case, "database": args.database}
                run_once(args.results, key, partial(fault, project, case), args.again)
    print(*read_results(args.results), sep="\n")


if __name__ == "__main__":
    main()
