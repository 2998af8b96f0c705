"""Each check on the copy passes a good one, and fails the kind of bad one that it is there for."""

from collections import Counter
from functools import partial

import numpy as np
import pandas as pd
import pytest

from benchmarks import bad_copies
from tests.quality.simulated import assessed, checked, having, shoppers
from tree_assets.quality.checks.catalogue import CHECKS

SOURCE, FRESH = shoppers(1500), shoppers(1500, seed=1)
ATTACKS = {"membership", "exact_values", "singling_out", "linkability", "inference"}


def bad(make):
    return partial(make, rng=np.random.default_rng(0))


def test_a_good_copy_passes_every_check_with_a_figure_and_a_threshold():
    verdicts = checked(assessed(SOURCE, FRESH, target="churned"))
    applying = {name for name, check in CHECKS.items() if check.subject == "copy"}
    assert having("passed", verdicts) == applying - {"invariants", "histories", "answers"}
    assert not any(verdict.needs_attention for verdict in verdicts.values())


def test_good_copies_of_200_rows_seldom_fail_by_chance():
    failed = Counter()
    for seed in range(20):
        failed.update(
            having("failed", checked(assessed(shoppers(200, seed), shoppers(200, 100 + seed), target="churned")))
        )
    assert failed.total() <= 1 and not any(CHECKS[name].blocking for name in failed)


@pytest.mark.parametrize("rows", [200, 1500])
@pytest.mark.parametrize(
    ("make", "failed"),
    [(bad_copies.verbatim, {"exact_copies", "membership", "exact_values"}), (bad_copies.noisy, {"membership"})],
)
def test_training_rows_are_blocked_also_under_noise(make, failed, rows):
    verdicts = checked(assessed(SOURCE[:rows], bad(make)))
    assert {name for name, verdict in verdicts.items() if verdict.blocks} - {"copy_rules", "moments"} == failed


@pytest.mark.parametrize("target", ["churned", "plan", "income"])
def test_shuffled_columns_keep_their_shapes_and_values_and_lose_all_else(target):
    verdicts = checked(assessed(SOURCE, bad(bad_copies.shuffled), target=target))
    assert having("failed", verdicts) - {"exact_copies"} == {"exact_values", "pairs", "detection", "utility"}
    assert "'age'" in verdicts["pairs"].summary and "'age'" in verdicts["detection"].summary


@pytest.mark.parametrize(
    "change",
    [
        {"income": FRESH["income"] * 1.5},
        {"income": FRESH["income"].mask(FRESH.index % 3 == 0)},
        {"refunds": FRESH["refunds"].replace(0, 0.01)},
        {"plan": FRESH["plan"].replace("plus", "basic")},
    ],
)
def test_a_column_of_another_shape_is_named(change):
    verdict = checked(assessed(SOURCE, FRESH.assign(**change)))["shapes"]
    assert verdict.result == "warning" and repr(*change) in verdict.summary


def test_a_few_training_rows_in_the_last_batch_are_found_under_new_keys():
    source = SOURCE.dropna().assign(id=lambda rows: rows.index + 1)
    copy = pd.concat([FRESH.dropna(), source[-30:]], ignore_index=True)
    copy["id"] = copy.index + 10_000
    verdict = checked(assessed(source, [copy[:-30], copy[-30:]], columns={"id": {"kind": "id"}}))["exact_copies"]
    assert verdict.blocks and verdict.figure == 30 / len(copy)


def test_rows_that_many_real_rows_share_are_no_leak():
    few = ["age", "plan", "churned"]
    verdicts = checked(assessed(SOURCE[few], FRESH[few]))
    assert verdicts["exact_copies"].figure > 0.9 and not having("failed", verdicts)


def test_held_out_rows_with_a_rare_category_do_not_make_a_copy_look_like_a_leak():
    rng, person = np.random.default_rng(0), np.repeat(np.arange(80), 4)
    plans = np.where(person < 74, rng.choice(list("abc"), 320), "d")  # Few people share each row of the last plan.
    rows = pd.DataFrame({"person": person, "plan": plans, "tag": rng.choice(list("vwxyz"), 320)})
    source = rows.assign(plan=rows["plan"].mask(person < 5, "only " + rows["person"].astype(str)))
    copy = rows.assign(person=person + 100, tag=rng.permutation(rows["tag"]))
    verdict = checked(assessed(source, copy, entity="person", columns={"plan": {"kind": "category"}}))["exact_copies"]
    assert verdict.status == "passed" and verdict.figure > 0.9


@pytest.mark.parametrize("seed", range(5))
def test_a_copy_that_smooths_a_table_of_few_distinct_rows_is_no_leak(seed):
    def answers(rate, seed):
        cells = np.random.default_rng(seed).random((600, 5)) < rate
        return pd.DataFrame(np.where(cells, "yes", "no")).add_prefix("q")

    verdict = checked(assessed(answers(0.06, seed), answers(0.16, 10 + seed)))["exact_copies"]
    assert verdict.status == "passed" and verdict.figure > 0.8


