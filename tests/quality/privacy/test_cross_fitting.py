import numpy as np
import pytest

from tests.quality.simulated import assessed, checked, shoppers, visits
from tree_assets.quality.privacy.cross_fitting import Refit, folds, split
from tree_assets.tables.options import TableOptions
from tree_assets.tables.schema import infer_schema

SOURCE = shoppers(150)


def refits(synthesize):
    train, holdout = SOURCE[30:], SOURCE[:30]
    masks = folds(train, holdout, infer_schema(SOURCE), seed=0)
    return [Refit(fold, synthesize(split(train, holdout, fold)[0], seed)) for seed, fold in enumerate(masks, 2)]


def fresh(members, seed):
    return shoppers(150, seed)


@pytest.mark.parametrize(("held_out", "count"), [(0, 0), (5, 4), (20, 4), (50, 1), (90, 1)])
def test_each_training_entity_is_held_out_once_and_whole(held_out, count):
    source = visits(100)
    train = source[5 * held_out :]
    masks = folds(train, source[: 5 * held_out], infer_schema(source, TableOptions.parse({"entity": "patient"})), 0)
    assert len(masks) == count and np.all(sum(masks) == bool(count))
    assert all((train["patient"][mask].value_counts() == 5).all() for mask in masks)


def test_a_table_with_enough_held_out_rows_is_not_fitted_again():
    source = shoppers(1000)
    assert folds(source[200:], source[:200], infer_schema(source), 0) == []


def test_refits_tighten_the_limit_until_the_check_can_decide():
    alone, pooled = (
        checked(assessed(SOURCE, fresh(None, 1), refits=given))["membership"] for given in ([], refits(fresh))
    )
    assert (alone.status, pooled.status) == ("undecided", "passed")
    assert pooled.threshold < 0.65 < 0.7 < alone.threshold and "over 5 fits" in pooled.summary


def test_a_leak_too_slight_for_one_fit_shows_over_five():
    def leaky(members, seed):
        copy = fresh(members, seed)
        copy.iloc[:41] = members.sample(41, random_state=seed)
        return copy

    alone, pooled = (assessed(SOURCE, lambda train: leaky(train, 1), refits=given) for given in ([], refits(leaky)))
    assert not checked(alone)["membership"].blocks and checked(pooled)["membership"].blocks


def test_harmless_refits_do_not_hide_a_leak_in_the_copy_itself():
    assert checked(assessed(SOURCE, lambda train: train, refits=refits(fresh)))["membership"].blocks
