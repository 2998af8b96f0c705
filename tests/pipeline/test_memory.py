"""Freed memory goes back to the system while a step runs."""

import threading
from types import SimpleNamespace

import numpy as np

from tests.workspace import wait_for
from tree_assets.pipeline import memory


def test_memory_is_given_back_at_the_start_and_once_the_process_has_grown(monkeypatch):
    releases, threads = [], threading.active_count()
    pool = SimpleNamespace(release_unused=lambda: releases.append(threading.current_thread()))
    monkeypatch.setattr(memory.pa, "default_memory_pool", lambda: pool)
    monkeypatch.setattr(memory, "_GROWTH_BYTES", 20_000_000)
    held = []
    with memory.releasing_memory():
        assert releases == [threading.current_thread()]
        wait_for(lambda: held.append(np.ones(5_000_000)) or releases[1:], seconds=10)
    assert threading.active_count() <= threads
