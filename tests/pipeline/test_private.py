"""A copy with `epsilon` in the pipeline: what reaches `share/`, and the ledger."""

import json
import shutil
import sqlite3
from contextlib import closing

import pandas as pd
import pytest
import yaml

from tests.generators.private.support import Tape, people, shop
from tests.workspace import Workspace, command, metadata
from tree_assets import Synthesizer, TreeAssetsError
from tree_assets.config.project import load_project
from tree_assets.generators.private.noise import Accountant
from tree_assets.io.read import read_literal
from tree_assets.pipeline.jobs import job_graph
from tree_assets.pipeline.ledger import Ledger
from tree_assets.pipeline.ops.measuring import inputs_digest
from tree_assets.relational.source.description import describe
from tree_assets.relational.source.options import LONE, DatabaseOptions
from tree_assets.store import Store
from tree_assets.synthesis.private_plan import make_plan

COLUMNS = ["email", "age", "plan", "joined"]
INDEX = "create unique index one_gift on orders (customer_id) where product_id = 0;"
SCHEMA = """
create table products (id integer primary key, title text);
create table customers (id integer primary key, email text not null, plan text {check}, settings json);
create table orders (id integer primary key, customer_id integer references customers, placed date, product_id integer);
create table sessions (token, customer_id integer references customers);
{view}
"""


def configure(workspace, **synthesize):
    table = {"source": "customers.csv", "synthesize": {"epsilon": 3, "budget": 7} | synthesize}
    workspace.config.write_text(yaml.safe_dump({"tables": {"customers": table}}))
    return workspace


def covered(folder):
    """The bytes of all that the guarantee covers."""
    paths = [*folder.glob("output/*/share/*"), *folder.glob("output/*/synthesizer.zip"), *folder.glob("to.db")]
    return {path.name: path.read_bytes() for path in paths}


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    workspace, tape = configure(Workspace(tmp_path_factory.mktemp("private")), format="csv"), Tape()
    with tape.running():
        result = workspace.with_rows(people(1500)[COLUMNS]).run("--junit", workspace.folder / "checks.xml")
    assert result.exit_code == 0, result.output
    return workspace, result, tape


@pytest.fixture
def again(first, tmp_path):
    return Workspace(shutil.copytree(first[0].folder, tmp_path / "project"))


def test_a_run_states_the_guarantee_and_what_is_left(first):
    workspace, result, _ = first
    shared, owners = ((workspace.output / name).read_text() for name in ("share/report.html", "report.html"))
    assert "ε&nbsp;=&nbsp;3 and δ&nbsp;=&nbsp;1e-06" in shared and "<b>one row</b>" in shared
    assert "the categories of plan" in shared and "real against synthetic" not in shared
    assert "real against synthetic" in owners and "the guarantee does not cover it" in owners
    assert "epsilon_spent 3" in result.output and "epsilon_left 4" in result.output
    assert "ε = 3 and δ = 1e-06 spent, in 1 measurement. 4 of 7 is left." in command("history", workspace.config).output
    assert json.loads((workspace.output / "metrics.json").read_text())["privacy"] == {"epsilon": 3, "delta": 1e-6}
    assert "membership" not in (workspace.folder / "checks.xml").read_text()
    assert len(Synthesizer.load(workspace.output / "synthesizer.zip").sample(5)) == 5


def test_with_the_same_noisy_answers_another_table_gives_the_same_bytes(first, tmp_path):
    other = configure(Workspace(tmp_path), format="csv")
    rows = people(90, seed=1)[COLUMNS].assign(age="1.234,5 €", plan='{"secret": 1}', joined="31/12/1999")
    rows.to_csv(other.source, sep=";", index=False)
    with first[2].running():
        assert other.run().exit_code == 0
    assert len(covered(tmp_path)) == 3 and covered(tmp_path) == covered(first[0].folder)


def test_with_the_same_noisy_answers_another_database_gives_the_same_bytes(tmp_path, monkeypatch):
    tape, config = Tape(), {"source": "shop.db", "synthesize": {"epsilon": 5, "to": {"url_env": "TO"}}}
    config["tables"] = {"products": {"public": True}, "sessions": {"empty": True}}
    for seed, (count, token) in enumerate([(700, "abc"), (60, 1.5)]):
        (folder := tmp_path / str(seed)).mkdir()
        frames, secrets = (
            shop(count, seed),
            {"check": "check (plan != 'Jane Doe')", "view": f"create view v as select 7; {INDEX}"},
        )
        frames["customers"]["settings"] = [json.dumps({f"key{seed}": number % 3}) for number in range(count)]
        frames["orders"]["product_id"] = 1 + frames["orders"]["id"] % 4 + 100 * seed  # Only one is a key by its values.
        frames["sessions"] = pd.DataFrame({"token": [token], "customer_id": [7_000_000]})
        with closing(sqlite3.connect(folder / "shop.db")) as connection:
            connection.executescript(SCHEMA.format(**secrets if seed else dict.fromkeys(secrets, "")))
            for name in ("products", "customers", "orders", "sessions"):
                frames[name].to_sql(name, connection, if_exists="append", index=False)
        (folder / "tables.yaml").write_text(yaml.safe_dump({"databases": {"shop": config}}))
        monkeypatch.setenv("TO", f"sqlite:///{folder / 'to.db'}")
        with tape.running():
            result = command("run", folder / "tables.yaml")
        assert result.exit_code == 0, result.output
    assert "The copy of 'orders' may break the index one_gift." in result.output
    assert len(covered(folder)) == 4 and covered(folder) == covered(tmp_path / "0")
    with closing(sqlite3.connect(folder / "to.db")) as connection:
        assert (
            connection.execute("select count(*) from orders join customers c on c.id = customer_id").fetchone()[0] > 600
        )


