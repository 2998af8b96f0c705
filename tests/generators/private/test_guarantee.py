"""The steps of the proof: sensitivity on neighbours, the account, the noise, and the audit."""

import ast
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq
from scipy.stats import norm

import tree_assets.generators.private
from benchmarks.audit import MECHANISMS, audit
from tests.generators.private.support import SHOP, Tape, people, shop, visits
from tree_assets import TreeAssetsError
from tree_assets.generators.private import bins, cells
from tree_assets.generators.private.curator import SUBJECT
from tree_assets.generators.private.measuring import measure
from tree_assets.generators.private.noise import Accountant
from tree_assets.relational.source.description import describe
from tree_assets.relational.source.options import LONE, DatabaseOptions
from tree_assets.synthesis.private_plan import make_plan

ODD = ["n/a", "31/12/1999", 1e300, -3.25, "2020-01-01T10:00:00.123456789+05:00", True, b"\xff", "a\0b", [1], None]


def measured(tables, frames, epsilon=3):
    database = describe(DatabaseOptions.parse({"tables": tables}), frames)
    plan = make_plan(database, [], {name: list(frame) for name, frame in frames.items()}, {})
    return measure(plan, frames, {name: frames[name] for name in database.public}, epsilon, 1e-6)


def with_rows(frame, rng, count, **fixed):
    """The frame with one more subject's rows scattered in it, whose cells are real ones or odd ones of any type."""
    cell = lambda name: ODD[rng.integers(len(ODD))] if rng.random() < 0.5 else frame[name].iloc[0]  # noqa: E731
    added = pd.DataFrame([{name: cell(name) for name in frame} for _ in range(count)], dtype=object).assign(**fixed)
    added.index = rng.uniform(-1, len(frame), count)
    return pd.concat([frame.astype(object), added]).sort_index().reset_index(drop=True)


def neighbours(source, rng):
    if source == "table":
        frame = people(800)
        return {LONE: {"target": "churned"}}, {LONE: frame}, {LONE: with_rows(frame, rng, 1)}
    if source == "histories":
        frame = visits(500)
        larger = with_rows(frame, rng, 300, patient="new")
        return {LONE: {"entity": "patient", "order_by": "day"}}, {LONE: frame}, {LONE: larger}
    frames, orders = shop(400), np.arange(40) + 10**6
    larger = frames | {
        "customers": with_rows(frames["customers"], rng, 1, id=1),
        "orders": with_rows(frames["orders"], rng, 40, id=orders, customer_id=1),
        "lines": with_rows(frames["lines"], rng, 200, order_id=orders.repeat(5), product_id=2, customer_id=1),
    }
    # The subject also has lines in the orders of others.
    larger["lines"] = pd.concat([larger["lines"], frames["lines"].assign(customer_id=1)], ignore_index=True)
    return SHOP, frames, larger


@pytest.mark.parametrize("source", ["table", "histories", "database"])
def test_one_subject_moves_no_input_of_a_mechanism_by_more_than_its_sensitivity(source):
    tables, frames, larger = neighbours(source, np.random.default_rng(0))
    tape, results, largest = Tape(), [], {}
    for side in (frames, larger):
        with tape.running():
            results.append(measured(tables, side))
    for (name, exact, arguments), (_, other, same) in zip(*tape.takes, strict=True):
        assert arguments == same
        if name == "threshold":
            moved = sum(abs(exact.get(key, 0) - other.get(key, 0)) for key in exact | other)
        else:
            moved = np.linalg.norm(exact - other, 2 if name == "counts" else np.inf) / arguments[0]
        largest[name] = max(largest.get(name, 0), moved)
    assert max(largest.values()) == largest["counts"] == 1 and largest["choice"] > 0.5 and "threshold" in largest
    assert repr(results[0]) == repr(results[1])


def test_the_charges_use_the_budget_and_are_within_what_an_exact_gaussian_allows():
    found = measured({LONE: {}}, {LONE: people(800)}, epsilon=1)
    rho, delta = sum(charge.rho for charge in found.charges), sum(charge.delta for charge in found.charges)
    assert 0.0235 < rho < 0.02437 and 0 < delta <= 1e-7
    for charge in found.charges:
        assert charge.rho == pytest.approx(1 / (2 * charge.scale**2))
    mu = (
        2 * rho
    ) ** 0.5  # One Gaussian mechanism with this ρ has this ε (Balle and Wang, 2018). No bound can be lower.
    exact = brentq(lambda e: norm.cdf(mu / 2 - e / mu) - np.exp(e) * norm.cdf(-mu / 2 - e / mu) - 1e-6 + delta, 0, 9)
    assert 0.9 < exact < 1


