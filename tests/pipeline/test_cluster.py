"""A real Dask scheduler and two worker processes, on loopback."""

import sys
from contextlib import ExitStack

import pytest

from tests.workspace import free_port, started, wait_for

distributed = pytest.importorskip("distributed")


@pytest.fixture
def cluster(tmp_path_factory):
    with ExitStack() as stack:
        local = stack.enter_context(distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None))
        address = local.scheduler_address
        start = [sys.executable, "-m", "dask", "worker", address, "--host=127.0.0.1", "--no-dashboard", "--no-nanny"]
        start += ["--nthreads=1", "--dashboard-address=127.0.0.1:0"]
        workers = {
            name: stack.enter_context(started([*start, "--name", name], cwd=tmp_path_factory.mktemp(name), stdout=None))
            for name in ("one", "two")
        }
        wait_for(lambda: len(local.scheduler.workers) == 2)
        yield local.scheduler, workers


class KillAWorker(distributed.SchedulerPlugin):
    """Once it has begun its first timestep."""

    def __init__(self, scheduler, workers):
        self.scheduler, self.workers, self.killed, self.finished = scheduler, workers, None, 0

    def transition(self, key, start, finish, *_, **__):
        if key.startswith("_call"):
            self.finished += finish == "memory"
            if finish == "processing" and not self.killed:
                self.killed = self.workers[self.scheduler.tasks[key].processing_on.name]
                self.scheduler.loop.call_later(0.2, self.killed.kill)


def test_the_result_is_a_local_runs_also_when_a_worker_is_killed(fresh, first_run, cluster):
    scheduler, workers = cluster
    scheduler.add_plugin(killer := KillAWorker(scheduler, workers))
    result = fresh.configure(project={"compute": {"dask": scheduler.address}}).run()
    assert result.exit_code == 0, result.output
    assert killer.killed.poll() is not None
    assert killer.finished >= 12  # the prior, three timesteps, the model's pool and refinements, and a batch of rows
    assert fresh.files() == first_run[0].files()


def test_an_unreachable_scheduler_is_named(done, monkeypatch):
    monkeypatch.setattr("tree_assets.pipeline.cluster.CONNECT_SECONDS", 0.2)
    address = f"tcp://127.0.0.1:{free_port()}"
    result = done.configure(synthesize={"rows": 50}, compute={"dask": address}).run()
    assert result.exit_code == 2
    assert f"Cannot reach a Dask scheduler at {address}" in result.output
