"""Cross-fitting goes on until the attacks decide, and its intervals claim no more than the subjects can show."""

import numpy as np
import pytest

from tests.quality.simulated import assessed, checked, cross_fitted, shoppers, visits
from tree_assets.quality.privacy.cross_fitting import held_out_in
from tree_assets.quality.privacy.trials import Trial, estimate

SOURCE = shoppers(60)


def fresh(members, fit):
    return shoppers(60, 100 + fit)


def near(members, fit, fraction=1.0):
    """Fresh rows, of which a fraction are members' rows under slight noise."""
    copy, leaked = fresh(members, fit), members.sample(frac=fraction, random_state=fit)
    copy.iloc[: len(leaked)] = leaked.assign(income=leaked["income"] + 0.5, refunds=leaked["refunds"] + 0.001)
    return copy


def blocked(quality, **thresholds):
    return {name for name, verdict in checked(quality, **thresholds).items() if verdict.blocks}


@pytest.mark.parametrize(("fraction", "folds"), [(0.05, 5), (0.2, 5), (0.5, 2)])
def test_in_each_round_every_subject_is_held_out_once_and_whole(fraction, folds):
    subjects = np.arange(-10, 90).repeat(3)
    first = subjects < 100 * fraction - 10
    masks = np.array([held_out_in(fit, subjects, first, fraction, 0) for fit in range(2 * folds)])
    assert (masks[0] == first).all() and (masks[:folds].sum(0) == 1).all() and (masks[folds:].sum(0) == 1).all()
    assert (masks[:, ::3] == masks[:, 2::3]).all() and (masks[1] != masks[folds + 1]).any()


def test_a_table_that_one_fit_decides_is_not_fitted_again():
    assert cross_fitted(shoppers(1500), lambda members, fit: shoppers(1500, 1 + fit)).lone.fits == 1


@pytest.mark.parametrize("seed", range(4))
def test_a_harmless_copy_of_sixty_rows_passes_and_one_that_leaks_most_rows_is_blocked(seed):
    source = shoppers(60, seed)
    assert not blocked(cross_fitted(source, fresh, seed=seed))
    assert "membership" in blocked(cross_fitted(source, lambda members, fit: near(members, fit, 0.7), seed=seed))


def test_refits_decide_where_too_few_entities_were_held_out_to_attack():
    def copy(members, fit):
        return visits(20, 100 + fit, first=1000)

    assert "membership" in blocked(assessed(visits(20), lambda train: copy(train, 0), entity="patient"))
    assert not blocked(cross_fitted(visits(20), copy, entity="patient"))


def test_harmless_refits_do_not_hide_a_leak_in_the_copy_itself():
    quality = cross_fitted(SOURCE, lambda members, fit: (fresh if fit else near)(members, fit))
    assert checked(quality)["membership"].status == "failed"


def test_a_limit_that_is_set_is_judged_on_the_figure_that_is_shown_and_not_on_the_luck_of_one_fit():
    quality = cross_fitted(SOURCE, fresh, max_membership_auc=0.51)
    shown = quality.headline["membership_auc"]
    assert quality.lone.fits >= 5
    assert not blocked(quality, max_membership_auc=shown + 1e-4) and blocked(quality, max_membership_auc=shown - 1e-4)


def simulated_trials(rng, gain, fits):
    """Sixty subjects, each as likely to be found as it happens to be, of whom a third gain from being a member."""
    subjects, rates, gains = np.arange(60), rng.uniform(0, 0.4, 60), 3 * gain * (rng.random(60) < 1 / 3)
    masks = [~held_out_in(fit, subjects, subjects < 12, 0.2, int(rates[0] * 1e6)) for fit in range(fits)]
    return [Trial(subjects, mask, rng.random(60) < rates + gains * mask) for mask in masks]


@pytest.mark.parametrize("fits", [3, 5, 40])
@pytest.mark.parametrize("gain", [0, 0.2])
def test_the_interval_covers_the_truth_however_often_the_same_subjects_are_fitted(gain, fits):
    rng = np.random.default_rng(0)
    intervals = [estimate(simulated_trials(rng, gain, fits)).interval for _ in range(150)]
    assert np.mean([low <= gain <= high for low, high in intervals]) > 0.93
    assert max(high - low for low, high in intervals) < 0.4