def test_the_accountant_adds_the_noise_that_it_charges_for_and_refuses_to_pass_the_budget():
    accountant = Accountant(1, 1e-6)
    first, second = (accountant.counts(np.zeros(4000), 1000, accountant.rho / 2.001, "zeros") for _ in range(2))
    assert first.std() == pytest.approx(1000 * accountant.charges[0].scale, rel=0.08)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.1
    for ask in (
        lambda: accountant.counts(np.zeros(1), 1, accountant.rho / 100, "more"),
        lambda: accountant.choice(np.zeros(2), 1, accountant.rho / 100, "more"),
        lambda: Accountant(1, 1e-6).threshold({}, 0.01, 1e-6, "more"),
    ):
        with pytest.raises(RuntimeError, match="would pass the privacy budget"):
            ask()


def test_a_value_of_four_subjects_is_never_found():
    frame = pd.DataFrame({"plan": ["free"] * 300 + ["rare"] * 4, "size": [1, 2] * 150 + [987_654] * 4})
    found = repr(measured({LONE: {}}, {LONE: frame}, epsilon=1000).tables)
    assert "free" in found and "rare" not in found and "987654" not in found


@pytest.mark.parametrize(
    "forms",
    [
        [[3, None], pd.array([3, None], "Int64"), ["3", ""], [b"3", None], np.array([3, np.nan], "float32")],
        [pd.to_datetime(["2020-02-03"]), ["2020-02-03"], [pd.Timestamp("2020-02-03").date()]],
        [[True], ["TRUE"], pd.Categorical([True])],
    ],
)
def test_a_cell_reads_the_same_whatever_the_dtype_of_its_column(forms):
    assert len({tuple(cells.texts(pd.Series(form))) for form in forms}) == 1


def test_a_repeated_parent_is_refused_since_it_could_take_over_anothers_rows():
    frames = shop(50)
    frames["orders"].loc[1, "id"] = 0
    with pytest.raises(TreeAssetsError, match=r"orders\(id\) repeats"):
        measured(SHOP, frames)


@pytest.mark.parametrize(
    ("keys", "subjects"),
    [
        ([Decimal(1234567890123456000 + step) for step in range(3)], 3),
        (["3", "3.0", 3.0, Decimal("3.00"), "2.50", 2.5], 2),
        (["7", "007", "7e0", "70", "12345678901234567890.0", "12345678901234567891.0"], 6),
    ],
)
def test_keys_are_one_subject_only_if_they_are_exactly_equal(keys, subjects):
    frame = pd.DataFrame({"id": pd.Series(keys, dtype=object), "plan": "free"})
    with (tape := Tape()).running():
        measured({LONE: {"entity": "id"}}, {LONE: frame})
    assert tape.takes[0][0][1].tolist() == [subjects * SUBJECT]


def test_a_key_that_is_written_as_a_float_finds_its_private_or_public_parent():
    frames = {name: frame.astype(str) for name, frame in shop(50).items()}
    frames["orders"]["customer_id"] += ".0"
    frames["products"]["id"] += ".0"
    lines = measured(SHOP, frames, epsilon=1000).tables["lines"]
    assert lines.total * lines.bound > len(frames["lines"]) / 2 and lines.attributes[0].shares[-1] < 0.05


def test_an_undeclared_range_of_dates_does_not_collapse():
    days = pd.date_range("2020-01-01", periods=1500)
    frames, spreads = {LONE: pd.DataFrame({"day": days, "visits": np.arange(1500) % 9})}, []
    for _ in range(5):
        day = measured({LONE: {}}, frames, epsilon=1).tables[LONE].attributes[0]
        low, high = np.interp([0.1, 0.9], np.r_[0, np.cumsum(day.shares[1:])], day.variable.edges)
        spreads.append(high - low)
    assert 900 < np.median(spreads) < 1700  # It is 1,200 in the rows.


def test_a_range_grows_over_faint_bins_only_while_rows_are_missing():
    deviations = np.array([0.3, -1, 2, 1, 2, 2, 1, 9, 0.5, -0.5])
    assert bins.widened(deviations, 7, 7, total=17) == (2, 7)
    assert bins.widened(deviations, 7, 7, total=9) == (7, 7)
    assert bins.widened(deviations, 2, 7, total=40) == (2, 7)


def test_no_other_module_reaches_into_the_curator_or_the_noise():
    for path in Path(tree_assets.generators.private.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Attribute) and node.attr.startswith("_") and not node.attr.endswith("__"):
                assert ast.unparse(node.value) == "self", f"{path.name}: {ast.unparse(node)}"


@pytest.mark.parametrize("name", MECHANISMS)
def test_the_audit_refutes_only_a_broken_mechanism(name):
    with MECHANISMS[name]():
        refuted = max(audit(epsilon=2, canaries=400).values())
    assert (refuted > 2) == (name != "as released"), refuted
