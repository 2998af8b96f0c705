"""What the trial before the fit makes of a table's types and checks. The rows are simulated."""

import pandas as pd
import pytest

from tree_assets import TreeAssetsError
from tree_assets.frames.columns import in_one_batch
from tree_assets.io.databases.catalog import SqlColumn, SqlTable
from tree_assets.pipeline.ops.snapshot import Enforced
from tree_assets.pipeline.ops.sql_constraints import with_constraints
from tree_assets.pipeline.ops.sql_trial import with_trial
from tree_assets.relational.source.description import describe
from tree_assets.relational.source.options import DatabaseOptions

ROWS = pd.DataFrame(
    {
        "id": range(1, 101),
        "email": [f"user{n:03}@corp.test" for n in range(100)],
        "size": [n * 7 % 120 + 1 for n in range(100)],
        "photo": [bytes([n, n]) for n in range(100)],
    }
)
COLUMNS = [
    SqlColumn("id", "integer", False, bounds=(0, 500)),
    SqlColumn("email", "text"),
    SqlColumn("size", "integer", bounds=(-128, 127)),
    SqlColumn("photo", "binary", False),
]


def tried(*checks, scale=1, is_enforced=True):
    table = SqlTable(COLUMNS, ["id"], checks=list(checks))

    def database(options):
        return describe(DatabaseOptions.parse({"tables": {"users": options}}), ["users"])

    options, notes = with_constraints("users", database({"primary_key": "id"}), table, "postgresql", ROWS)
    enforced = Enforced([], is_enforced, is_enforced)
    return with_trial("users", database(options), table, "postgresql", ROWS, in_one_batch(ROWS), notes, enforced, scale)


def test_checks_and_limits_are_kept_where_they_can_be_and_named_where_they_cannot():
    checks = [
        "email::citext ~~ '%@example.com' or email ~ '^user'",
        "abs(size) < 125",
        "is_fine(size)",
        "length(email) < 21",
    ]
    options, notes = tried(*checks)
    assert options.columns["email"].kind == "id" and options.columns["size"].max == 127
    assert [rule.model_dump(by_alias=True)["assert"] for rule in options.rules] == [
        'SELECT "size" FROM "users" WHERE NOT (ABS(size) < 125)'
    ]
    assert ["is_fine" in note for note in notes if "CHECK" in note] == [True]
    options, notes = tried(*checks, is_enforced=False)
    assert not options.rules and sum("CHECK" in note for note in notes) == len(checks)


def test_a_literal_that_is_someones_becomes_no_rule():
    assert not tried("abs(size) < 125 or email = 'user007@corp.test'")[0].rules


def test_a_copy_that_could_not_be_loaded_is_refused():
    with pytest.raises(TreeAssetsError, match="'id' are outside the range of its type"):
        tried(scale=5)
    with pytest.raises(TreeAssetsError, match=r"'photo' break CHECK \(octet_length"):
        tried("octet_length(photo::text) > 0")


@pytest.mark.parametrize(("family", "cells"), [("integer", 2**62 + 7 * ROWS["id"]), ("binary", ROWS["photo"])])
def test_what_cannot_be_modelled_is_a_key_where_a_partial_index_keeps_it_apart(family, cells):
    frame = pd.DataFrame({"serial": cells, "size": ROWS["size"]})
    index = "create unique index serials on parts (serial) where size > 5"
    table = SqlTable([SqlColumn("serial", family), SqlColumn("size", "integer")], create=["", index])
    options, _ = with_constraints("parts", describe(DatabaseOptions(), ["parts"]), table, "postgresql", frame)
    assert (options.columns["serial"].kind, options.columns["serial"].unique) == ("id", True)


def test_integer_codes_with_gaps_are_categories_unless_a_rule_names_them():
    frame = pd.DataFrame(dict.fromkeys(["status", "level", "amount"], [10, 20, 25, 70] * 10))
    frame["priority"] = [1, 2, 3, 4] * 10
    table = SqlTable([SqlColumn(name, "integer") for name in frame], checks=["status >= 0"])
    database = describe(DatabaseOptions.parse({"tables": {"jobs": {"rules": ["level < 100"]}}}), ["jobs"])
    options, _ = with_constraints("jobs", database, table, "postgresql", frame)
    assert {name: column.kind for name, column in options.columns.items()} == {"status": "category"}
