"""Select, measure and fit, as in AIM (McKenna et al., 2022), with a mixture in the place of a graphical model.

A child's histograms also reach across the join and to the row before, as in PrivPetal.
"""

import math
from collections.abc import Sequence
from functools import cache
from itertools import combinations

import numpy as np

from tree_assets.core.seeds import stream
from tree_assets.generators.private.bins import GROUP_LIMITS
from tree_assets.generators.private.curator import FULL_PRIORITY, Curator
from tree_assets.generators.private.layout import MixtureLayout
from tree_assets.generators.private.measurements import Marginal
from tree_assets.generators.private.noise import noise_scale

_CHOICE_SHARE = 0.15  # of each round's budget
_ANALYSIS_SHARE = 0.5  # the most of a table's rounds that the declared analyses take
_STEPS_PER_ROUND = 25
_MAX_ROUNDS = 120
_MAX_PAIRS, _MAX_TRIPLES = 1500, 600  # the most sets of slots that one round chooses from
_COMPONENTS = 96  # while measuring. The last fit has more.
_ROUNDS = 0.22  # times the square root of the columns times the rows over the noise
_PENALTY = 0.5  # standard deviations for each cell, which the noise would cost a histogram
_PRIORITY = 5  # of a histogram without the target, if there is one
_SIGNAL = 10  # A histogram that is not chosen has as many cells as leave its mean count so many times the noise.
Candidate = tuple[tuple[int, int], ...]  # the position of each slot, and its grouping


def measure_marginals(
    curator: Curator, layout: MixtureLayout, rho: float, target: int | None, analysed: Sequence[tuple[int, ...]]
) -> list[Marginal]:
    """Spend `rho` on histograms of two or three slots: the `analysed` sets, the target's pairs, then the worst fit."""
    table, bound, total = layout.name, layout.measured.bound, layout.measured.total
    varying = [position for position in range(len(layout.slots)) if layout.axis(position, 0).size > 1]
    pairs = [pair for pair in combinations(varying, 2) if pair[0] < layout.drawn]
    if not pairs:
        return []
    columns = sum(position < layout.drawn for position in varying)
    rounds = round(min(max(_ROUNDS * (columns * total * rho**0.5) ** 0.5, 1), 3 * len(pairs), _MAX_ROUNDS))
    analysed = list(analysed)[: max(round(_ANALYSIS_SHARE * rounds), 1)]
    if target is not None:
        analysed += [pair for pair in pairs if target in pair and pair not in analysed][: rounds // 2 - len(analysed)]
    rng, rho_of_round = stream(0, "candidates"), rho / max(rounds, len(analysed))
    fit, marginals, related = layout.start_fit(_COMPONENTS, rng), [], set[tuple[int, ...]]()
    cells_of = cache(fit.cells)
    axes_of = cache(lambda candidate: tuple(layout.axis(*side) for side in candidate))
    scale = noise_scale((1 - _CHOICE_SHARE) * rho_of_round)
    resolutions = cache(lambda positions: _resolutions(layout, positions, total / scale))

    def measure(candidate: Candidate, rho: float) -> None:
        positions, groupings = map(list, zip(*candidate, strict=True))
        counts = curator.histogram(table, axes_of(candidate), bound, rho, " × ".join(map(layout.describe, positions)))
        marginals.append(Marginal([layout.slots[p] for p in positions], groupings, counts.tolist(), noise_scale(rho)))
        related.update(combinations(positions, 2))
        fit.add(candidate, counts, noise_scale(rho) ** 2)

    for positions in analysed:
        fine = (c for c in resolutions(positions) if len(cells_of(c)) * scale < total / _SIGNAL)
        measure(next(fine, resolutions(positions)[-1]), rho_of_round)
    for _ in range(rounds - len(analysed)):
        fit.descend(_STEPS_PER_ROUND)
        triples = sorted(
            {
                tuple(sorted({*first, *second}))
                for first, second in combinations(related, 2)
                if len({*first, *second}) == 3 and min(*first, *second) < layout.drawn
            }
        )
        sets = [*_some(pairs, _MAX_PAIRS, rng), *_some(triples, _MAX_TRIPLES, rng)]
        candidates = [candidate for positions in sets for candidate in resolutions(positions)]
        cells = list(map(cells_of, candidates))
        penalties = _PENALTY * scale * np.array(list(map(len, cells)))
        priorities = np.array([FULL_PRIORITY if target is None or target in dict(c) else _PRIORITY for c in candidates])
        scoring = fit.expected(np.concatenate(cells)), penalties, priorities
        axes = list(map(axes_of, candidates))
        chosen = curator.worst(table, axes, bound, *scoring, _CHOICE_SHARE * rho_of_round, "what to measure next")
        measure(candidates[chosen], (1 - _CHOICE_SHARE) * rho_of_round)
    return marginals


def _resolutions(layout: MixtureLayout, positions: tuple[int, ...], most_cells: float) -> list[Candidate]:
    """The groupings in which these slots may be measured, from the finest. The coarsest is always among them."""
    by_sizes = {
        tuple(layout.axis(position, grouping).size for position in positions): grouping
        for grouping in range(len(GROUP_LIMITS))
    }
    limit = max(min(most_cells / 2, 400 if len(positions) > 2 else 1600), min(map(math.prod, by_sizes)))
    return [
        tuple((p, grouping) for p in positions) for sizes, grouping in by_sizes.items() if math.prod(sizes) <= limit
    ]


def _some(sets: Sequence[tuple[int, ...]], most: int, rng: np.random.Generator) -> list[tuple[int, ...]]:
    return [sets[j] for j in rng.permutation(len(sets))[:most]]
