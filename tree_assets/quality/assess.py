"""Measure a copy against the real rows, in one pass over its batches."""

from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from tree_assets.core.seeds import stream
from tree_assets.quality.fidelity.histograms import spreads
from tree_assets.quality.fidelity.learners import detection, utility
from tree_assets.quality.fidelity.marginals import shape_errors
from tree_assets.quality.fidelity.pairs import compare_pairs
from tree_assets.quality.grid import Grid
from tree_assets.quality.measures import Fidelity, Quality
from tree_assets.quality.privacy.copies import CopiedRows, RealValues
from tree_assets.quality.privacy.membership import MAX_PROBES, MIN_PROBES, Attack
from tree_assets.quality.samples import Reservoir, some_rows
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
    """`holdout` may have no rows. For a steered copy, `comparable` picks the real rows that are steered alike."""
    train, holdout, rng = named(train), named(holdout), stream(seed, "quality")
    size = int(np.clip(SAMPLE_CELLS / max(len(schema.modelled), 1), MAX_PROBES, SAMPLE_ROWS))
    plain = [some_rows(side, size, rng) for side in (train, holdout)]
    alike = [some_rows(comparable(side), size, rng) for side in (train, holdout)] if comparable else plain
    # Privacy is never left unchecked because few real rows are like the steered ones.
    enough = all(len(few) >= min(len(many), MIN_PROBES) for few, many in zip(alike, plain, strict=True))
    members, others = alike if enough else plain

    grid = Grid.of(schema.modelled, plain[0])
    violations = Violations(schema, train)
    real_values = RealValues([train, holdout], [column.name for column in schema.invented])
    copied, sample = CopiedRows(train, schema.modelled), Reservoir(size, len(grid.columns), rng)
    attack = Attack(grid, members, others, schema.repeating_key) if grid.columns and len(others) >= MIN_PROBES else None

    for batch in map(named, copy):
        for counter in (violations, real_values, copied):
            counter.add(batch)
        sample.add(matrix := grid.matrix(batch))
        if attack:
            attack.search(matrix)

    real, held = map(grid.matrix, alike)
    return Quality(
        rows=copied.rows,
        train_rows=len(train),
        holdout_rows=len(holdout),
        target=target,
        steered=comparable is not None,
        min_category_count=min_category_count,
        violations=violations.counts,
        real_identities=real_values.found,
        copies=copied.result(members, others, stream(seed, "copies")) if grid.columns else None,
        membership=attack.result() if attack else None,
        fidelity=_fidelity(grid, real, sample.rows, held, target, min_category_count),
    )


def _fidelity(
    grid: Grid, real: np.ndarray, copy: np.ndarray, holdout: np.ndarray, target: str | None, min_count: int
) -> Fidelity | None:
    if not grid.columns or min(len(real), len(copy)) < MIN_ROWS:
        return None
    return Fidelity(
        shapes=shape_errors(grid, real, copy),
        spreads=spreads(grid, real, copy, min_count),
        pairs=compare_pairs(grid, real, copy),
        detection=detection(grid, real, copy),
        utility=utility(grid, real, copy, holdout, target) if target in grid.names else None,
    )
