import json

import pytest
import yaml

from tests.relational.simulated import before, visits
from tests.workspace import Workspace, command
from tree_assets import Synthesizer

HISTORIES = {"entity": "patient_id", "order_by": "day", "target": "state"}


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Workspace(tmp_path).with_rows(visits(700).drop(columns=["number", "paid"])).configure(**HISTORIES)


def test_a_run_gives_whole_histories_and_a_steered_one_refits_nothing(project):
    result = project.run()
    assert result.exit_code == 0 and "transitions" in result.steps("computed"), result.output
    copy, metrics = project.copy(), json.loads((project.output / "metrics.json").read_text())
    assert copy["patient_id"].nunique() == 700 and not (copy["day"] <= before(copy, "day")).any()
    assert Synthesizer.load(project.output / "synthesizer.zip").sample().equals(copy)
    assert not any("at random" in warning for warning in metrics["predictions"]["warnings"])
    assert "split by &#39;patient_id&#39;" in (project.output / "report.html").read_text()

    result = project.configure(synthesize={"rows": 2000, "given": {"sex": "f"}}, **HISTORIES).run()
    assert result.exit_code == 0 and {"transitions", "denoisers"} <= result.steps("cached"), result.output
    assert set(project.copy()["sex"]) == {"f"} and 1980 < len(project.copy()) <= 2000


def test_without_an_entity_a_run_says_what_is_lost_and_init_sets_it(project):
    result = project.configure(target=None, predict=False).run()
    assert "set `entity: patient_id` and `order_by: day`" in " ".join(result.output.split())
    assert "transitions" not in result.output
    command("init", project.source, "--config", "new.yaml")
    table = yaml.safe_load((project.folder / "new.yaml").read_text())["tables"]["customers"]
    assert (table["entity"], table["order_by"]) == ("patient_id", "day")


def test_an_order_that_repeats_needs_an_entity_and_histories_are_not_imputed(project):
    result = command("run", project.source, "--order-by", "day")
    assert result.exit_code != 0 and "tells them apart with `entity`" in " ".join(result.output.split())
    result = project.configure(synthesize={"impute": True}, **HISTORIES).run()
    assert result.exit_code == 2 and "not histories" in " ".join(result.output.split())
