"""A project in a folder, and the ways that users drive it."""

import re
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from click.testing import CliRunner

from tree_assets.cli import main
from tree_assets.quality.checks.catalogue import CHECKS

SMALL_SYNTHESIZER = {"timesteps": 3, "components": 2, "xgboost_params": {"n_estimators": 4}}
SMALL_ENSEMBLE = {"num_models": 2, "epochs": 10}
ENDLESS = {"timesteps": 2, "components": 2, "xgboost_params": {"n_estimators": 1_000_000}}
MADE_AT = re.compile(rb"\d{4}-\d\d-\d\d \d\d:\d\d UTC(?=, by tree-assets)")
TABLE_CHECKS = [name for name, check in CHECKS.items() if check.subject in ("source", "copy", "predictions")]
COMMAND = [sys.executable, "-m", "tree_assets"]


def customers(rows=300, seed=0):
    """Simulated."""
    rng = np.random.default_rng(seed)
    age = rng.integers(18, 80, rows)
    spend = pd.Series((age * rng.lognormal(0, 0.5, rows)).round(2))
    return pd.DataFrame(
        {
            "age": age,
            "spend": spend.mask(rng.random(rows) < 0.1),
            "country": rng.choice(["NO", "SE", "DK"], rows),
            "churned": age + rng.normal(0, 15, rows) > 60,
        }
    )


@dataclass
class Printed:
    exit_code: int
    output: str

    def steps(self, state):
        return set(re.findall(rf"^  (\w+) +{state} ", self.output, re.MULTILINE))


def command(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert "Traceback" not in result.output and "Stack Trace" not in result.output, result.output
    return Printed(result.exit_code, result.output)


class Workspace:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.config = self.folder / "tables.yaml"
        self.source = self.folder / "customers.csv"
        self.store = self.folder / ".tree_assets"
        self.output = self.folder / "output" / "customers"

    def with_rows(self, frame):
        frame.to_csv(self.source, index=False)
        return self

    def configure(self, synthesize=(), predict=(), project=(), **others):
        table = {
            "source": self.source.name,
            "target": "churned",
            "synthesize": synthesize is not False and SMALL_SYNTHESIZER | dict(synthesize),
            "predict": predict is not False and SMALL_ENSEMBLE | dict(predict),
        }
        self.config.write_text(yaml.safe_dump({"tables": {"customers": table | others}} | dict(project)))
        return self

    def run(self, *arguments):
        return command("run", self.config, *arguments)

    def materialize(self, instance, *names):
        """Run the table's job, or only some of its assets, as the UI does."""
        from dagster import AssetKey

        from tree_assets import build_definitions

        job = build_definitions(self.config).resolve_job_def("refresh_customers")
        selection = [AssetKey(["customers", name]) for name in names] or None
        return job.execute_in_process(instance=instance, asset_selection=selection, raise_on_error=False)

    def files(self, under=""):
        """Each file's bytes, less the time at which the shared report was made, in which alone two runs differ."""
        paths = (path for path in (self.output / under).rglob("*") if path.is_file())
        return {path.relative_to(self.output).as_posix(): MADE_AT.sub(b"", path.read_bytes()) for path in paths}

    def copy(self):
        return pd.read_parquet(self.output / "share" / "synthetic.parquet")

    def entries(self):
        return set(self.store.glob("tables/*/entries/*"))


def metadata(result):
    """Each asset that a Dagster run materialized, with its metadata."""
    made = (event.materialization for event in result.get_asset_materialization_events())
    return {one.asset_key.path[-1]: {name: entry.value for name, entry in one.metadata.items()} for one in made}


def failure(result):
    return " ".join(event.event_specific_data.error.to_string() for event in result.get_step_failure_events())


@contextmanager
def started(arguments, **options):
    """A process, with its output as text, which is stopped at the end of the block."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True} | options
    with subprocess.Popen(list(map(str, arguments)), **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def read_until(process, text):
    lines = []
    for line in process.stdout:
        lines.append(line)
        if text in line:
            return
    raise AssertionError(f"{text!r} was never printed:\n{''.join(lines)}")


def wait_for(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.25)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]
