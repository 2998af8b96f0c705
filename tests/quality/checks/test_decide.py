"""A check passes, fails or says that it could not decide, and names the right column."""

import pytest

from tests.quality.simulated import assessed, checked, having, shoppers
from tree_assets.quality.checks.copy import worst_of
from tree_assets.quality.checks.decide import check_distances, decide
from tree_assets.quality.checks.fidelity import check_invariants
from tree_assets.quality.checks.thresholds import Thresholds
from tree_assets.quality.estimates import Estimate


def membership(auc, standard_error, **thresholds):
    return decide("membership", [Estimate(auc, standard_error)], Thresholds(**thresholds), lambda _: "It was tried.")


@pytest.mark.parametrize(
    ("auc", "standard_error", "chosen", "status"),
    [
        (0.52, 0.01, None, "passed"),
        (0.58, 0.01, None, "failed"),
        (0.58, 0.03, None, "undecided"),
        (0.67, 0.14, None, "undecided"),
        (0.45, 0.14, None, "undecided"),
        (0.67, 0.14, 0.65, "failed"),
        (0.67, 0.14, 0.7, "undecided"),
        (0.67, 0.01, 0.7, "passed"),
    ],
)
def test_it_passes_only_if_the_interval_rules_out_a_clear_leak(auc, standard_error, chosen, status):
    verdict = membership(auc, standard_error, max_membership_auc=chosen)
    assert verdict.status == status and verdict.blocks == (status == "failed")
    assert verdict.needs_attention == (status != "passed")


def test_a_block_gives_the_check_the_figure_the_limit_and_its_setting():
    assert membership(0.67, 0.01, max_membership_auc=0.6).headline == (
        "The copy was blocked by membership: an attacker guesses who was in the table 67.0% of the time, and the limit "
        "is 60.0% (set by max_membership_auc). share/ is unchanged."
    )
    assert "60.01% of the time, and the limit is 60.00%" in membership(0.6001, 0, max_membership_auc=0.6).headline


def test_an_undecided_check_gives_the_bound_that_decides_it():
    assert "could be up to 63.9%, and a pass needs under 60.0%." in membership(0.58, 0.03).summary


def test_the_remedy_for_a_limit_that_no_copy_can_meet_is_to_change_it():
    assert membership(0.5, 0.01, max_membership_auc=0.4).remedy.startswith("Even a perfect copy")
    assert "Or raise your limit, `max_membership_auc`" in membership(0.6, 0.01, max_membership_auc=0.55).remedy


def test_a_gap_of_0_in_several_tables_is_not_told_as_if_nothing_was_found():
    gap = decide("linkability", [Estimate(0, 0.01, control=0.3)], Thresholds(), lambda _: "It works for 30%.")
    assert "It works for 30%." in worst_of({"orders": [gap], "lines": [gap]})[0].summary


def test_a_tiny_table_is_undecided_and_not_failed():
    verdicts = checked(assessed(shoppers(30), shoppers(30, seed=1)))
    assert {"membership", "inference", "shapes"} <= having("undecided", verdicts)
    assert not having("failed", verdicts)


def test_an_undecided_check_blocks_only_if_its_failure_would_and_the_owner_has_not_accepted_the_risk():
    quality = assessed(shoppers(30), shoppers(30, seed=1))

    def blocking(**thresholds):
        return {name for name, verdict in checked(quality, **thresholds).items() if verdict.blocks}

    assert "membership" in blocking() and not blocking() & {"inference", "shapes"}
    assert "inference" in blocking(max_inference=0.5) and "shapes" not in blocking(max_shape_error=0.5)
    assert not blocking(undecided="send") and blocking(undecided="send", max_membership_auc=0) == {"membership"}


def test_the_worst_is_the_largest_unless_only_a_smaller_one_fails():
    def summary(small):
        distances = [Estimate(0.15, 0.01, ["large"], bias=0.14), Estimate(small, 0.01, ["small"])]
        return check_distances("shapes", distances, Thresholds()).summary

    assert summary(0.05).startswith("The worst column is 'large'")
    assert summary(0.1).startswith("The worst column of those over their limit is 'small'")


@pytest.mark.parametrize(
    ("pattern", "broken", "offered"),
    [
        ("start <= end", 0.8, {"as it is printed", "ignore"}),
        ("unique [room] during [start, end]", 0.8, {"`unique` rule", "ignore"}),
        ("a.key is a b.key whose b.owner is a.owner", 0.08, {"assert"}),
        ("a.key is a b.key whose b.owner is a.owner", 0.8, {"`after`"}),
        ("a.team and a.match.home lead to the same row of teams", 0.8, {"`after`"}),
    ],
)
def test_a_broken_pattern_gets_only_remedies_that_can_work(pattern, broken, offered):
    remedy = check_invariants({pattern: Estimate(broken, 0.001)}, Thresholds()).remedy
    remedies = ("as it is printed", "`unique` rule", "assert", "`after`", "ignore")
    assert {words for words in remedies if words in remedy} == offered
