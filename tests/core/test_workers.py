import threading
import time
from concurrent.futures import CancelledError

import pytest

from tree_assets.core.workers import Threads, stop_if_cancelled


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_results_come_in_order(n_jobs):
    assert list(Threads(n_jobs).map(pow, range(50), 2)) == [n**2 for n in range(50)]


def test_workers_do_not_run_far_ahead_of_the_reader():
    started = []
    results = Threads(2).map(started.append, range(1000))
    for _ in range(12):
        next(results)
    assert len(started) <= 24


def test_a_failure_stops_the_work_that_is_running():
    running, stopped = threading.Event(), threading.Event()

    def work(item):
        if item == 0:
            running.wait(30)
            raise KeyError(item)
        running.set()
        try:
            for _ in range(3000):
                stop_if_cancelled()
                time.sleep(0.01)
        except CancelledError:
            stopped.set()

    with pytest.raises(KeyError):
        list(Threads(2).map(work, [0, 1]))
    assert stopped.wait(30)
