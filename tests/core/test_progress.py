from types import SimpleNamespace

import pytest

from tree_assets.core import progress
from tree_assets.core.progress import reporting_to, tracked


@pytest.fixture
def clock(monkeypatch):
    """A clock that moves only when a test moves it, and the reports that are made."""
    clock = SimpleNamespace(now=0.0, said=[])
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: clock.now))
    with reporting_to(clock.said.append):
        yield clock


@pytest.mark.parametrize(("seconds", "left"), [(5, "15 s"), (60, "3 min"), (3000, "2.5 h")])
def test_the_time_left_follows_from_the_sizes_that_are_done(clock, seconds, left):
    for _ in tracked([range(1000), range(3000)], 4000, "rows", len):
        clock.now += seconds
    assert clock.said == [f"1,000 of 4,000 rows done, about {left} left"]


def test_quick_items_are_reported_every_few_seconds(clock):
    for _ in tracked(range(10), 10, "columns"):
        clock.now += 0.5
    assert clock.said == ["4 of 10 columns done, about 3 s left", "8 of 10 columns done, about 1 s left"]


@pytest.mark.parametrize("batches", [1, 2])
def test_an_inner_loop_reports_until_the_outer_one_has_an_estimate(clock, batches):
    for _ in tracked(range(batches), batches, "batches"):
        for _ in tracked("ab", 2, "tables"):
            clock.now += 4
    of_several = ["1 of 2 tables done, about 4 s left for this part", "1 of 2 batches done, about 8 s left"]
    assert clock.said == (["1 of 2 tables done, about 4 s left"] if batches == 1 else of_several)


def test_an_inner_loop_breaks_a_long_silence(clock):
    for seconds in tracked([1, 10], 2, "batches", part="batch"):
        for _ in tracked("abcd", 4, "tables"):
            clock.now += seconds
    assert clock.said[-2:] == [
        "1 of 2 batches done, about 4 s left",
        "2 of 4 tables done, about 20 s left for this batch",
    ]


def test_a_loop_that_is_left_early_does_not_silence_the_next(clock):
    assert next(tracked("abc", 3, "batches")) == "a"
    for _ in tracked("ab", 2, "tables"):
        clock.now += 4
    assert clock.said == ["1 of 2 tables done, about 4 s left"]
