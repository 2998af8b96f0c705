"""What the default preset adds to plain diffusion, each on a small simulated table that needs it."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp

from tests.copies import copy_of
from tree_assets import Synthesizer
from tree_assets.diffusion.options import SynthesizerOptions
from tree_assets.diffusion.space import fit_space

ROWS = 3000


@pytest.fixture(scope="module")
def business():
    rng = np.random.default_rng(0)
    bill, other, paid = rng.lognormal(7, 1, (3, ROWS)).round()
    visits, town = rng.poisson(1, ROWS), rng.integers(0, 30, ROWS)
    source = pd.DataFrame(
        {
            "bill": bill,
            "next_bill": np.where(rng.random(ROWS) < 0.3, bill, other),
            "paid": np.where(rng.random(ROWS) < 0.4, (paid + 50).round(-2), paid),
            "visits": visits,
            "minutes": (visits * rng.gamma(4, 3, ROWS)).round(1),
            "town": [f"town {number}" for number in town],
            "region": [f"region {number % 4}" for number in town],
        }
    )
    return source, copy_of(source, 6000, timesteps=6, candidates=2)


@pytest.mark.parametrize(
    "trait",
    ["minutes == 0", "bill == next_bill", "paid % 100 == 0"],
)
def test_exact_values_are_as_common_as_in_the_source(business, trait):
    source, copy = business
    assert copy.eval(trait).mean() == pytest.approx(source.eval(trait).mean(), abs=0.03)


def test_levels_that_never_meet_stay_apart(business):
    _, copy = business
    assert copy.eval("(minutes == 0) != (visits == 0) and visits < 4").sum() == 0


def test_a_column_that_another_determines_is_looked_up(business):
    source, copy = business
    assert set(copy["town"] + copy["region"]) == set(source["town"] + source["region"])


def test_the_critic_sharpens_an_edge_and_leaves_the_marginals_right():
    rng = np.random.default_rng(0)
    x, y = rng.random((2, 8000))
    source = pd.DataFrame({"x": x, "y": y})[(x * 4).astype(int) % 2 == (y * 4).astype(int) % 2]
    blurred = {"components": 3, "xgboost_params": {"n_estimators": 0}}
    plain, judged = (Synthesizer(**blurred, candidates=count).fit(source).sample(8000) for count in (1, 4))
    strays = [((own * 4).astype(int).sum(axis=1) % 2).mean() for own in (plain, judged)]
    assert strays[1] < 0.08 < 0.2 < strays[0]
    assert max(ks_2samp(judged[name], source[name]).statistic for name in source) < 0.03


def test_the_target_follows_its_finished_row():
    rng = np.random.default_rng(0)
    source = pd.DataFrame(rng.normal(size=(ROWS, 3)), columns=["a", "b", "c"]).eval("target = abs(a) > 1")
    copy = copy_of(source, target="target")
    assert copy.eval("target == (abs(a) > 1)").mean() > 0.98


def test_a_small_table_is_not_remembered():
    """Rows that the model saw are hardly nearer to the copy than rows that it did not."""
    nearer = []
    for seed in range(4):
        train, unseen = np.random.default_rng(seed).normal(size=(2, 200, 5))
        copy = Synthesizer(random_state=seed).fit(pd.DataFrame(train)).sample().to_numpy()
        seen, other = (np.linalg.norm(own[:, None] - copy, axis=2).min(axis=1) for own in (train, unseen))
        nearer.append((seen[:, None] < other).mean())
    assert np.mean(nearer) < 0.56


def test_the_extremes_of_a_small_table_get_no_outlying_scores():
    cells = np.random.default_rng(0).normal(size=(200, 1))
    _, ranked = fit_space(cells, [0], None, SynthesizerOptions().settings.encoding, np.random.default_rng(0))
    scores = ranked.middle().numbers
    assert np.abs(scores).max() < 3 and scores.std() == pytest.approx(1, abs=0.05)


def test_holes_that_go_together_keep_their_share_in_a_small_table():
    rng = np.random.default_rng(0)
    operated = rng.random(100) < 0.7
    source = pd.DataFrame(rng.normal(size=(100, 6))).where(np.tile(operated, (6, 1)).T).assign(operated=operated)
    copy = Synthesizer().fit(source).sample(2000)
    assert copy["operated"].mean() == pytest.approx(operated.mean(), abs=0.05)
    assert copy.notna().all(axis=1).equals(copy["operated"])


def test_numbers_that_were_once_single_precision_keep_their_decimals():
    rates = np.random.default_rng(0).normal(6, 2, 400).round(1).astype(np.float32).astype(float)
    copy = copy_of(pd.DataFrame({"rate": rates}))["rate"]
    assert np.allclose(copy, copy.round(1))