def test_nothing_that_is_covered_reads_a_step_before_the_measurements(first):
    steps = {step.name: step for asset in job_graph(load_project(first[0].config), "customers") for step in asset.steps}
    reached = ["export", "shared_report", "synthesizer"]
    for name in reached:
        assert not (steps[name].files or steps[name].always) or name == "measurements"
        reached += [read for read in steps[name].reads if read not in reached and name != "measurements"]
    assert set(reached) - {"export", "shared_report", "synthesizer"} == {
        "approved",
        "synthetic",
        "model",
        "measurements",
    }


def test_only_new_rows_spend_budget_and_a_stopped_run_keeps_its_debt(again, monkeypatch, instance):
    ledger = Ledger(Store(again.store, "customers"))
    configure(again, rows=50, random_state=4).with_rows(people(1500)[COLUMNS][::-1])
    assert command("clean", again.config).exit_code == 0
    shutil.rmtree(again.store / "tables" / "customers" / "entries")  # New code finds no stored step either.
    shown = metadata(again.materialize(instance, "raw", "validated", "measurements", "model", "synthetic"))
    assert (shown["measurements"]["epsilon_left"], shown["synthetic"]["dagster/row_count"]) == (4, 50)

    def stop(*_):
        assert len(ledger.spendings) == 2  # The debt is on disk before any noise is drawn.
        raise MemoryError

    again.with_rows(people(1501)[COLUMNS])
    with monkeypatch.context() as patch:
        patch.setattr(Accountant, "counts", stop)
        assert "Out of memory" in again.run().output
    before, result = covered(again.folder), again.run()
    assert result.exit_code == 2 and "would pass the `budget` of 7, of which 6 is spent" in result.output
    assert covered(again.folder) == before and ledger.figures(7)["epsilon_left"] == 1


def test_a_later_release_finds_the_measurements_by_the_same_digest():
    frame = pd.DataFrame({"id": [1, 1, 2], "day": ["2020-01-01", "2020-02-01", None], "size": [1.5, 2, 3]})
    table = {"entity": "id", "order_by": "day", "columns": {"size": {"min": 0}}}
    database = describe(DatabaseOptions.parse({"tables": {LONE: table}}), [LONE])
    plan = make_plan(database, [], {LONE: list(frame)}, {})
    assert inputs_digest(plan, {LONE: frame}) == "970b3a7f03fca68bee3d87500d58e82f"


def test_an_older_damaged_or_lost_ledger_is_not_taken_for_an_empty_one(again):
    path, ledger = again.store / "tables/customers/ledger/ledger.json", Ledger(Store(again.store, "customers"))
    for damage in (lambda: path.write_text('{"spendings": []}'), lambda: path.write_text("{}"), path.unlink):
        damage()
        with pytest.raises(TreeAssetsError, match="What was spent is then unknown"):
            ledger.measured("other rows", 1, 1e-6, None, pytest.fail)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"synthesize": {"epsilon": 1, "holdout": 0.2}}, "holdout cannot be set with epsilon"),
        ({"synthesize": {"epsilon": 1, "given": "rows.csv"}}, "partial rows may be real"),
        ({"synthesize": {"epsilon": 1, "impute": True}}, "writes the real rows"),
        ({"synthesize": {"epsilon": 1}, "checks": {"max_membership_auc": 0.1}}, "would tell of them"),
        ({"synthesize": {"eps": 1}}, "gives no privacy"),
    ],
)
def test_a_config_that_would_void_the_guarantee_is_refused(table, message, tmp_path):
    (path := tmp_path / "tables.yaml").write_text(yaml.safe_dump({"tables": {"t": {"source": "t.csv"} | table}}))
    with pytest.raises(TreeAssetsError, match=message):
        load_project(path)


def test_what_init_read_from_the_rows_does_not_pass_for_declared(tmp_path):
    workspace = Workspace(tmp_path).with_rows(people(60)[COLUMNS])
    command("init", workspace.source, "--config", workspace.config)
    text = workspace.config.read_text() + "    synthesize: {epsilon: 1}\n"
    reviewed = text.replace("read_from_rows: true", "")
    for config in (text, f"{reviewed}# Review each kind. An earlier release wrote this."):
        workspace.config.write_text(config)
        assert "read the kinds, formats and keys here from the real rows" in workspace.run().output
    workspace.config.write_text(reviewed)
    assert load_project(workspace.config).tables["customers"].synthesize.epsilon == 1


