"""The check `answers` names what a copy gets wrong, and passes a redraw of the real rows."""

import numpy as np
import pandas as pd
import pytest

from tests.analyses.trial import clinic, trial
from tests.quality.simulated import Whole, answered
from tree_assets.analyses.declared import parse_analyses
from tree_assets.core.errors import TreeAssetsError
from tree_assets.quality.answers.compare import compare_answers
from tree_assets.quality.checks.answers import check_answers
from tree_assets.quality.checks.thresholds import Thresholds
from tree_assets.quality.checks.verdict import at_the_gate
from tree_assets.quality.measures import Answers, CopyQuality, Undeclared
from tree_assets.quality.records import Records
from tree_assets.quality.wording import percent
from tree_assets.relational.source.description import describe
from tree_assets.relational.source.join_index import JoinIndex
from tree_assets.relational.source.options import DatabaseOptions
from tree_assets.relational.source.schemas import table_schema

SOURCE = trial(1500)
BY_ARM = {"sql": "select arm, avg(event::int) from trial group by arm"}


def verdict(answers):
    return check_answers(CopyQuality({}, answers=answers))


def shuffled(rows, column, fraction=1.0):
    chosen, copy = rows.sample(frac=fraction, random_state=0).index, rows.copy()
    copy.loc[chosen, column] = rows.loc[chosen[::-1], column].to_numpy()
    return copy


def faults(answers):
    return [answer.fault for analysis in answers.declared for answer in analysis.answers]


def test_redraws_of_any_length_lose_no_finding():
    # Among the rows that have a dose, the flag is constant, which is no finding.
    source = SOURCE.assign(dose=SOURCE["weight"].where(SOURCE["event"]) ** 2)
    for seed, rows in enumerate([1500, 1500, 1500, 200, 6000]):
        answers = answered(source, source.sample(rows, replace=True, random_state=seed), ["cost ~ arm"], seed=seed)
        assert not (verdict(answers).blocks or answers.undeclared.wrong) and answers.undeclared.slopes > 500


@pytest.mark.parametrize("fraction", [1, 0.7])
def test_a_column_that_is_shuffled_wholly_or_in_part_is_named_in_a_warning(fraction):
    answers = answered(SOURCE, shuffled(SOURCE, "arm", fraction))
    assert verdict(answers).result == "warning" and answers.undeclared.doubtful_columns[0] == "arm"
    assert answers.undeclared.agreement["lost"] > 0.2


@pytest.mark.parametrize(("kept", "shown"), [(0.44, "only 44%"), (-0.25, "none"), (0.95, None), (1.0333, None)])
def test_the_summary_says_so_if_findings_shrink_throughout(kept, shown):
    summary = verdict(Answers(undeclared=Undeclared(600, {"kept": kept}, [], [], []))).summary
    assert f"keeps {shown} of its size" in summary if shown else "of its size" not in summary


@pytest.mark.parametrize(("kept", "result"), [(0.2, "undecided"), (-0.25, "undecided"), (0.6, "passed")])
def test_it_does_not_pass_while_a_typical_finding_keeps_under_half_of_its_size(kept, result):
    (found,) = at_the_gate([verdict(Answers(undeclared=Undeclared(600, {"kept": kept}, [], [], [])))], Thresholds())
    assert found.result == result and not found.blocks
    assert ("No effect is lost" in found.summary) == (result == "passed")


def test_a_finding_that_grows_is_shown_without_decimals():
    assert percent(1.0333) == "103%"


@pytest.mark.parametrize("analysis", ["event ~ arm", BY_ARM])
def test_a_declared_finding_that_is_lost_reversed_or_invented_blocks(analysis):
    unrelated, swapped = shuffled(SOURCE, "arm"), SOURCE.replace({"drug": "placebo", "placebo": "drug"})
    for source, copy, fault in [
        (SOURCE, unrelated, "lost"),
        (SOURCE, swapped, "reversed"),
        (unrelated, SOURCE, "invented"),
    ]:
        answers = answered(source, copy, [analysis])
        assert faults(answers)[1] == fault and verdict(answers).blocks and fault in verdict(answers).summary
    assert verdict(answered(SOURCE, SOURCE.assign(arm="drug"), [analysis])).blocks


def test_a_declared_figure_that_changes_while_its_findings_stay_only_warns():
    answers = answered(SOURCE, SOURCE.assign(cost=1.2 * SOURCE["cost"]), [{"sql": "select avg(cost) from t"}])
    assert faults(answers) == ["changed"] and verdict(answers).result == "warning"


def test_the_rows_of_an_entity_count_once():
    def repeated(rows):
        return rows.assign(patient=[f"P-{number}" for number in range(len(rows))]).loc[rows.index.repeat(10)]

    redraw = SOURCE[:300].sample(300, replace=True, random_state=0, ignore_index=True)
    assert verdict(answered(repeated(SOURCE[:300]), repeated(redraw), entity="patient")).status == "passed"
    assert (
        verdict(answered(repeated(SOURCE[:300]).drop(columns="patient"), repeated(redraw), entity=[])).status
        == "failed"
    )


def test_nothing_is_said_of_too_few_rows_or_of_a_column_that_the_copy_invents():
    assert not verdict(answered(SOURCE[:50], SOURCE[:50])).applies
    source = SOURCE.assign(email=[f"person{number % 100}@example.org" for number in range(len(SOURCE))])
    for analysis in ("cost ~ email", {"sql": "select email, avg(cost) from t group by email"}):
        with pytest.raises(TreeAssetsError, match="does not learn the values of 'email'"):
            answered(source, source, [analysis], entity=[])


def test_a_database_is_asked_about_parents_and_counts_of_children():
    tables = {
        "patients": {"primary_key": ["id"]},
        "visits": {"foreign_keys": [{"columns": ["patient"], "table": "patients"}]},
    }
    database, real = describe(DatabaseOptions.parse({"tables": tables}), tables), clinic(600)
    joins = JoinIndex(database, real)
    records = {name: Records.of(name, joins, table_schema(database, name, real[name]), 0.2, 0) for name in real}
    analyses = parse_analyses(["charge ~ patients.arm"])
    drawn = real["patients"].sample(600, replace=True, random_state=0).assign(new=np.arange(600))
    visits = pd.merge(real["visits"], drawn[["id", "new"]], left_on="patient", right_on="id")
    redraw = {"patients": drawn.assign(id=drawn["new"]), "visits": visits.assign(patient=visits["new"])}
    assert verdict(compare_answers(records, Whole(redraw), analyses)).status == "passed"
    answers = compare_answers(records, Whole(real | {"patients": shuffled(real["patients"], "arm")}), analyses)
    lost = " ".join(f"{answer.outcome} {answer.term}" for answer in answers.undeclared.wrong)
    assert verdict(answers).blocks and "count(visits)" in lost and "visits.charge patients.arm" in lost
    assert answers.declared[0].answers[0].columns == ["patients.arm", "visits.charge"]