def test_a_broken_rule_is_counted_over_all_batches():
    copy = FRESH.assign(age=FRESH["age"].mask(FRESH.index % 500 == 0, 3))
    verdict = checked(assessed(SOURCE, [copy[:700], copy[700:]], columns={"age": {"min": 18}}))["copy_rules"]
    assert verdict.blocks and verdict.figure == 3 and "age" in verdict.summary


@pytest.mark.parametrize(
    ("kind", "form"), [("id", "C-{:06}"), ("email", "person{}@mail.example"), ("text", "Call no. {}")]
)
def test_one_real_value_blocks_even_if_it_was_held_out_and_is_not_quoted(kind, form):
    def named(rows, numbers):
        return rows.assign(who=[None if number % 7 == 1 else form.format(number) for number in numbers])

    source, columns = named(SOURCE[:100], range(100)), {"who": {"kind": kind}}
    assert (
        checked(assessed(source, named(FRESH[:100], range(100, 200)), columns=columns))["identities"].status == "passed"
    )
    verdict = checked(assessed(source, named(FRESH[:100], [0, *range(101, 200)]), columns=columns))["identities"]
    assert (
        verdict.blocks and verdict.figure == 1 and "'who'" in verdict.summary and form.format(0) not in verdict.summary
    )


def test_without_a_holdout_the_checks_that_need_one_say_so_and_copied_rows_still_block():
    verdicts = checked(assessed(SOURCE, bad(bad_copies.verbatim), holdout=0, target="churned"))
    assert having("skipped", verdicts) - {"invariants", "histories", "answers"} == ATTACKS | {"moments", "utility"}
    assert all(verdicts[name].needs_attention and "holdout is 0" in verdicts[name].summary for name in ATTACKS)
    assert verdicts["exact_copies"].blocks
    assert not having("failed", checked(assessed(SOURCE, FRESH, holdout=0)))


def test_a_default_threshold_narrows_with_more_rows_and_a_set_one_is_used_as_it_is():
    small, large = (assessed(SOURCE[:rows], FRESH[:rows], target="churned") for rows in (200, 1500))
    names = {"exact_copies": "max_exact_copies", "membership": "max_membership_auc", "shapes": "max_shape_error"}
    names |= {"pairs": "max_pair_error", "detection": "max_detection_auc", "utility": "max_utility_loss"}
    names |= {name: f"max_{name}" for name in ATTACKS - {"membership"}}
    for name, option in names.items():
        assert checked(small)[name].threshold > checked(large)[name].threshold
        assert checked(large, **{option: 0.0123})[name].threshold == 0.0123


def test_the_attacks_margin_goes_by_keys_where_a_key_repeats():
    def orders(first, seed):
        rows = shoppers(40, seed).assign(customer=[f"C-{first + number}" for number in range(40)])
        return rows.loc[rows.index.repeat(25)].reset_index(drop=True)

    for seed in range(8):
        quality = assessed(orders(100, seed), orders(200, 50 + seed), columns={"customer": {"kind": "id"}})
        assert checked(quality)["membership"].status != "failed"


def students(rows):
    return rows[rows["plan"] == "student"]


def test_a_steered_copy_is_compared_with_rows_steered_alike():
    copy = students(shoppers(5000, seed=1))
    assert {"shapes", "detection"} <= having("failed", checked(assessed(SOURCE, copy)))
    assert not having("failed", checked(assessed(SOURCE, copy, comparable=students, target="churned")))


def test_a_steered_copy_of_real_rows_is_blocked():
    verdicts = checked(assessed(SOURCE, students, comparable=students))
    assert verdicts["exact_copies"].blocks and verdicts["membership"].blocks


@pytest.mark.parametrize("rows", [0, 3])
def test_privacy_is_checked_although_few_real_rows_are_like_the_steered_ones(rows):
    verdicts = checked(assessed(SOURCE, bad(bad_copies.verbatim), comparable=lambda real: real[:rows]))
    assert having("failed", verdicts) == ATTACKS | {"exact_copies"}
    assert having("skipped", verdicts) - {"histories", "answers"} == {
        "shapes",
        "pairs",
        "detection",
        "invariants",
        "utility",
    }


def test_too_many_of_a_row_that_many_share_is_no_leak():
    def with_defaults(rows, count):
        return pd.concat([rows, SOURCE.head(1).sample(count, replace=True)]).sample(frac=1, random_state=0)

    verdicts = checked(assessed(with_defaults(SOURCE[1:], 30), with_defaults(FRESH, 300)))
    assert verdicts["exact_copies"].figure > 0.15 and not verdicts["exact_copies"].blocks
    leaky = assessed(with_defaults(SOURCE[1:], 30), lambda train: with_defaults(pd.concat([FRESH, train[:150]]), 300))
    assert checked(leaky)["exact_copies"].blocks
