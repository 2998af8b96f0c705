"""Measure a copy against the real rows, in one pass over its batches."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from tree_assets.core.seeds import stream
from tree_assets.quality.encoder import OrdinalEncoder
from tree_assets.quality.estimates import pool
from tree_assets.quality.fidelity.detection import detection
from tree_assets.quality.fidelity.distributions import distributions
from tree_assets.quality.fidelity.marginals import marginal_errors
from tree_assets.quality.fidelity.pairs import compare_pairs
from tree_assets.quality.fidelity.utility import utility
from tree_assets.quality.measures import Attacks, Fidelity, Quality
from tree_assets.quality.privacy.attacks import Attacker, can_attack
from tree_assets.quality.privacy.cross_fitting import Refit, split
from tree_assets.quality.privacy.exact_matches import IdentityMatches, RowMatches, real_values
from tree_assets.quality.subsampling import Reservoir, sample_size, subsample
from tree_assets.tables.constraints.validate import Violations
from tree_assets.tables.entities import entity_codes
from tree_assets.tables.frames import named
from tree_assets.tables.schema import Schema

MIN_ROWS = 5
MAX_SECRETS = 8  # the columns to infer, where the user names none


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
    comparable: Callable[[pd.DataFrame], pd.DataFrame] | None = None,
    refits: Sequence[Refit] = (),
) -> Quality:
    """Measure the privacy and fidelity of a copy.

    Parameters
    ----------
    train, holdout : DataFrame
        The real rows that the model was fitted on, and those that it was not. `holdout` may have no rows.
    copy : iterable of DataFrame
        The synthetic rows, in batches. They are read once.
    sensitive : sequence of str
        The columns that the inference attack guesses. By default, the target and a few others.
    comparable : callable, optional
        For a steered copy, it picks the real rows that are steered alike.
    refits : sequence of Refit
        Copies from the same method with other rows held out, whose attacks are pooled with this copy's.
    """
    train, holdout, rng, size = named(train), named(holdout), stream(seed, "quality"), sample_size(schema)
    alike = [comparable(train), comparable(holdout)] if comparable else [train, holdout]
    # Privacy is never left unchecked because few real rows are like the steered ones.
    members, nonmembers = alike if can_attack(alike, schema) else (train, holdout)
    secrets = _secrets(schema, target, sensitive, seed)

    encoder = OrdinalEncoder.fit(schema.modelled, subsample(train, size, rng))
    violations, matches = Violations(schema, train), RowMatches(train, holdout, schema)
    identities = IdentityMatches([train, holdout], [column.name for column in schema.invented if column.avoids_real])
    sample = Reservoir(size, len(encoder.columns), rng)
    attacker = Attacker(members, nonmembers, schema, secrets, seed) if can_attack([train, holdout], schema) else None
    for batch in map(named, copy):
        for reader in (violations, identities, matches):
            reader.add(batch)
        if attacker:
            attacker.add(batch)
        sample.add(encoder.transform(batch))

    attacks = [attacker.result()] if attacker else []
    attacks += _attack_refits(train, holdout, refits, schema, secrets, seed)
    controls = [subsample(side, size, rng) for side in (members, nonmembers)]
    real, held_out = (subsample(side, size, rng) for side in alike)
    return Quality(
        rows=matches.rows,
        train_rows=len(train),
        holdout_rows=len(holdout),
        entity=list(schema.entity),
        target=target,
        steered=comparable is not None,
        min_category_count=min_category_count,
        violations=violations.counts,
        real_identities=identities.found,
        copies=matches.result(controls[0], controls[1], rng) if encoder.columns else None,
        real_values=real_values(encoder, train, sample.rows),
        attacks=attacks[0] if attacks else {},
        cross_fitted=_pooled(attacks) if attacks else {},
        refits=len(attacks[1:]),
        fidelity=_fidelity(
            encoder, real, sample.rows, held_out, entity_codes(real, schema), target, min_category_count
        ),
    )


def _secrets(schema: Schema, target: str | None, sensitive: Sequence[str], seed: int) -> list[str]:
    """The columns to infer. One that is invented or dropped says nothing of the real one, so it is left out."""
    names = [column.name for column in schema.modelled]
    if sensitive:
        return [name for name in names if name in sensitive]
    shuffled = [names[index] for index in stream(seed, "secrets").permutation(len(names))]
    return sorted(shuffled, key=lambda name: name != target)[:MAX_SECRETS]


def _attack_refits(
    train: pd.DataFrame, holdout: pd.DataFrame, refits: Sequence[Refit], schema: Schema, secrets: list[str], seed: int
) -> list[Attacks]:
    attacks = []
    for refit in refits:
        attacker = Attacker(*split(train, holdout, refit.fold), schema, secrets, seed)
        attacker.add(refit.copy)
        attacks.append(attacker.result())
    return attacks


def _pooled(attacks: list[Attacks]) -> Attacks:
    return {name: [pool(folds) for folds in zip(*(one[name] for one in attacks), strict=True)] for name in attacks[0]}


def _fidelity(
    encoder: OrdinalEncoder,
    real_rows: pd.DataFrame,
    copy: np.ndarray,
    holdout: pd.DataFrame,
    entities: np.ndarray,
    target: str | None,
    min_count: int,
) -> Fidelity | None:
    if not encoder.columns or min(len(real_rows), len(copy)) < MIN_ROWS:
        return None
    real = encoder.transform(real_rows)
    return Fidelity(
        marginals=marginal_errors(encoder, real, copy),
        distributions=distributions(encoder, real, copy, entities, min_count),
        pairs=compare_pairs(encoder, real, copy),
        detection=detection(encoder, real, copy, entities),
        utility=utility(encoder, real, copy, encoder.transform(holdout), target) if target in encoder.names else None,
    )
