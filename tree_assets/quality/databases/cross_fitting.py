"""Cross-fitting a database by subject. Only the tables whose attacks are undecided are fitted again."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from tree_assets.quality.checks.thresholds import Thresholds
from tree_assets.quality.databases.copy import CopyJoinIndex, DatabaseCopy
from tree_assets.quality.databases.measures import DatabaseQuality, TableQuality
from tree_assets.quality.databases.records import SubjectRecords
from tree_assets.quality.databases.subjects import ClosestSubjects, subject_tables
from tree_assets.quality.encoder import OrdinalEncoder
from tree_assets.quality.measures import Attacks
from tree_assets.quality.privacy.attacks import Attacker, secret_columns
from tree_assets.quality.privacy.cross_fitting import cross_fit, has_both_sides, held_out_in
from tree_assets.quality.privacy.trials import Trials
from tree_assets.relational.databases.holdout import is_held_out
from tree_assets.relational.databases.join_index import JoinIndex
from tree_assets.relational.databases.keys import Frames
from tree_assets.tables.schema import Schema

_WHOLE_SUBJECTS = None  # in the place of a table's name

# Given the tables to draw, the mask of the held-out rows of those to fit again, and the number of the fit, it gives a
# copy of those tables and their ancestors, in batches of whole subjects. It gives None if it cannot.
Refit = Callable[[set[str], dict[str, np.ndarray], int], Iterable[Frames] | None]


def cross_fit_database(
    whole: DatabaseQuality,
    tables: Mapping[str, TableQuality],
    real: JoinIndex,
    copy: DatabaseCopy,
    refit: Refit,
    schemas: Mapping[str, Schema],
    thresholds: Thresholds,
    holdout: float,
    seed: int,
) -> DatabaseQuality:
    """Cross-fit until the blocking attacks decide, on whole subjects and on each table, and add the results to `whole`.

    `whole` and `tables` are the measures of `copy` alone, whose models left out the fraction `holdout` of the subjects.
    """
    if not holdout:
        return whole
    measured: dict[str | None, Attacks] = {
        name: table.quality.attacks
        for name, table in tables.items()
        if table.quality and table.quality.copies and not table.is_tiny
    }
    if not real.is_tiny(real.subject):
        measured[_WHOLE_SUBJECTS] = {"subject_membership": [whole.membership]} if whole.membership else {}

    def attack(fit: int, pending: list[str | None]) -> dict[str | None, Trials]:
        names = {name for key in pending for name in (subject_tables(real) if key is _WHOLE_SUBJECTS else [key])}
        masks = {
            name: held_out_in(fit, real.subjects(name), is_held_out(real, name, holdout, seed), holdout, seed)
            for name in real.database.order
            if name in names and not real.is_tiny(name)
        }
        masks = {name: mask for name, mask in masks.items() if has_both_sides(mask)}
        pending = [key for key in pending if (key or real.subject) in masks]
        if not pending:
            return {}
        if (batches := refit(names, masks, fit) if fit else copy.joined(list(real.database.tables))) is None:
            return {}
        return _attack(pending, real, masks, batches, schemas, seed)

    results = cross_fit(attack, measured, thresholds, fits_for_warnings=0)
    (membership,) = results.pop(_WHOLE_SUBJECTS, {}).get("subject_membership", [None])
    cross_fitted = {name: found for name, found in results.items() if name is not _WHOLE_SUBJECTS}
    return replace(whole, membership=membership, cross_fitted=cross_fitted)


@threadpool_limits.wrap(1)
def _attack(
    keys: list[str | None],
    real: JoinIndex,
    held_out: Mapping[str, np.ndarray],
    batches: Iterable[Frames],
    schemas: Mapping[str, Schema],
    seed: int,
) -> dict[str | None, Trials]:
    records = {name: SubjectRecords(name, real, schemas[name]) for name in keys if name is not _WHOLE_SUBJECTS}
    attackers = {
        name: Attacker(
            table.rows(real), held_out[name], table.schema, secret_columns(table.schema, seed), real.min_count, seed
        )
        for name, table in records.items()
    }
    closest = None
    if _WHOLE_SUBJECTS in keys:
        names = subject_tables(real)
        encoders = {name: OrdinalEncoder.fit(schemas[name], real.frames[name], real.min_count) for name in names}
        closest = ClosestSubjects(real, held_out[real.subject], encoders, seed)
    for frames in batches:
        batch = CopyJoinIndex(real, frames)
        for name in (name for name in records if len(frames[name])):
            attackers[name].add(records[name].rows(batch))
        if closest:
            closest.add(batch)
    trials: dict[str | None, Trials] = {
        name: attacker.trials() for name, attacker in attackers.items() if attacker.rows
    }
    return trials | ({_WHOLE_SUBJECTS: {"subject_membership": [closest.trial()]}} if closest else {})
