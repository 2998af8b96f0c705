"""Cross-fitting: the model is fitted again with other subjects held out, until the attacks on its copies decide."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from tree_assets.core.seeds import stream
from tree_assets.quality.checks.catalogue import CHECKS, Check
from tree_assets.quality.checks.decide import decide, margin
from tree_assets.quality.checks.thresholds import Thresholds
from tree_assets.quality.estimates import Estimate
from tree_assets.quality.measures import Attacks
from tree_assets.quality.privacy.attacks import MIN_TARGETS, Attacker, Comparable, attacked_rows
from tree_assets.quality.privacy.trials import Trials, estimate
from tree_assets.relational.databases.join_index import MIN_SUBJECTS
from tree_assets.tables.entities import entity_codes
from tree_assets.tables.schema import Schema

Key = TypeVar("Key")

MAX_FOLDS = 5
MAX_FITS = 20
_COPY_ROWS = 10_000  # a refit's copy is cut to so many rows, or to the source's if those are more


def cross_fit(
    attack: Callable[[int, list[Key]], Mapping[Key, Trials]],
    measured: Mapping[Key, Attacks],
    thresholds: Thresholds,
    fits_for_warnings: int,
) -> dict[Key, Attacks]:
    """Pool the attacks of more and more fits, for as long as they leave a check undecided.

    Parameters
    ----------
    attack : callable
        Given the number of a fit and the keys that are still undecided, it attacks those in that fit's copy. Fit 0 is
        the one whose copy is to be shared. It leaves out a key that the fit cannot test.
    measured : mapping
        For each table, or whatever else is attacked, the results of the attacks on the shared copy alone.
    thresholds : Thresholds
    fits_for_warnings : int
        The most fits to spend on the checks that only warn.

    Returns
    -------
    dict
        The results to judge, for each key of `measured`.
    """
    results, trials = dict(measured), {key: list[Trials]() for key in measured}
    for fit in range(MAX_FITS):
        pending = [key for key in results if needs_fit(results[key], thresholds, fit, fit < fits_for_warnings)]
        if not pending or any(CHECKS[name].blocking for key in results for name in _leaks(results[key], thresholds)):
            break
        for key, found in attack(fit, pending).items():
            trials[key].append(found)
            if _nonmembers(trials[key]) >= MIN_TARGETS:
                # The refits test the method. They must not average away a leak that the shared copy shows by itself.
                results[key] = _pooled(trials[key]) | _leaks(measured[key], thresholds)
    return results


def held_out_in(fit: int, subjects: np.ndarray, held_out: np.ndarray, fraction: float, seed: int) -> np.ndarray:
    """Mask the rows that a fit holds out. In each round of fits, every subject is held out once.

    Parameters
    ----------
    fit : int
    subjects : ndarray of shape (rows,)
        Whom each row is about. A subject's fold follows from its number, so the tables of a database agree on it.
    held_out : ndarray of shape (rows,)
        The rows that fit 0 holds out, which are about `fraction` of the subjects.
    """
    folds = int(np.clip(round(1 / fraction), 2, MAX_FOLDS))
    repeat, fold = divmod(fit, folds)
    hashes = pd.util.hash_array(subjects + stream(seed, "folds", repeat).integers(1 << 62))
    if repeat:
        return hashes % folds == fold
    return ~held_out & (hashes % (folds - 1) == fold - 1) if fold else held_out


def refit_rows(copy_rows: int, source_rows: int) -> int:
    """The rows of a refit's copy. It is as long as the shared one, unless that would take long to draw."""
    return min(copy_rows, max(source_rows, _COPY_ROWS))


def cross_fit_table(
    measured: Attacks,
    real: pd.DataFrame,
    held_out: np.ndarray,
    copy: Iterable[pd.DataFrame],
    refit: Callable[[pd.DataFrame, int], Iterable[pd.DataFrame] | None],
    schema: Schema,
    thresholds: Thresholds,
    *,
    fraction: float,
    secrets: Sequence[str],
    min_count: int,
    seed: int,
    comparable: Comparable | None = None,
) -> Attacks:
    """Cross-fit a lone table, and give the results to judge.

    Parameters
    ----------
    measured : Attacks
        The results of the attacks on `copy` alone.
    real : DataFrame
        The training rows and the held-out ones, with a default index.
    held_out : ndarray of shape (rows,)
        The mask of the rows that the model of `copy` was not fitted on, which are about `fraction` of the subjects.
    copy : iterable of DataFrame
        The batches of the copy that is to be shared.
    refit : callable
        Given training rows and the number of the fit, it gives the batches of a new model's copy, or None if it cannot.
    """
    subjects = entity_codes(real, schema)
    if not (fraction and schema.modelled) or subjects.max(initial=0) + 1 < MIN_SUBJECTS:
        return measured
    targets = attacked_rows(real, schema, comparable)

    def attack(fit: int, _: list[None]) -> dict[None, Trials]:
        outside = held_out_in(fit, subjects, held_out, fraction, seed)
        if not has_both_sides(outside[targets.index]):
            return {}
        if (batches := refit(real[~outside], fit) if fit else copy) is None:
            return {}
        with threadpool_limits(1):
            attacker = Attacker(targets, outside[targets.index], schema, secrets, min_count, seed)
            for batch in batches:
                attacker.add(batch)
            return {None: attacker.trials()}

    return cross_fit(attack, {None: measured}, thresholds, MAX_FOLDS)[None]


def has_both_sides(held_out: np.ndarray) -> bool:
    """Whether a fit has both members and non-members to compare."""
    return bool(held_out.any() and not held_out.all())


def _pooled(fits: list[Trials]) -> Attacks:
    return {name: list(map(estimate, zip(*(fit[name] for fit in fits), strict=True))) for name in fits[0]}


def _nonmembers(fits: list[Trials]) -> int:
    return sum(int(np.sum(~next(iter(fit.values()))[0].is_member)) for fit in fits)


def _leaks(attacks: Attacks, thresholds: Thresholds) -> Attacks:
    """The attacks that gain more than is tolerated, beyond any doubt."""

    def is_leak(check: Check, found: Estimate) -> bool:
        return found.value - margin(check, found) > max(
            check.tolerance + found.allowance, thresholds.chosen(check) or 0
        )

    return {
        name: results for name, results in attacks.items() if any(is_leak(CHECKS[name], found) for found in results)
    }


def needs_fit(attacks: Attacks, thresholds: Thresholds, fits: int = 0, with_warnings: bool = True) -> bool:
    """Whether the results of so many pooled fits leave a check open, of those that block or else of all."""
    for name, estimates in attacks.items():
        check, chosen = CHECKS[name], thresholds.chosen(CHECKS[name])
        if estimates and (with_warnings or check.is_blocking(chosen is not None)):
            # A limit that the user set has no margin, so the luck of one fit must not decide on which side we are.
            intervals = [found.interval for found in estimates]
            is_close = chosen is not None and any(low < chosen < high for low, high in intervals)
            if (is_close and fits < MAX_FOLDS) or decide(name, estimates, thresholds, str).status == "undecided":
                return True
    return not attacks
