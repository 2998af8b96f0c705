"""Measure a copy against the real rows, in one pass over its batches."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from tree_assets.constraints.discovery.infer import Invariant
from tree_assets.constraints.validate import Violations
from tree_assets.core.seeds import stream
from tree_assets.core.workers import Threads, Workers
from tree_assets.frames.columns import with_text_labels
from tree_assets.quality.encoder import OrdinalEncoder
from tree_assets.quality.fidelity.detection import detection
from tree_assets.quality.fidelity.distributions import distributions
from tree_assets.quality.fidelity.dynamics import MAX_HISTORIES, compare_dynamics, compare_series, examples
from tree_assets.quality.fidelity.invariants import excess_violations
from tree_assets.quality.fidelity.marginals import design_effects, marginal_errors
from tree_assets.quality.fidelity.pairs import compare_pairs
from tree_assets.quality.fidelity.utility import utility
from tree_assets.quality.histories import Histories, has_histories
from tree_assets.quality.measures import Dynamic, Fidelity, Quality, TableQuality
from tree_assets.quality.privacy.attacks import Attacker, Comparable, attacked_rows, can_attack, secret_columns
from tree_assets.quality.privacy.exact_matches import RowMatches
from tree_assets.quality.readers import Readers
from tree_assets.quality.records import Copy, Records
from tree_assets.quality.subsampling import Reservoir, sample_size, subsample
from tree_assets.schema.entities import entity_codes, representative_rows
from tree_assets.schema.table import Schema

MIN_ROWS = 5


def assess_table(
    records: Records,
    copy: Copy,
    invariants: Sequence[Invariant] = (),
    approximations: Sequence[str] = (),
    workers: Workers | None = None,
) -> TableQuality:
    """Measure the copy of a table, be it alone or in a database. The last three parameters are those of `assess`."""
    name, real = records.name, records.real
    is_tiny = bool(records.joins and records.joins.is_tiny(name))
    columns = set(records.schema.names) - set(records.schema.entity if records.joins else ())
    if not (columns and len(real) and any(map(len, copy.batches(name)))):
        return TableQuality(None, is_tiny)
    quality = assess(
        real[~records.held_out],
        real[records.held_out],
        records.synthetic(islice(copy.joined(records.lineage), 1 if name in copy.shared else None)),
        records.schema,
        target=records.target,
        sensitive=records.sensitive,
        min_category_count=records.min_count,
        seed=records.seed,
        comparable=records.comparable,
        invariants=invariants,
        approximations=approximations,
        workers=workers,
    )
    return TableQuality(quality, is_tiny)


@threadpool_limits.wrap(1)
def assess(
    train: pd.DataFrame,
    holdout: pd.DataFrame,
    copy: Iterable[pd.DataFrame],
    schema: Schema,
    *,
    target: str | None = None,
    sensitive: Sequence[str] = (),
    min_category_count: int = 5,
    seed: int = 0,
    comparable: Comparable | None = None,
    invariants: Sequence[Invariant] = (),
    approximations: Sequence[str] = (),
    workers: Workers | None = None,
) -> Quality:
    """Measure the privacy and fidelity of a copy.

    Parameters
    ----------
    train, holdout : DataFrame
        The real rows that the model was fitted on, and those that it was not. `holdout` may have no rows.
    copy : iterable of DataFrame
        The synthetic rows, in batches. They are read once. Each history is whole in one batch.
    sensitive : sequence of str
        The columns that the inference attack guesses. By default, the target and a few others.
    comparable : callable, optional
        For a steered copy, it picks the real rows that are steered alike.
    invariants : sequence of Invariant
        What the training rows were found to obey.
    approximations : sequence of str
        What they obey only loosely, for the report to list.
    workers : Workers, optional
        Where the batches are read. They change no result.
    """
    train = with_text_labels(train)
    holdout = with_text_labels(holdout)
    rng = stream(seed, "quality")
    size = sample_size(schema)
    alike = [comparable(train), comparable(holdout)] if comparable else [train, holdout]
    # Privacy is never left unchecked because few real rows are like the steered ones.
    members, nonmembers = alike if can_attack(alike, schema) else (train, holdout)

    unsteered = subsample(train, size, rng)
    encoder = OrdinalEncoder.fit(schema, unsteered, min_category_count)
    violations, matches = Violations(schema, train), RowMatches(train, holdout, schema, encoder, min_category_count)
    sample, head = Reservoir(size, len(encoder.columns) + 1, rng), list[pd.DataFrame]()
    histories = Histories(np.empty((0, len(encoder.columns))), np.empty(0, int))
    attacker = _attacker(
        train, holdout, schema, comparable, secret_columns(schema, seed, target, sensitive), min_category_count, seed
    )

    def batches() -> Iterator[pd.DataFrame]:
        nonlocal histories
        for batch in map(with_text_labels, copy):
            if (missing := size - sum(map(len, head))) > 0:
                head.append(batch.head(missing))
            if has_histories(schema) and len(histories) < MAX_HISTORIES:
                histories += Histories.of(batch, schema, encoder, rng, MAX_HISTORIES - len(histories))
            yield batch

    Readers(schema, encoder, violations, matches, attacker, sample, rng).read(batches(), workers or Threads(1))
    sampled, owners = sample.rows[:, :-1], sample.rows[:, -1]

    controls = [subsample(side, size, rng) for side in (members, nonmembers)]
    alike = [representative_rows(side, schema, min_category_count) for side in alike]
    real, held_out = (subsample(side, size, rng) for side in alike)
    return Quality(
        rows=matches.rows,
        train_rows=len(train),
        holdout_rows=len(holdout),
        entity=schema.counted_by,
        target=target,
        steered=comparable is not None,
        min_category_count=min_category_count,
        violations=violations.counts,
        copies=matches.result(controls[0], controls[1], rng) if encoder.columns else None,
        attacks=attacker.result() if attacker else {},
        invariants=excess_violations(invariants, unsteered, pd.concat(head, ignore_index=True)),
        approximations=list(approximations),
        fidelity=_fidelity(encoder, schema, real, sampled, owners, held_out, target, min_category_count),
        dynamics=compare_series(encoder, schema, pd.concat([train, holdout]), pd.concat(head))
        if schema.is_series
        else _dynamics(encoder, schema, alike[0], histories, rng),
        examples=examples(head[0], schema) if len(histories) else [],
    )


def _attacker(
    train: pd.DataFrame,
    holdout: pd.DataFrame,
    schema: Schema,
    comparable: Comparable | None,
    secrets: list[str],
    min_count: int,
    seed: int,
) -> Attacker | None:
    rows = attacked_rows(pd.concat([train, holdout], ignore_index=True), schema, comparable)
    held_out = rows.index.to_numpy() >= len(train)
    is_possible = can_attack([rows[~held_out], rows[held_out]], schema)
    return Attacker(rows, held_out, schema, secrets, min_count, seed) if is_possible else None


def _dynamics(
    encoder: OrdinalEncoder, schema: Schema, train: pd.DataFrame, copy: Histories, rng: np.random.Generator
) -> list[Dynamic]:
    if not (len(copy) and len(train)):
        return []
    return compare_dynamics(encoder, schema, Histories.of(train, schema, encoder, rng, MAX_HISTORIES), copy)


def _fidelity(
    encoder: OrdinalEncoder,
    schema: Schema,
    train: pd.DataFrame,
    copy: np.ndarray,
    owners: np.ndarray,
    holdout: pd.DataFrame,
    target: str | None,
    min_count: int,
) -> Fidelity | None:
    if not encoder.columns or min(len(train), len(copy)) < MIN_ROWS:
        return None
    real, held_out = encoder.transform(train), encoder.transform(holdout)
    entities = entity_codes(pd.concat([holdout, train]), schema)
    effects = (design_effects(encoder, real, entities[len(holdout) :]) + design_effects(encoder, copy, owners)) / 2
    time = next((encoder.names.index(name) for name in schema.order_by if schema.is_series), None)
    return Fidelity(
        marginals=marginal_errors(encoder, real, copy, effects),
        distributions=distributions(encoder, real, copy, entities[len(holdout) :], min_count),
        pairs=compare_pairs(encoder, real, copy, effects),
        # Held-out rows come first: whatever the model remembers of a training row makes that harder to tell apart.
        detection=detection(encoder, np.vstack([held_out, real]), copy, entities, owners, time),
        utility=utility(encoder, real, copy, held_out, target) if target in encoder.names else None,
    )