def test_a_file_is_read_so_that_no_row_affects_another(tmp_path):
    (path := tmp_path / "t.csv").write_text("day,size,\n03/04/2024,1.50,\n13/04/2024,x,only mine\n")
    assert read_literal(path, None, None).iloc[0].to_dict() == {"day": "03/04/2024", "size": "1.50", "(column_3)": ""}
    path.write_text("name,size\na,1\nb,2\nc,3\nTotal,6\n")
    (lines := tmp_path / "t.jsonl").write_text('{"a": 1}\n{"a": 2, "only mine": 3}\n')
    for source, message in ((path, "only a header and rows"), (lines, "are in its rows")):
        with pytest.raises(TreeAssetsError, match=message):
            read_literal(source, None, None)
    assert list(read_literal(lines, None, ["a"])) == ["a"]


@pytest.mark.parametrize(
    ("top", "row", "message"),
    [
        ("age,diagnosis,,weight\nunknown,HIV,Jane Roe,refused", "{},flu,,70", "Set `header`"),
        ("Patients of 2024\n\nage;diagnosis", "{};flu", "Set `header`"),
        ("age,diagnosis\n33,flu,severe", "{},flu,", "more cells than the 2 of the header"),
        ('"age"\t"height"\n"33"\t"6\\" tall"', '"{}"\t"short"', "quotation mark in line 2"),
        ('age,height\n33,"tall\n34,"short"', "{},short", "quotation mark in line 2"),
        ('age\theight\n33\t"tall\n34\tshort\n35\t6"', "{}\tshort", "lines that look like rows"),
        ('age,height\n33,"tall\n34,short\n35,6"', "{},short", "lines that look like rows"),
        ("age;size (s, m, l)", "{};m", "the header must show"),
    ],
)
def test_a_layout_that_a_row_could_decide_is_refused(top, row, message, tmp_path):
    (path := tmp_path / "t.csv").write_text("\n".join([top, *map(row.format, range(20, 60))]))
    with pytest.raises(TreeAssetsError, match=message):
        read_literal(path, None, None)


@pytest.mark.parametrize(
    ("top", "row", "header", "rows"),
    [
        ("age,diagnosis,,weight\nunknown,HIV,Jane Roe,refused", "{},flu,,70", 1, 41),
        ("Patients of 2024\n\nage;diagnosis", "{};flu", 3, 40),
        ("age,diagnosis", "{},flu,", None, 40),
        ("sep=|\nage|diagnosis", "{}|flu", None, 40),
        ('age\t"diagnosis"', '{}\t"flu"', None, 40),
        ("19,flu", "{},flu", ["age", "diagnosis"], 41),
    ],
)
def test_the_header_is_the_first_row_or_the_declared_one(top, row, header, rows, tmp_path):
    (path := tmp_path / "t.csv").write_text("\n".join([top, *map(row.format, range(20, 60))]))
    frame = read_literal(path, None, None, header=header)
    assert len(frame) == rows and frame[["age", "diagnosis"]].iloc[-1].tolist() == ["59", "flu"]


def test_the_rows_do_not_choose_a_workbooks_sheet_or_header(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "t.xlsx") as book:
        for sheet in ("a", "b"):
            people(30)[["age", "plan"]].to_excel(book, sheet_name=sheet, index=False, startrow=2)
        book.sheets["b"].write(0, 0, "Customers")
    for sheet, message in ((None, "Set `sheet: a`"), ("b", "Set `header`")):
        with pytest.raises(TreeAssetsError, match=message):
            read_literal(path, None, None, sheet=sheet)
    assert read_literal(path, None, None, sheet="b", header=3).equals(read_literal(path, None, None, sheet="a"))


def test_a_key_that_repeats_is_refused_before_the_ledger_is_written(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as connection:
        connection.executescript("create table a (id text primary key, n); create table b (id text references a, n);")
        for name in "ab":
            rows = pd.DataFrame({"id": ["k0 ", *(f"k{number}" for number in range(40))], "n": 1})
            rows.to_sql(name, connection, if_exists="append", index=False)
    config = {"databases": {"shop": {"source": "shop.db", "synthesize": {"epsilon": 1}}}}
    (tmp_path / "tables.yaml").write_text(yaml.safe_dump(config))
    result = command("run", tmp_path / "tables.yaml")
    assert "not clear whose its children are" in result.output and not list(tmp_path.rglob("ledger.json"))


def test_a_series_is_not_advised(tmp_path):
    rows = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=300), "visits": range(300)})
    result = configure(Workspace(tmp_path)).with_rows(rows).run()
    assert result.exit_code == 0 and "set `order_by" not in result.output
