"""The measures agree with slow, literal versions, and cope with any table."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.stats.contingency import association
from sklearn.metrics import roc_auc_score

from tests.quality.simulated import assessed, having, judged, shoppers
from tree_assets.core.records import read_record, write_record
from tree_assets.quality.chance import WARNING_RISK, moved
from tree_assets.quality.measures import Quality
from tree_assets.quality.report import render_report
from tree_assets.quality.samples import Reservoir


def test_the_attack_is_the_auc_of_distances_between_ranks():
    rng = np.random.default_rng(0)
    source = pd.DataFrame(rng.normal(size=(500, 3)), columns=list("abc"))
    copy = source[100:] + rng.normal(0, 0.15, (400, 3))
    places = [source.rank(), copy.apply(lambda c: np.interp(c, np.sort(source[c.name]), np.arange(1, 501)))]
    expected = roc_auc_score(source.index >= 100, -cdist(*places).min(axis=1))
    assert 0.6 < expected < 0.95
    assert assessed(source, copy).membership.value == pytest.approx(expected, abs=0.002)


def test_shapes_pairs_and_links_are_those_of_the_textbook():
    source, copy = (shoppers(3000, seed).assign(old=lambda rows: rows["age"] > 50) for seed in (0, 1))
    copy = copy[copy["age"] > 25]
    fidelity = assessed(source[["plan", "old"]], copy[["plan", "old"]], holdout=0).fidelity

    def distance(columns):
        real, fake = (side.value_counts(columns, normalize=True) for side in (source, copy))
        return real.sub(fake, fill_value=0).abs().sum() / 2

    assert [shape.value for shape in fidelity.shapes] == pytest.approx([distance("plan"), distance("old")])
    assert fidelity.pairs.mean_error == pytest.approx(distance(["plan", "old"]))
    assert fidelity.pairs.real_links[0, 1] == pytest.approx(
        association(pd.crosstab(source["plan"], source["old"])), abs=0.01
    )
    numbers = ["age", "income", "refunds"]
    links = assessed(source[numbers], copy[numbers], holdout=0).fidelity.pairs.synthetic_links
    assert links == pytest.approx(copy[numbers].corr("spearman").to_numpy(), abs=0.01)


@pytest.mark.parametrize("rows", [50, 200, 5000])
@pytest.mark.parametrize("cells", [2, 6, 20])
def test_like_samples_exceed_the_allowance_about_as_often_as_the_risk(rows, cells):
    left, right = np.random.default_rng(0).multinomial(rows, np.full(cells, 1 / cells), (2, 5000))
    distances, chances = moved(left, right, tries=1)
    assert 0 < (distances > chances).mean() < 4 * WARNING_RISK


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(st.integers(0, 60), max_size=5))
def test_a_reservoir_keeps_the_same_rows_however_they_are_batched(cuts):
    rows, (whole, parts) = np.arange(60.0)[:, None], (Reservoir(10, 1, np.random.default_rng(0)) for _ in range(2))
    whole.add(rows)
    for batch in np.split(rows, sorted(cuts)):
        parts.add(batch)
    assert len(np.unique(parts.rows)) == 10 and (parts.rows == whole.rows).all()


def test_batches_change_no_figure_and_the_result_is_a_record(tmp_path):
    source, copy = shoppers(400), shoppers(400, seed=1)
    whole = assessed(source, copy, target="churned")
    write_record(assessed(source, [copy[:150], copy[150:]], target="churned"), tmp_path)
    stored = read_record(Quality, tmp_path)
    assert stored.headline == whole.headline and stored.fidelity.spreads == whole.fidelity.spreads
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
    "level": lambda rng, n: pd.Categorical(rng.zipf(1.5, n).astype(str)),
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
    verdicts = judged(quality)
    ran = [verdict for verdict in verdicts.values() if verdict.status != "skipped"]
    assert np.isfinite([(verdict.figure, verdict.threshold) for verdict in ran]).all()
    assert not having("failed", verdicts) & {"membership", "shapes", "detection"}
    for spread in quality.fidelity.spreads if quality.fidelity else ():
        bins = spread.histogram.real if spread.histogram else []
        assert sum(bins) + sum(bar.real for bar in spread.bars) == pytest.approx(1)
    assert "All checks" in render_report("any", list(verdicts.values()), quality=quality)
