"""Measure a copy against the real rows, in one pass over its batches."""

from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from tree_assets.core.seeds import stream
from tree_assets.quality.encoder import OrdinalEncoder
from tree_assets.quality.fidelity.detection import detection
from tree_assets.quality.fidelity.distributions import distributions
from tree_assets.quality.fidelity.marginals import marginal_errors
from tree_assets.quality.fidelity.pairs import compare_pairs
from tree_assets.quality.fidelity.utility import utility
from tree_assets.quality.measures import Fidelity, Quality
from tree_assets.quality.privacy.exact_matches import IdentityMatches, RowMatches
from tree_assets.quality.privacy.membership import MAX_PROBES, MIN_PROBES, MembershipAttack
from tree_assets.quality.subsampling import Reservoir, subsample
from tree_assets.tables.constraints.validate import Violations
from tree_assets.tables.frames import named
from tree_assets.tables.schema import Schema

# Rules, copied rows, real values and the attack look at every row of the copy. The other measures take a sample.
SAMPLE_ROWS = 20_000
SAMPLE_CELLS = 2_000_000  # so a wide table gets fewer rows
MIN_ROWS = 5


@threadpool_limits.wrap(1, user_api="blas")
def assess(
    train: pd.DataFrame,
    holdout: pd.DataFrame,
    copy: Iterable[pd.DataFrame],
    schema: Schema,
    *,
    target: str | None = None,
    min_category_count: int = 5,
    seed: int = 0,
    comparable: Callable[[pd.DataFrame], pd.DataFrame] | None = None,
) -> Quality:
    """Measure the privacy and fidelity of a copy.

    Parameters
    ----------
    train, holdout : DataFrame
        The real rows that the model was fitted on, and those that it was not. `holdout` may have no rows.
    copy : iterable of DataFrame
        The synthetic rows, in batches. They are read once.
    comparable : callable, optional
        For a steered copy, it picks the real rows that are steered alike.
    """
    train, holdout, rng = named(train), named(holdout), stream(seed, "quality")
    size = int(np.clip(SAMPLE_CELLS / max(len(schema.modelled), 1), MAX_PROBES, SAMPLE_ROWS))
    plain = [subsample(side, size, rng) for side in (train, holdout)]
    alike = [subsample(comparable(side), size, rng) for side in (train, holdout)] if comparable else plain
    # Privacy is never left unchecked because few real rows are like the steered ones.
    enough = all(len(few) >= min(len(many), MIN_PROBES) for few, many in zip(alike, plain, strict=True))
    members, nonmembers = alike if enough else plain

    encoder = OrdinalEncoder.fit(schema.modelled, plain[0])
    violations = Violations(schema, train)
    identities = IdentityMatches([train, holdout], [column.name for column in schema.invented])
    matches, sample = RowMatches(train, schema.modelled), Reservoir(size, len(encoder.columns), rng)
    attack = (
        MembershipAttack(encoder, members, nonmembers, schema.repeating_key)
        if encoder.columns and len(nonmembers) >= MIN_PROBES
        else None
    )

    for batch in map(named, copy):
        for counter in (violations, identities, matches):
            counter.add(batch)
        sample.add(matrix := encoder.transform(batch))
        if attack:
            attack.search(matrix)

    real, held = map(encoder.transform, alike)
    return Quality(
        rows=matches.rows,
        train_rows=len(train),
        holdout_rows=len(holdout),
        target=target,
        steered=comparable is not None,
        min_category_count=min_category_count,
        violations=violations.counts,
        real_identities=identities.found,
        copies=matches.result(members, nonmembers, stream(seed, "copies")) if encoder.columns else None,
        membership=attack.result() if attack else None,
        fidelity=_fidelity(encoder, real, sample.rows, held, target, min_category_count),
    )


def _fidelity(
    encoder: OrdinalEncoder, real: np.ndarray, copy: np.ndarray, holdout: np.ndarray, target: str | None, min_count: int
) -> Fidelity | None:
    if not encoder.columns or min(len(real), len(copy)) < MIN_ROWS:
        return None
    return Fidelity(
        marginals=marginal_errors(encoder, real, copy),
        distributions=distributions(encoder, real, copy, min_count),
        pairs=compare_pairs(encoder, real, copy),
        detection=detection(encoder, real, copy),
        utility=utility(encoder, real, copy, holdout, target) if target in encoder.names else None,
    )
