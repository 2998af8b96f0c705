import dagster as dg
import pytest

from tree_assets import TreeAssetsError, build_definitions
from tree_assets.quality.checks.catalogue import CHECKS


def test_the_graph_has_this_shape(fresh):
    fresh.configure(synthesize={"impute": True}, predict={"num_models": 3, "apply_to": "new.csv"})
    definitions = build_definitions(fresh.config)
    specs = definitions.resolve_all_asset_specs()
    assert {spec.key.path[1]: {dep.asset_key.path[1] for dep in spec.deps} for spec in specs} == {
        "raw": set(),
        "validated": {"raw"},
        "encoded": {"validated"},
        "prior": {"encoded"},
        "corrupted": {"encoded"},
        "denoisers": {"corrupted", "prior"},
        "model": {"denoisers"},
        "synthetic": {"model"},
        "imputed": {"model"},
        "quality": {"synthetic"},
        "approved": {"quality"},
        "export": {"approved"},
        "splits": {"validated"},
        "binned": {"splits"},
        "sub_model_1": {"binned"},
        "weights_2": {"sub_model_1"},
        "features_2": {"sub_model_1"},
        "sub_model_2": {"weights_2", "features_2"},
        "weights_3": {"sub_model_2"},
        "features_3": {"sub_model_2"},
        "sub_model_3": {"weights_3", "features_3"},
        "predictions": {"sub_model_3"},
        "scored": {"predictions"},
        "report": {"quality", "predictions"},
    }
    assert all(spec.key.path[0] == "customers" and spec.description and spec.group_name for spec in specs)
    checks = [check for asset in definitions.assets for check in asset.check_specs]
    absent = ("database", "public", "walk_forward")
    expected = {name: check.blocking for name, check in CHECKS.items() if check.subject not in absent}
    assert {check.name: check.blocking for check in checks} == expected


def test_two_projects_merge_whatever_their_tables_are_named(tmp_path):
    for config, name in [("a.yaml", "my-table"), ("b.yaml", "顧客 2024.1"), ("c.yaml", "2024"), ("d.yaml", "input")]:
        table = "{source: x.csv, target: y, schedule: '0 3 * * *', watch: true}"
        (tmp_path / config).write_text(f"tables:\n  {name}: {table}", encoding="utf-8")
    dg.Definitions.validate_loadable(dg.Definitions.merge(*map(build_definitions, tmp_path.iterdir())))


def test_a_bad_schedule_is_named(fresh):
    with pytest.raises(TreeAssetsError, match="'nightly' is not a cron line"):
        build_definitions(fresh.configure(schedule="nightly").config)
