import gc
import os
import shutil

import pytest

from tests.workspace import Workspace, customers

os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
gc.set_threshold(50_000)  # as the command line does, since each full collection traces every imported object


@pytest.fixture
def instance():
    """A real Dagster instance. It is in memory, since one on disk opens a database anew for each event."""
    from dagster import DagsterInstance

    with DagsterInstance.ephemeral(settings={"telemetry": {"enabled": False}}) as instance:
        yield instance


@pytest.fixture
def fresh(tmp_path, monkeypatch):
    """A project with a small simulated table, which has never run."""
    monkeypatch.chdir(tmp_path)
    return Workspace(tmp_path).with_rows(customers()).configure()


@pytest.fixture(scope="session")
def first_run(tmp_path_factory):
    """That project, and what its first run printed. Tests only read it."""
    workspace = Workspace(tmp_path_factory.mktemp("first_run")).with_rows(customers()).configure()
    result = workspace.run("--junit", workspace.folder / "checks.xml")
    assert result.exit_code == 0, result.output
    return workspace, result


@pytest.fixture
def done(first_run, tmp_path, monkeypatch):
    """A copy of the project after its first run, to change at will."""
    monkeypatch.chdir(shutil.copytree(first_run[0].folder, tmp_path / "project"))
    return Workspace(tmp_path / "project")
