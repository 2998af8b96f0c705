"""A single simulated time series keeps each time once, with its autocorrelation and seasons."""

import json

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.signal import lfilter

from tests.copies import fitted
from tests.workspace import Workspace, command
from tree_assets import Synthesizer, TreeAssetsError
from tree_assets.constraints.enforcement.timeline import Timeline
from tree_assets.schema.table import infer_schema

DAYS = pd.bdate_range("2019-01-01", periods=780)


@pytest.fixture(scope="module")
def shop():
    rng = np.random.default_rng(0)
    noise = lfilter([1], [1, -0.8], rng.normal(0, 6, len(DAYS)))
    visits = (200 + 25 * np.cos(2 * np.pi * DAYS.day_of_year / 365) + 30 * (DAYS.day_of_week == 4) + noise).astype(int)
    offer = np.cumsum(rng.random(len(DAYS)) < 0.1) % 2 == 1
    return pd.DataFrame(
        {"day": DAYS, "visits": visits, "sales": visits * 2.5, "offer": offer.astype(int), "year": DAYS.year}
    )


@pytest.fixture(scope="module")
def model(shop):
    return fitted(shop.sample(frac=1, random_state=0), order_by="day")


def test_each_day_comes_once_with_the_autocorrelation_and_the_seasons(shop, model):
    copy = model.sample()
    assert copy["day"].equals(shop["day"]) and (copy["sales"] == 2.5 * copy["visits"]).all()
    for lag in (1, 5):
        assert copy["visits"].autocorr(lag) == pytest.approx(shop["visits"].autocorr(lag), abs=0.08)
    assert copy["offer"].autocorr() > 0.65 and set(copy["offer"]) == {0, 1}
    for part in (DAYS.month, DAYS.day_of_week):
        assert (copy["visits"] - shop["visits"]).groupby(part).mean().abs().max() < 12
    assert (copy["visits"] == shop["visits"]).mean() < 0.1


def test_a_longer_copy_goes_on_past_the_end_and_a_saved_model_draws_the_same(model, tmp_path):
    copy = model.sample(1_300)
    assert list(copy["day"]) == list(pd.bdate_range(DAYS[0], periods=1_300))
    assert (copy["year"] == copy["day"].dt.year).all()
    later = copy.iloc[len(DAYS) :].groupby(copy["day"].dt.month)["visits"].mean()
    assert later[1] - later[7] > 25
    model.save(tmp_path / "model.zip")
    assert Synthesizer.load(tmp_path / "model.zip").sample(20).equals(model.sample(20))
    assert [len(model.sample(rows)) for rows in (0, 1)] == [0, 1]


def test_a_running_total_adds_up_by_year_and_month():
    flow = np.random.default_rng(0).integers(-40, 60, 120)
    months = pd.DataFrame({"year": np.arange(120) // 12 + 2001, "month": np.arange(120) % 12 + 1})
    copy = fitted(months.assign(stock=500 + flow.cumsum(), flow=flow), order_by=["year", "month"]).sample()
    assert copy[["year", "month"]].equals(months) and (copy["stock"].diff() == copy["flow"])[1:].mean() > 0.97


@pytest.mark.parametrize(
    "times",
    [
        pd.date_range("2001-01-31", periods=90, freq="ME"),
        pd.date_range("2001-01-01", periods=90, freq="QS"),
        pd.date_range("2001-01-03", periods=90, freq="7D"),
        pd.date_range("2021-03-01 09:00", periods=300, freq="bh"),
        pd.date_range("2021-03-20", periods=500, freq="h", tz="Europe/Oslo"),
        pd.date_range("2021-03-01 10:07", periods=700, freq="10min"),
        np.arange(90) * 5.0 + 1500,
    ],
)
def test_a_regular_step_is_kept_and_continued(times):
    column = infer_schema(pd.DataFrame({"at": times})).column("at")
    numbers = column.to_numbers(pd.Series(times))[:, None]
    timeline, _ = Timeline.fit(column, numbers[:-20], 5)
    assert np.array_equal(timeline.times(timeline.consecutive(len(times), np.random.default_rng(0))), numbers)


def test_scattered_events_keep_their_hours_and_none_of_their_times():
    rng = np.random.default_rng(0)
    seconds = (
        np.unique(rng.integers(0, 90, 3000) * 86_400 + rng.integers(8 * 3600, 18 * 3600, 3000)) + 86_400.0 * 18_000
    )
    column = infer_schema(pd.DataFrame({"at": pd.to_datetime(seconds, unit="s")})).column("at")
    timeline, _ = Timeline.fit(column, seconds[:, None], 5)
    drawn = timeline.times(timeline.consecutive(len(seconds), rng))[:, 0]
    assert (np.diff(drawn) > 0).all() and set(drawn % 86_400 // 3600) == set(range(8, 18))
    assert np.isin(drawn, seconds).mean() < 0.01 and abs(drawn.mean() - seconds.mean()) < 86_400


def test_what_cannot_work_is_refused(shop, model):
    for steering in ({"given": {"offer": 1}}, {"balance": "offer"}):
        with pytest.raises(TreeAssetsError, match="cannot be given or balanced"):
            model.sample(**steering)
    with pytest.raises(TreeAssetsError, match="cannot be imputed"):
        model.impute(shop)
    for frame, message in ((pd.concat([shop, shop]), "tells them apart with `entity`"), (shop.head(20), "needs 30")):
        with pytest.raises(TreeAssetsError, match=message):
            fitted(frame, order_by="day")


def test_with_nothing_declared_no_date_repeats(shop):
    model = fitted(shop)
    assert sorted(model.sample()["day"]) == list(DAYS)
    short = model.sample(156)["day"]
    assert short.is_unique and short.dt.day_of_week.nunique() == 5 and short.dt.year.nunique() == 3
    assert "unique [day]" in [invariant.text for invariant in model.fitted_.model.subject.invariants]


def test_init_writes_the_order_and_the_run_decides_on_privacy(shop, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    project = Workspace(tmp_path).with_rows(shop[["day", "visits", "offer"]].head(400))
    command("init", project.source, "--config", "new.yaml")
    assert yaml.safe_load((tmp_path / "new.yaml").read_text())["tables"]["customers"]["order_by"] == "day"

    result = project.configure(order_by="day", target=None, predict=False).run()
    assert result.exit_code == 0 and "denoisers" not in result.output, result.output
    assert list(pd.to_datetime(project.copy()["day"])) == list(DAYS[:400])
    assert json.loads((project.output / "metrics.json").read_text())["passed"]

    result = project.configure(order_by="day", synthesize={"balance": "offer"}).run()
    assert result.exit_code == 2 and "cannot work" in " ".join(result.output.split())
