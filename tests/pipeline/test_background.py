"""The predictor's steps, computed in a second process while the run works on the copy."""

import signal
import sys
from contextlib import suppress

import psutil
import pytest

from tests.workspace import ENDLESS, read_until, started, wait_for
from tree_assets.pipeline import run
from tree_assets.pipeline import side_by_side as background
from tree_assets.pipeline.ops import prediction, synthesis

ALWAYS = """
from tree_assets.cli import main
from tree_assets.pipeline import run
run.is_worthwhile = lambda *_: True
main(["run"])
"""


@pytest.fixture
def processes(monkeypatch):
    """The background processes that runs start, which here they do for a table of any size, on any machine."""
    started_ones, start = [], background.Background

    def start_and_note(*arguments):
        started_ones.append(start(*arguments))
        return started_ones[-1]

    monkeypatch.setattr(background, "CELLS", range(10**9))
    monkeypatch.setattr(background, "effective_n_jobs", lambda n_jobs: 2 if n_jobs == -1 else n_jobs)
    monkeypatch.setattr(run, "Background", start_and_note)
    return started_ones


def test_the_results_and_what_is_shown_are_those_of_one_process(fresh, first_run, processes, monkeypatch):
    draw = synthesis.steps.draw

    def draw_when_the_predictor_is_done(*arguments, **size):
        assert processes[0]._process.wait(240) == 0
        return draw(*arguments, **size)

    monkeypatch.setattr(synthesis.steps, "draw", draw_when_the_predictor_is_done)
    monkeypatch.delattr(prediction.steps, "fit_sub_model")
    result = fresh.run()
    assert result.exit_code == 0, result.output
    assert result.steps("computed") == first_run[1].steps("computed")
    for name in ("predictor.zip", "predictions.parquet", "share/synthetic.parquet"):
        assert fresh.files()[name] == first_run[0].files()[name]


def test_the_run_itself_reports_an_error_of_the_predictor(done, processes):
    result = done.configure(synthesize={"rows": 250}, predict={"exclude": ["age", "spend", "country"]}).run()
    assert result.exit_code == 2 and "No column is left to predict from" in result.output
    assert len(done.copy()) == 250 and processes[0]._process.poll() is not None


@pytest.mark.parametrize(
    "change", [{}, {"predict": {"epochs": 3}}, {"predict": {"epochs": 3, "n_jobs": 1}, "synthesize": {"rows": 250}}]
)
def test_none_is_started_if_a_graph_is_cached_or_has_one_core(done, processes, change):
    assert done.configure(**change).run().exit_code == 0
    assert not processes


@pytest.mark.parametrize(("stop", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_it_ends_with_the_run(fresh, stop, code):
    fresh.configure(synthesize=ENDLESS, predict={"epochs": 10**8})
    with started([sys.executable, "-c", ALWAYS]) as process:
        read_until(process, "corrupted     computed")
        (child,) = [one for one in psutil.Process(process.pid).children() if background.__name__ in one.cmdline()]
        wait_for(child.nice)
        process.send_signal(stop)
        assert process.wait(120) == code
    with suppress(psutil.NoSuchProcess):
        wait_for(lambda: child.status() == psutil.STATUS_ZOMBIE, 60)
