import numpy as np
import pytest

from tests.quality.simulated import checked
from tests.relational.simulated import visits
from tree_assets.quality.assess import assess
from tree_assets.quality.fidelity.dynamics import examples
from tree_assets.quality.measures import CopyQuality
from tree_assets.quality.report import render_report
from tree_assets.schema.options import TableOptions
from tree_assets.schema.table import infer_schema

SOURCE = visits(600).drop(columns=["number", "paid"])
FRESH = visits(600, seed=1).assign(patient_id=lambda own: "Q" + own["patient_id"])[SOURCE.columns]
IS_HELD_OUT = SOURCE["patient_id"] < "P00250"


def assessed(copy):
    schema = infer_schema(SOURCE, TableOptions.parse({"entity": "patient_id", "order_by": "day"}))
    return CopyQuality.alone(assess(SOURCE[~IS_HELD_OUT], SOURCE[IS_HELD_OUT], [copy], schema))


def shuffled(column):
    return FRESH.assign(**{column: np.random.default_rng(0).permutation(FRESH[column])})


def test_fresh_histories_pass_and_the_report_shows_some_as_text():
    quality = assessed(FRESH.assign(sex=FRESH["sex"].mask(FRESH["patient_id"] < "QP00003", "<b>")))
    verdicts = checked(quality)
    assert {verdicts[name].status for name in ("histories", "membership", "detection")} == {"passed"}
    [level] = [own for own in quality.lone.dynamics if own.column == "level"]
    assert level.real == pytest.approx(0.79, abs=0.04) and level.synthetic == pytest.approx(0.79, abs=0.04)
    page = render_report("visits", list(verdicts.values()), quality=quality)
    assert page.count("A synthetic history of") == 3 and "<b>&lt;b&gt;</b>" in page


def test_an_example_shows_bytes_that_are_no_text():
    frame = SOURCE.head(50).assign(scan=b"\x89PNG")
    schema = infer_schema(frame, TableOptions.parse({"entity": "patient_id", "order_by": "day"}))
    assert examples(frame, schema)[0].fixed["scan"] == "\\x89504e47"


@pytest.mark.parametrize(
    ("copy", "named"),
    [
        (shuffled("level"), "correlation of 'level'"),
        (shuffled("sex"), "how 'sex' changes"),
        (FRESH.groupby("patient_id").head(4), "the number of rows"),
        (FRESH.assign(day=FRESH["day"] + (FRESH["day"] - FRESH["day"].min())), "the gap in 'day'"),
    ],
)
def test_each_way_of_spoiling_a_history_is_named(copy, named):
    verdict = checked(assessed(copy))["histories"]
    assert verdict.status == "failed" and named in verdict.summary


def test_a_column_of_the_entity_gets_the_margin_of_its_entities_not_of_its_rows():
    errors = {own.columns[0]: own.standard_error for own in assessed(FRESH).lone.fidelity.marginals}
    lengths = FRESH.groupby("patient_id").size()
    assert errors["sex"] / errors["fee"] == pytest.approx(np.sqrt((lengths**2).sum() / lengths.sum()), rel=0.1)


def test_real_histories_are_found_under_noise_that_hides_each_row():
    rng, train = np.random.default_rng(0), SOURCE[~IS_HELD_OUT]
    copy = train.assign(patient_id="Q" + train["patient_id"])
    # Each history keeps its values, but no row keeps them together.
    for column in ("state", "level", "fee"):
        copy[column] = copy.groupby("patient_id")[column].transform(lambda own: rng.permutation(own.to_numpy()))
    quality = assessed(copy)
    by_row, by_history = quality.lone.attacks["membership"]
    assert by_history.value > max(by_row.value + 0.1, 0.7) and checked(quality)["membership"].blocks
