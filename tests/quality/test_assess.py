"""`assess` copes with any table, in any batches."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.quality.simulated import assessed, checked, having, shoppers
from tree_assets.core.records import read_record, write_record
from tree_assets.quality.measures import CopyQuality
from tree_assets.quality.report import render_report


def test_batches_change_no_figure_and_the_result_is_a_record(tmp_path):
    source, copy = shoppers(400), shoppers(400, seed=1)
    whole = assessed(source, copy, target="churned")
    write_record(assessed(source, [copy[:150], copy[150:]], target="churned"), tmp_path)
    stored = read_record(CopyQuality, tmp_path)
    assert stored.headline == whole.headline and stored.lone.fidelity.distributions == whole.lone.fidelity.distributions
    assert all(type(figure) is float for figure in whole.headline.values()) and len(whole.headline) == 7


def test_memory_does_not_grow_with_the_copy():
    def peak(batches):
        tracemalloc.start()
        assessed(shoppers(100), (shoppers(10_000, seed) for seed in range(1, batches + 1)))
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(4) * 1.2 > peak(12)


MAKERS = {
    "tiny": lambda rng, n: rng.normal(size=n) * 1e-12,
    "huge": lambda rng, n: 1e15 + rng.integers(0, 50, n),
    "infinite": lambda rng, n: np.where(rng.random(n) < 0.1, np.inf, rng.normal(size=n)),
    "mostly empty": lambda rng, n: np.where(rng.random(n) < 0.9, np.nan, rng.normal(size=n)),
    "empty": lambda rng, n: np.full(n, np.nan),
    "constant": lambda rng, n: np.full(n, 7),
    "flag": lambda rng, n: pd.array(rng.choice([True, False, None], n), dtype="boolean"),
    "category": lambda rng, n: pd.Categorical(rng.zipf(1.5, n).astype(str)),
    "day": lambda rng, n: pd.to_datetime(rng.integers(18_000, 19_000, n), unit="D"),
    "moment": lambda rng, n: pd.to_datetime(rng.integers(0, 10**5, n), unit="s", utc=True).tz_convert("Europe/Oslo"),
    "wait": lambda rng, n: pd.to_timedelta(rng.integers(-500, 5000, n), unit="s"),
    "email": lambda rng, n: [f"person{number}@mail.example" for number in rng.integers(10**9, size=n)],
}


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.lists(st.sampled_from(list(MAKERS)), min_size=1, max_size=5, unique=True),
    st.sampled_from([10, 30, 300]),
    st.sampled_from([1, 10, 300]),
    st.sampled_from([0, 0.2]),
)
def test_any_table_gets_finite_figures_and_a_report(names, rows, copy_rows, holdout):
    rng = np.random.default_rng(0)
    source, copy = (pd.DataFrame({name: MAKERS[name](rng, count) for name in names}) for count in (rows, copy_rows))
    quality = assessed(source, copy, holdout=holdout, target=names[0])
    verdicts = checked(quality)
    ran = [verdict for verdict in verdicts.values() if verdict.status != "skipped"]
    assert np.isfinite([(verdict.figure, verdict.threshold) for verdict in ran]).all()
    assert not having("failed", verdicts) & {"membership", "exact_values", "singling_out", "detection"}
    for distribution in quality.lone.fidelity.distributions if quality.lone.fidelity else ():
        bins = distribution.histogram.real if distribution.histogram else []
        assert sum(bins) + sum(bar.real for bar in distribution.bars) == pytest.approx(1)
    assert "All checks" in render_report("any", list(verdicts.values()), quality=quality)
