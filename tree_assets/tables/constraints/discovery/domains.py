"""Finding the numbers that take different values under each category, as prices do in each year's price list."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from tree_assets.tables.constraints.discovery.sample import FEW_VALUES, Evidence
from tree_assets.tables.constraints.enforcement.lookup import Domain
from tree_assets.tables.entities import count_entities

_MAX_COLUMNS = 40
_ROWS_PER_VALUE = 10
_MIN_COVERAGE = 0.9  # The common pairs of a key and a value must hold this fraction of the rows.
_MIN_CONTRAST = 0.15  # So many rows would have an impossible pair if their value were the next one up or down.
_MIN_EXPECTED = 3  # A pair is impossible if no search row has it, though so many would by chance.
_DIRT = 10  # A test row that has an impossible pair counts so many times against the key.


def domains(evidence: Evidence, allows: Callable[[str, str], bool]) -> Iterator[Domain]:
    """Yield, for each number with many repeated values, its values under the key that rules out most of them.

    `allows(number, key)` tells whether the one may depend on the other.
    """
    full, most = evidence.full, len(evidence.full) / _ROWS_PER_VALUE
    keys = [name for name, count in full.cardinality.items() if 1 < count <= min(most, 3 * FEW_VALUES)][:_MAX_COLUMNS]
    codes = {name: pd.factorize(full.values[name], sort=True, use_na_sentinel=False) for name in keys}
    columns = [
        c for c in full.measured if FEW_VALUES < full.cardinality[c.name] <= most and c.kind in ("number", "decimal")
    ]
    for column in columns[:_MAX_COLUMNS]:
        ranks, values = pd.factorize(full.values[column.name], sort=True)
        contrasts = {
            key: _contrast(codes[key][0], ranks, full.entities)
            for key in keys
            if key != column.name and allows(column.name, key)
        }
        if contrasts and contrasts[key := max(contrasts, key=contrasts.__getitem__)] >= _MIN_CONTRAST:
            pairs = np.where(ranks < 0, -1, codes[key][0] * len(values) + ranks)
            common = np.flatnonzero(count_entities(pairs, full.entities) >= full.min_count)
            if np.isin(pairs[ranks >= 0], common).mean() >= _MIN_COVERAGE:
                groups, ranks = np.divmod(common, len(values))
                yield Domain(
                    column=full.columns[column.name],
                    key=full.columns[key],
                    keys=codes[key][1][groups],
                    values=values[ranks],
                )


def _contrast(groups: np.ndarray, ranks: np.ndarray, entities: np.ndarray) -> float:
    """Measure how much more often a pair next to a test row's is a structural zero of the search rows than its own."""
    is_search, is_test = (entities % 2 == 0) & (ranks >= 0), (entities % 2 == 1) & (ranks >= 0)
    shape = groups.max() + 1, ranks.max() + 3
    counts = np.bincount((groups * shape[1] + ranks + 1)[is_search], minlength=shape[0] * shape[1]).reshape(shape)
    absent = (counts == 0) & (np.outer(counts.sum(axis=1), counts.sum(axis=0)) >= _MIN_EXPECTED * counts.sum())
    below, own, above = (absent[groups[is_test], ranks[is_test] + step].sum() for step in range(3))
    return float((below + above) / 2 - _DIRT * own) / max(is_test.sum(), 1)
