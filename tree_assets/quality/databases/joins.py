"""How closely the copy follows the real rows in each pair of a child's column and its parent's."""

from collections.abc import Mapping

import numpy as np

from tree_assets.quality.encoder import OrdinalEncoder
from tree_assets.quality.estimates import Estimate, total_variation
from tree_assets.quality.fidelity.marginals import discretize
from tree_assets.quality.fidelity.pairs import bin_count, joint_counts, most_different
from tree_assets.relational.source.description import ForeignKey
from tree_assets.relational.source.join_index import JoinIndex

MIN_SUBJECTS, MAX_SUBJECTS = 20, 20_000


def worst_pairs(
    key: ForeignKey, real: JoinIndex, copy: JoinIndex, encoders: Mapping[str, OrdinalEncoder], rng: np.random.Generator
) -> list[Estimate]:
    """The largest total variation distances. There are none if there is too little to compare."""
    child, parent = encoders[key.child], encoders[key.parent]
    rows = [_one_per_subject(key, side, rng) for side in (real, copy)]
    if not (child.columns and parent.columns) or min(map(len, rows)) < MIN_SUBJECTS:
        return []
    sizes = [_effective_size(key, side, chosen) for side, chosen in zip((real, copy), rows, strict=True)]
    count, bins = bin_count(*map(round, sizes)), []
    for name, encoder, path in ((key.child, child, ()), (key.parent, parent, (key,))):
        sides = [
            encoder.transform(side.frames[name].iloc[side.follow(key.child, path)[chosen]])
            for side, chosen in zip((real, copy), rows, strict=True)
        ]
        bins.append([discretize(encoder, side, sides[0], count) for side in sides])
    tables = [
        np.vstack([joint_counts(column, above, count + 1) for column in below]).reshape(-1, (count + 1) ** 2)
        for below, above in zip(*bins, strict=True)
    ]
    design_effect = sum(1 / size for size in sizes) / sum(1 / len(chosen) for chosen in rows)
    distances, errors, biases = total_variation(tables[0], tables[1], design_effect)

    def estimate(pair: int) -> Estimate:
        below, above = divmod(pair, len(parent.columns))
        columns = [f"{key.child}.{child.names[below]}", f"{key.parent}.{parent.names[above]}"]
        return Estimate(float(distances[pair]), float(errors[pair]), columns, float(biases[pair]), len(distances))

    return list(map(estimate, most_different(distances, biases)))


def _effective_size(key: ForeignKey, joins: JoinIndex, rows: np.ndarray) -> float:
    """Kish's effective sample size. Rows that share a private parent are not independent, since it was drawn too."""
    if joins.database.tables[key.parent].public:
        return len(rows)
    return len(rows) ** 2 / float(np.sum(np.bincount(joins.parents(key)[rows]) ** 2))


def _one_per_subject(key: ForeignKey, joins: JoinIndex, rng: np.random.Generator) -> np.ndarray:
    """A random row with a parent from each subject, so that the rows are independent."""
    rows = rng.permutation(np.flatnonzero(joins.parents(key) >= 0))
    first = np.unique(joins.subjects(key.child)[rows], return_index=True)[1]
    return rows[rng.permutation(first)[:MAX_SUBJECTS]]
