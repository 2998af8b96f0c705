"""The detector sees what an analyst would, and nothing in a faithful copy."""

import numpy as np
import pandas as pd
import pytest

from tests.quality.simulated import assessed, checked, invoices, visits
from tree_assets.quality.encoder import OrdinalEncoder
from tree_assets.quality.fidelity.detection import detection
from tree_assets.schema.table import infer_schema


def bookings(rows, seed):
    rng = np.random.default_rng(seed)
    return invoices(rows, seed).assign(
        day=pd.bdate_range("2015-01-01", periods=2500)[rng.integers(2500, size=rows)],
        salary=100 * rng.integers(200, 2000, rows),
    )


SOURCE, FRESH = bookings(2000, 0), bookings(2000, 1)
NOISE = np.random.default_rng(2).integers(-3, 4, 2000)


@pytest.mark.parametrize(
    ("column", "shift", "least"),
    [("total", 4 * NOISE, 0.8), ("salary", NOISE, 0.85), ("day", pd.to_timedelta(NOISE, unit="D"), 0.6)],
)
def test_a_slight_shift_that_breaks_a_sum_a_step_or_a_calendar_is_detected(column, shift, least):
    found = assessed(SOURCE, FRESH.assign(**{column: FRESH[column] + shift})).lone.fidelity.detection
    assert found.value > least and column in found.columns


def test_a_faithful_copy_is_not_detected_even_where_entities_repeat_their_values():
    assert assessed(SOURCE, FRESH).lone.fidelity.detection.value == pytest.approx(0.5, abs=0.03)
    independent = visits(1500, seed=1, first=1000)[::5]
    assert assessed(visits(300), independent, entity="patient").lone.fidelity.detection.value < 0.62


def test_invented_labels_stand_for_rare_ones_and_do_not_disguise_a_real_row():
    def jobs(rows, prefix):
        return rows.assign(job=[f"{prefix} {row}" if row % 2 else f"clerk {row % 6}" for row in range(len(rows))])

    source, columns = jobs(invoices(1000), "rare"), {"job": {"kind": "label"}}
    verdicts = checked(assessed(source, jobs(invoices(1000, 1), "invented"), columns=columns))
    assert verdicts["detection"].figure < 0.56 and verdicts["shapes"].status == "passed"
    disguised = assessed(source, lambda train: train.replace("rare", "invented", regex=True), columns=columns)
    assert disguised.lone.copies.rate == 1


def test_rows_that_are_all_one_entitys_are_still_judged():
    real, entities = pd.DataFrame({"size": np.random.default_rng(0).normal(size=100)}), np.zeros(100, int)
    encoder = OrdinalEncoder.fit(infer_schema(real), real, 5)
    assert detection(encoder, encoder.transform(real), encoder.transform(real + 9), entities, entities).value > 0.9
