from pathlib import Path

import pytest

from tree_assets import TreeAssetsError
from tree_assets.config.project import MAX_CONFIG_BYTES, key_prefix, load_project, name_after


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "tables.yaml").write_text(text, encoding="utf-8")
        return load_project(tmp_path / "tables.yaml")

    return load


def table(*lines):
    return "tables:\n  t:\n" + "".join(f"    {line}\n" for line in lines)


def test_paths_are_relative_to_the_file(load, tmp_path):
    project = load(table("source: {path: in/a.xlsx, sheet: 2024}", "target: y", "predict: {apply_to: new.csv}"))
    t = project.table("t")
    assert (project.output, project.store) == (tmp_path / "output", tmp_path / ".tree_assets")
    assert (t.source.path, t.source.sheet) == (tmp_path / "in/a.xlsx", "2024")
    assert t.predict.apply_to.path == tmp_path / "new.csv"


def test_a_level_means_what_was_typed(load):
    t = load(
        table(
            "source: a.csv",
            "target: no",
            "columns: {2020: {values: [NO, yes, 00501, null, 1.10], nullable: no}}",
            "synthesize: {given: {country: NO, state: null}, balance: {on: {true: 0.3, 007: 0.7}}, rows: 10_000}",
        )
    ).table("t")
    assert t.target == "no"
    assert t.columns["2020"].values == ["NO", "yes", "00501", "null", "1.10"]
    assert t.columns["2020"].nullable is False
    assert t.synthesize.given == {"country": "NO", "state": "null"}
    assert t.synthesize.balance == {"on": {"true": 0.3, "007": 0.7}}
    assert t.synthesize.rows == 10_000


def test_options_for_the_boosters_keep_their_types(load):
    t = load(table("source: a.csv", "synthesize: {xgboost_params: {max_depth: 3, eta: 0.1, gamma: 1e-3}}")).table("t")
    assert t.synthesize.xgboost_params == {"max_depth": 3, "eta": 0.1, "gamma": 0.001}


@pytest.mark.parametrize(
    ("lines", "graphs"),
    [
        ([], (True, False)),
        (["target: y"], (True, True)),
        (["target: y", "predict:", "synthesize:"], (True, True)),
        (["target: y", "predict: false"], (True, False)),
        (["target: y", "synthesize: False"], (False, True)),
    ],
)
def test_a_target_turns_the_predictor_on(load, lines, graphs):
    t = load(table("source: a.csv", *lines)).table("t")
    assert (bool(t.synthesize), bool(t.predict)) == graphs


def test_tables_share_settings_by_anchors_and_by_compute(load):
    project = load("compute: {dask: x}\ntables:\n  a: &a {source: a.csv, target: y}\n  b: {<<: *a, source: b.csv}\n")
    b = project.table("b")
    assert (b.source.path.name, b.target, b.compute.dask) == ("b.csv", "y", "x")


ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "there is nothing to run"),
        ("- a", "tables.yaml"),
        ("tabels: {}", "Did you mean 'tables'"),
        (table("source: a.csv", "taget: y"), "tables.t: unknown key 'taget'. Did you mean 'target'"),
        (table("source: a.csv", "synthesize: {row: 5}"), "tables.t.synthesize: .* Did you mean 'rows'"),
        (table("source: {pth: a.csv}"), "Did you mean 'path'"),
        (table("source: a.csv", "synthesize: {rows: 0}"), "synthesize.rows"),
        (table("source: a.csv", "synthesize: {rows: 2000000000}"), "synthesize.rows.*1000000000"),
        (table("source: a.csv", "checks: {max_membership_auc: 2}"), "checks.max_membership_auc"),
        (table("source: a.csv", "predict: {epochs: 5}"), "needs a target"),
        (table("source: a.csv", "synthesize: false"), "nothing to do"),
        (table("source: {sql: select 1}"), "url_env"),
        (table("source: a.csv", "source: b.csv"), "line 4: 'source' is given twice"),
        (table("source: a.csv", "schedule: {cron: '0 3 * * *', timezone: Europe/Olso}"), "Europe/Oslo"),
        (table("source: a.csv", "schedule: */5 * * * *"), "line 4: .* needs quotes"),
        ("tables: {../x: {source: a.csv}}", "'../x' cannot name a folder"),
        ("tables: {a-b: {source: a.csv}, A_b: {source: a.csv}}", "Rename one"),
        ("tables: &a {t: *a}", "nested too deeply"),
        pytest.param(ALIASES, "200,000 values", id="aliases"),
        pytest.param("#" * (MAX_CONFIG_BYTES + 1), "over 1 MiB", id="size"),
    ],
)
def test_a_mistake_is_named(load, text, message):
    with pytest.raises(TreeAssetsError, match=message):
        load(text)


@pytest.mark.parametrize(
    "line",
    [
        "source: postgresql://me:hunter2@db/x",
        "source: {sql: select 1, url_env: 'postgresql://me:hunter2@db/x'}",
        "source: {sql: select 1, url: 'postgresql://me:hunter2@db/x'}",
        "source: {sql: select 1, url_env: 'postgresql://me:hunter2@db/x}",
    ],
)
def test_a_password_in_the_wrong_place_is_not_repeated(load, line):
    with pytest.raises(TreeAssetsError) as error:
        load(table(line))
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("data/customers.csv.gz", "customers"),
        ("Sales Q1 (final).XLSX", "Sales Q1 _final"),
        ("orders/*.parquet", "orders"),
        ("export.2024.01", "export.2024.01"),
        ("顧客.csv", "顧客"),
    ],
)
def test_a_table_is_named_after_its_file(path, name):
    assert name_after(Path(path)) == name


def test_names_that_dagster_refuses_stay_distinct():
    assert key_prefix("my-table") == "my-table"
    assert key_prefix("顧客").isascii()
    assert key_prefix("顧客") != key_prefix("注文")
