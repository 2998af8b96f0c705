"""Cross-fitting: the model is fitted again with other subjects held out, until the attacks on its copies decide."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from tree_assets.core.seeds import stream
from tree_assets.quality.checks.catalogue import CHECKS, Check
from tree_assets.quality.checks.decide import decide, margin
from tree_assets.quality.checks.thresholds import Thresholds
from tree_assets.quality.databases.subjects import ClosestSubjects, subject_tables
from tree_assets.quality.encoder import OrdinalEncoder
from tree_assets.quality.estimates import Estimate
from tree_assets.quality.measures import Attacks, CopyQuality
from tree_assets.quality.privacy.attacks import MIN_TARGETS
from tree_assets.quality.privacy.trials import Trials, estimate
from tree_assets.quality.records import BatchJoins, Records
from tree_assets.relational.source.join_index import MIN_SUBJECTS
from tree_assets.relational.source.keys import Frames

MAX_FOLDS = 5
MAX_FITS = 20
_WHOLE_SUBJECTS = None  # in the place of a table's name

# Given the tables to draw, the mask of the held-out rows of those to fit, and the number of the fit, it gives a copy of
# those tables and their ancestors in batches of whole subjects, or None if it cannot. Fit 0 made the shared copy.
CopyOfFit = Callable[[set[str], dict[str, np.ndarray], int], Iterable[Frames] | None]


def cross_fit(
    quality: CopyQuality,
    records: Mapping[str, Records],
    copy_of_fit: CopyOfFit,
    thresholds: Thresholds,
    fraction: float,
) -> CopyQuality:
    """Pool the attacks of more and more fits, for as long as they leave a check undecided.

    Only the tables whose attacks are undecided are fitted again. A lone table is also refitted for the checks that
    only warn, which in a database would cost too much.

    Parameters
    ----------
    quality : CopyQuality
        The measures of the shared copy alone.
    records : mapping of str to Records
        The real rows of each private table.
    copy_of_fit : callable
    thresholds : Thresholds
    fraction : float
        The fraction of the subjects that fit 0 held out.

    Returns
    -------
    CopyQuality
        The same measures, with the results of the attacks that are to be judged.
    """
    measured = _attacks_of(quality)
    results, trials = dict(measured), {key: list[Trials]() for key in measured}
    for fit in range(MAX_FITS if fraction else 0):
        with_warnings = not quality.across and fit < MAX_FOLDS
        pending = [key for key in results if _needs_fit(results[key], thresholds, fit, with_warnings)]
        if not pending or any(CHECKS[name].blocking for key in results for name in _leaks(results[key], thresholds)):
            break
        for key, found in _attack_fit(fit, pending, quality, records, copy_of_fit, fraction).items():
            trials[key].append(found)
            if _nonmembers(trials[key]) >= MIN_TARGETS:
                # The refits test the method. They must not average away a leak that the shared copy shows by itself.
                results[key] = _pooled(trials[key]) | _leaks(measured[key], thresholds)
    tables = {
        name: replace(table, quality=replace(table.quality, attacks=results[name]))
        for name, table in quality.tables.items()
        if table.quality and name in results
    }
    (membership,) = results.get(_WHOLE_SUBJECTS, {}).get("subject_membership", [None])
    across = quality.across and replace(quality.across, membership=membership)
    return replace(quality, tables=quality.tables | tables, across=across)


def _attacks_of(quality: CopyQuality) -> dict[str | None, Attacks]:
    """Gather the results for each table that can be attacked, and for the whole subjects of a database."""
    attacks: dict[str | None, Attacks] = {
        name: table.quality.attacks
        for name, table in quality.tables.items()
        if table.quality and table.quality.copies and not table.is_tiny
    }
    if (across := quality.across) and across.tables[across.subject].role != "tiny":
        attacks[_WHOLE_SUBJECTS] = {"subject_membership": [across.membership]} if across.membership else {}
    return attacks


def _attack_fit(
    fit: int,
    pending: list[str | None],
    quality: CopyQuality,
    records: Mapping[str, Records],
    copy_of_fit: CopyOfFit,
    fraction: float,
) -> dict[str | None, Trials]:
    """Attack the copy of a fit. Whatever that fit cannot test is left out."""
    subject = records[quality.across.subject] if quality.across and _WHOLE_SUBJECTS in pending else None
    with_subject = subject_tables(subject.joins) if subject and subject.joins else []
    names, masks = {name for name in pending if name is not _WHOLE_SUBJECTS}.union(with_subject), {}
    for name, table in records.items():
        if name in names and not quality.tables[name].is_tiny and len(pd.unique(table.subjects)) >= MIN_SUBJECTS:
            mask = held_out_in(fit, table.subjects, table.held_out, fraction, table.seed)
            if 0 < mask[table.attacked.index].sum() < len(table.attacked):
                masks[name] = mask
    tested = [name for name in masks if name in pending]
    subject = subject if subject and subject.name in masks else None
    if not (tested or subject) or (batches := copy_of_fit(names, masks, fit)) is None:
        return {}
    with threadpool_limits(1):
        attackers, closest = {name: records[name].attacker(masks[name]) for name in tested}, None
        if subject and (joins := subject.joins):
            encoders = {name: _encoder(records[name]) for name in with_subject}
            closest = ClosestSubjects(joins, masks[subject.name], encoders, subject.seed)
        for frames in batches:
            for name, attacker in attackers.items():
                for rows in records[name].synthetic([frames]):
                    attacker.add(rows)
            if closest and joins:
                closest.add(BatchJoins(joins, frames))
        trials: dict[str | None, Trials] = {name: found.trials() for name, found in attackers.items() if found.rows}
        return trials | ({_WHOLE_SUBJECTS: {"subject_membership": [closest.trial()]}} if closest else {})


def _encoder(records: Records) -> OrdinalEncoder:
    return OrdinalEncoder.fit(records.schema, records.real, records.min_count)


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


def _needs_fit(attacks: Attacks, thresholds: Thresholds, fits: int, with_warnings: bool) -> bool:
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
