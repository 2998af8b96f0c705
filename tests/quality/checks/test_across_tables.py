"""Each check across tables fails a copy that has its fault, and passes a fresh draw of the simulated market."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest

from tests.relational.market import TABLES, market
from tests.relational.shop import key
from tests.relational.simulated import visits
from tree_assets.quality.assess import assess_table
from tree_assets.quality.checks.database import check_across_tables
from tree_assets.quality.checks.histories import check_histories
from tree_assets.quality.checks.thresholds import Thresholds
from tree_assets.quality.databases.assess import assess_database
from tree_assets.quality.measures import DatabaseQuality, TableSize
from tree_assets.quality.records import Records
from tree_assets.relational.layout import TableLayout
from tree_assets.relational.source.description import describe
from tree_assets.relational.source.holdout import is_held_out
from tree_assets.relational.source.join_index import JoinIndex
from tree_assets.relational.source.options import DatabaseOptions
from tree_assets.relational.source.schemas import table_schema

CUSTOMERS, HOLDOUT = 2000, 0.4
DATABASE = describe(DatabaseOptions.parse({"subject": "customers", "tables": TABLES}), TABLES)
PASSED = dict.fromkeys(["keys", "subject_membership", "cardinality", "relations", "invented_tables"], "passed")


@dataclass
class TwoBatches:
    """A copy whose customers are split between two batches, which share the sellers."""

    parts: list
    shared: list = field(default_factory=lambda: ["sellers"])

    @classmethod
    def of(cls, frames):
        is_first = np.arange(len(frames["customers"])) % 2 == 0
        return cls([of_customers(frames, rows) for rows in (is_first, ~is_first)])

    def batches(self, name, columns=None):
        return (part[name] for part in self.parts[: 1 if name in self.shared else None])

    def joined(self, names):
        return ({name: part[name] for name in names} for part in self.parts)


def of_customers(frames, rows):
    customers = frames["customers"][rows]
    orders = frames["orders"][frames["orders"]["customer_id"].isin(customers["id"])]
    lines = frames["lines"][frames["lines"]["order_id"].isin(orders["id"])]
    kept = frames | {"customers": customers, "orders": orders, "lines": lines}
    return {name: frame.reset_index(drop=True) for name, frame in kept.items()}


@pytest.fixture(scope="module")
def real():
    return JoinIndex(DATABASE, market(CUSTOMERS))


@pytest.fixture(scope="module")
def check(real):
    schemas = {name: table_schema(DATABASE, name, frame) for name, frame in real.frames.items()}

    def verdicts(copy):
        quality = assess_database(real, copy, schemas, [], HOLDOUT, scale=1, seed=0)
        return {verdict.name: verdict for verdict in check_across_tables(quality, Thresholds())}

    return verdicts


@pytest.fixture
def fresh():
    return market(CUSTOMERS, seed=1)


def results(verdicts):
    return {name: verdict.result for name, verdict in verdicts.items()}


def test_a_fresh_draw_passes_all_four(check, fresh):
    assert results(check(TwoBatches.of(fresh))) == PASSED


@pytest.mark.parametrize(
    ("table", "column", "value", "summary"),
    [
        ("orders", "seller_id", 999, "orders(seller_id) -> sellers names no parent in 1 row."),
        ("customers", "email", "buyer0@mail.test", "customers(email) repeats in 1 row."),  # It is in the first batch.
        ("lines", "line", None, "lines(order_id, line) repeats in 1 row."),
    ],
)
def test_one_bad_key_in_the_last_batch_blocks(check, fresh, table, column, value, summary):
    copy = TwoBatches.of(fresh)
    copy.parts[-1][table].loc[0, column] = value
    verdicts = check(copy)
    assert results(verdicts) == PASSED | {"keys": "blocked"} and verdicts["keys"].summary == summary


def test_a_total_of_a_shared_table_is_checked_over_all_batches(real, fresh):
    rules = ["sellers.revenue == sum(orders.total)"]
    database = describe(DatabaseOptions.parse({"subject": "customers", "tables": TABLES, "rules": rules}), TABLES)
    (total,) = TableLayout(JoinIndex(database, real.frames), "orders", seed=0).declared
    schemas = {name: table_schema(DATABASE, name, frame) for name, frame in real.frames.items()}
    fresh["sellers"].loc[:2, "revenue"] += 1
    quality = assess_database(real, TwoBatches.of(fresh), schemas, [total], 0, scale=1, seed=0)
    assert quality.violations == {total.text: 3}


def test_the_training_subjects_under_new_keys_block(check, real):
    leak = of_customers(real.frames, ~is_held_out(real, "customers", HOLDOUT, 0))
    leak["customers"] = leak["customers"].assign(id=leak["customers"]["id"] + 10**6, email=None)
    leak["orders"]["customer_id"] += 10**6
    verdicts = check(TwoBatches.of(leak))
    assert (verdicts["keys"].result, verdicts["subject_membership"].result) == ("passed", "blocked")


def test_orders_that_go_to_a_few_customers_warn_of_cardinality(check, fresh):
    customers, orders = fresh["customers"], fresh["orders"]
    busy = customers.groupby("plan")["id"].transform(lambda ids: ids.to_numpy()[np.arange(len(ids)) // 4 * 4])
    orders["customer_id"] = orders["customer_id"].map(busy)
    verdict = check(TwoBatches.of(fresh))["cardinality"]
    assert verdict.result == "warning" and "orders(customer_id) -> customers" in verdict.summary


def test_a_parents_column_that_is_shuffled_warns_of_relations(check, fresh):
    has_orders = fresh["customers"]["id"].isin(fresh["orders"]["customer_id"])
    plans = fresh["customers"].loc[has_orders, "plan"]
    fresh["customers"].loc[has_orders, "plan"] = pd.Series(plans.sample(frac=1, random_state=0).array, plans.index)
    verdicts = check(TwoBatches.of(fresh))
    assert results(verdicts) == PASSED | {"relations": "warning"}
    assert "orders.wrapping" in verdicts["relations"].summary and "customers.plan" in verdicts["relations"].summary


@pytest.mark.parametrize(("is_shuffled", "status"), [(False, "passed"), (True, "failed")])
def test_children_that_are_shuffled_in_time_fail_histories_though_no_order_is_declared(is_shuffled, status):
    def clinic(seed):
        rows = visits(300, seed)[["patient_id", "day", "paid"]]  # `paid` is a running total.
        return {"patients": rows[["patient_id"]].drop_duplicates(), "visits": rows}

    tables = {"patients": {"primary_key": "patient_id"}, "visits": {"foreign_keys": [key("patient_id", "patients")]}}
    database, frames = describe(DatabaseOptions.parse({"tables": tables}), tables), clinic(1)
    if is_shuffled:  # The rows stay in their order, and only their dates move.
        days = frames["visits"].groupby("patient_id")["day"].sample(frac=1, random_state=0)
        frames["visits"] = frames["visits"].assign(day=days.to_numpy())
    real = JoinIndex(database, clinic(0))
    records = Records.of("visits", real, table_schema(database, "visits", real.frames["visits"]), 0, seed=0)
    dynamics = assess_table(records, TwoBatches([frames], shared=[])).quality.dynamics
    assert check_histories(dynamics, Thresholds()).status == status


def test_the_order_in_which_a_customers_orders_are_stored_does_not_fail_their_lines_histories():
    def shop(seed, is_sorted):
        orders = pd.DataFrame({"id": range(3000), "customer_id": np.arange(3000) // 10})
        days = np.random.default_rng(seed).integers(2000, size=(300, 10))
        lines = {"order_id": np.arange(9000) // 3, "line_number": np.arange(9000) % 3 + 1}
        lines["due_day"] = (np.sort(days) if is_sorted else days).repeat(3)
        return {"customers": pd.DataFrame({"id": range(300)}), "orders": orders, "lines": pd.DataFrame(lines)}

    tables = {
        "customers": {"primary_key": "id"},
        "orders": {"primary_key": "id", "foreign_keys": [key("customer_id", "customers")]},
        "lines": {"primary_key": ["order_id", "line_number"], "foreign_keys": [key("order_id", "orders")]},
    }
    real = JoinIndex(database := describe(DatabaseOptions.parse({"tables": tables}), tables), shop(0, is_sorted=False))
    records = Records.of("lines", real, table_schema(database, "lines", real.frames["lines"]), 0, seed=0)
    dynamics = assess_table(records, TwoBatches([shop(1, is_sorted=True)], shared=[])).quality.dynamics
    assert check_histories(dynamics, Thresholds()).status == "passed"


def test_an_invented_table_is_warned_of_until_it_is_accepted():
    tables = {"staff": TableSize("tiny", 8, 8), "unused": TableSize("empty", 0, 0), "plans": TableSize("public", 3, 3)}
    quality = DatabaseQuality("staff", 0, tables, [], {}, {}, [], None)
    warned, accepted = (check_across_tables(quality, Thresholds(max_invented_tables=n))[-1] for n in (None, 1))
    assert (warned.result, accepted.result) == ("warning", "passed") and warned.summary.endswith("all: 'staff'.")
