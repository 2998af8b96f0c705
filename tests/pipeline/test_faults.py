"""Faults that lose nothing. `benchmarks/faults.py` has the slow ones."""

import errno
import os
import re
import resource
import shutil
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.workspace import COMMAND, ENDLESS, command, customers, free_port, read_until, started
from tree_assets.pipeline.ops import source, synthesis
from tree_assets.store import Store, files_in


def test_damaged_entries_and_outputs_are_noticed_and_made_again(done):
    before, store = done.files(), Store(done.store, "customers")
    truncated, altered = (
        max(files_in(store.recall(name, name).folder), key=os.path.getsize) for name in ("denoisers", "binned")
    )
    truncated.write_bytes(truncated.read_bytes()[:-9])
    altered.write_bytes(altered.read_bytes()[::-1])
    (done.output / "predictions.parquet").write_bytes(b"")
    assert done.run().steps("computed") == {"denoisers", "binned"}
    assert done.files() == before


def test_a_stopped_run_resumes_from_its_finished_timesteps(fresh, first_run, monkeypatch):
    fitted, fit = [], synthesis.diffusion.fit_denoiser

    def fit_and_fail_once(*arguments):
        fitted.append(True)
        if len(fitted) == 3:
            raise MemoryError
        return fit(*arguments)

    monkeypatch.setattr(synthesis.diffusion, "fit_denoiser", fit_and_fail_once)
    assert "Out of memory" in fresh.configure(synthesize={"n_jobs": 1}).run().output
    assert fresh.run().exit_code == 0
    refits = int(re.search(r"over (\d+) fits|$", (fresh.output / "metrics.json").read_text())[1] or 1) - 1
    assert len(fitted) == 1 + 3 + 3 * refits  # the one that failed, and each timestep of each fit once
    assert fresh.files() == first_run[0].files()


@contextmanager
def files_of_at_most(size):
    """Writes past it fail as on a full disk. Python ignores the signal that comes with that."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_full_disk(done):
    before, entries = done.files(), done.entries()
    done.with_rows(customers(5000))
    with files_of_at_most(50_000):
        result = done.run()
    assert result.exit_code == 2
    assert "Cannot write to the store" in result.output
    assert (done.files(), done.entries()) == (before, entries)


@pytest.mark.parametrize("setting", ["output", "store"])
def test_a_folder_that_cannot_be_written(done, setting):
    result = done.configure(project={setting: "customers.csv/folder"}).run()
    assert result.exit_code == 2
    assert "Cannot write to" in result.output
    assert f"`{setting}`" in result.output


def test_output_on_another_disk(done, monkeypatch):
    before, replace = done.files(), Path.replace

    def replace_within_a_disk(path, target):
        if path.is_relative_to(done.store) != target.is_relative_to(done.store):
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", replace_within_a_disk)
    shutil.rmtree(done.output)
    assert done.run().exit_code == 0
    assert done.files() == before


@pytest.mark.parametrize("side", ["source", "destination"])
def test_a_database_that_is_down_gives_no_password_away(done, instance, monkeypatch, side):
    monkeypatch.setenv("DB_URL", f"postgresql+psycopg://me:hunter2@127.0.0.1:{free_port()}/crm")
    if side == "source":
        done.configure(source={"sql": "select 1", "url_env": "DB_URL"})
    else:
        done.configure(synthesize={"to": {"url_env": "DB_URL", "table": "copy"}})
    before, result = done.files(), done.run("--junit", "checks.xml")
    assert result.exit_code == 2
    assert "DB_URL" in result.output
    assert done.files() == before

    events = instance.all_logs(done.materialize(instance).run_id)
    assert "hunter2" not in result.output + repr(events)
    assert not any(b"hunter2" in path.read_bytes() for path in files_in(done.folder))


def test_a_source_that_changes_while_it_is_read(done, monkeypatch):
    read = source.read_in_batches

    def read_after_a_change(*arguments, **options):
        done.with_rows(customers(seed=2))
        return read(*arguments, **options)

    monkeypatch.setattr(source, "read_in_batches", read_after_a_change)
    before, entries = done.files(), done.entries()
    result = done.with_rows(customers(seed=1)).run()
    assert result.exit_code == 2
    assert "changed while it was read" in result.output
    assert (done.files(), done.entries()) == (before, entries)


def test_one_tables_failure_does_not_stop_the_others(done):
    done.config.write_text(done.config.read_text().replace("tables:", "tables:\n  absent: {source: absent.csv}"))
    shutil.rmtree(done.output)
    result = done.run()
    assert result.exit_code == 2
    assert "absent.csv does not exist" in result.output
    assert "share/synthetic.parquet" in done.files()


def test_a_tensor_past_the_limit_is_refused_before_either_graph_starts(fresh):
    result = fresh.configure(synthesize={"noise_samples_per_row": 10**9}).run()
    assert result.exit_code == 2
    assert "noise_samples_per_row" in result.output
    assert result.steps("computed") == {"raw"}


def test_runs_and_clean_take_turns_and_ctrl_c_ends_a_turn(done):
    before = done.files()
    shutil.copy(done.config, "small.yaml")
    done.configure(synthesize=ENDLESS, predict=False)
    with started([*COMMAND, "run"]) as first:
        read_until(first, "corrupted     computed")
        with started([*COMMAND, "run", "small.yaml"]) as second, started([*COMMAND, "clean", "small.yaml"]) as clean:
            read_until(second, "waiting for another run")
            read_until(clean, "Waiting for the run")
            first.send_signal(signal.SIGINT)
            assert [process.wait(120) for process in (first, second, clean)] == [130, 0, 0]
        assert "Traceback" not in first.stdout.read()
    assert command("run", "small.yaml").steps("computed") == set()
    assert done.files() == before
