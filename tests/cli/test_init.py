import re

import pandas as pd

from tests.workspace import command, customers
from tree_assets.config.project import load_project

NAMES = ["no", "2024", "null", "a: b", "[x], {y}", "it's #1", "名前", "two\nlines", "<<", "* star"]


def orders():
    frame = customers().assign(signup=pd.date_range("2023-01-01", periods=300).strftime("%d/%m/%Y"))
    return frame.assign(tax=frame["age"] % 7, total=frame["age"] + frame["age"] % 7)


def test_it_lists_every_column_and_its_suggestions_hold(fresh, instance):
    fresh.with_rows(orders()).config.unlink()
    assert command("init", "customers.csv", "--target", "churned", "--time", "signup").exit_code == 0
    table = load_project(fresh.config).table("customers")
    assert (table.strict, table.target, table.predict.time, table.rules) == (True, "churned", "signup", [])
    kinds = {name: column.kind for name, column in table.columns.items()}
    assert list(kinds) == list(orders())
    assert (kinds["age"], kinds["country"], kinds["churned"], kinds["signup"]) == (
        "number",
        "category",
        "boolean",
        "date",
    )

    fresh.config.write_text(re.sub(r"# (rules:|  - )", r"\1", fresh.config.read_text()))
    assert any("total" in rule and "==" in rule for rule in load_project(fresh.config).table("customers").rules)
    assert fresh.materialize(instance, "raw", "validated").success

    result = fresh.with_rows(orders().assign(email="a@example.org")).run()
    assert result.exit_code == 1
    assert "email" in result.output


def test_any_name_reads_back_from_a_config_in_another_folder(fresh):
    pd.DataFrame({name: [1.5, 2.5] * 10 for name in NAMES}).to_parquet("odd.parquet")
    assert command("init", "odd.parquet", "--target", "null", "--config", "sub/odd.yaml").exit_code == 0
    table = load_project("sub/odd.yaml").table("odd")
    assert (list(table.columns), table.target) == (NAMES, "null")
    assert table.source.path.samefile("odd.parquet")


def test_it_never_overwrites_a_config(fresh):
    before = fresh.config.read_text()
    assert command("init", "customers.csv").exit_code == 2
    assert fresh.config.read_text() == before
