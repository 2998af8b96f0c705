"""A lower bound on the private generator's ε, from one run with canaries (Steinke, Nasr and Jagielski, 2023).

    python -m benchmarks.audit

Each canary is a simulated subject with many rows, all of a value that is declared and that nobody else has. A coin
decides whether it is in the table. The auditor guesses the coins from the noisy counts, which the saved synthesizer
holds, and from the copy. More right guesses than ε allows would refute the guarantee.
"""

import argparse
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.stats import binom

from tree_assets import Synthesizer
from tree_assets.generators.private import curator, noise

DELTA = 1e-6
_CONFIDENCE = 0.95
_CANARY_ROWS = 30
_GUESSED = 0.2  # of the canaries: half with the highest scores, and half with the lowest

_counts = noise.Accountant.counts
MECHANISMS: dict[str, Callable[[], AbstractContextManager[object]]] = {
    "as released": nullcontext,
    "a twentieth of the noise": lambda: patch.object(
        noise.Accountant, "counts", lambda self, counts, bound, *rest: _counts(self, counts, bound // 20, *rest)
    ),
    "no bound on a subject's rows": lambda: patch.object(
        curator.Curator,
        "_weigh",
        lambda self, table, bound: np.full(len(self._subjects[table]), curator.SUBJECT / bound),
    ),
}


def audit(epsilon: float, canaries: int, seed: int = 0) -> dict[str, float]:
    """The ε that the guesses refute, for an auditor with the counts and for one with only the copy."""
    rng = np.random.default_rng(seed)
    labels, is_in = [f"canary {number}" for number in range(canaries)], rng.random(canaries) < 0.5
    marks = [*np.repeat(np.array(labels)[is_in], _CANARY_ROWS), *["plain"] * (10 * canaries)]
    subjects = [*np.repeat(np.flatnonzero(is_in), _CANARY_ROWS), *range(canaries, 11 * canaries)]
    frame = pd.DataFrame({"subject": subjects, "mark": marks})
    frame["mark"] = frame["mark"].mask((frame["subject"] < canaries) & ~frame["subject"].duplicated(), "plain")
    columns = {"mark": {"values": ["plain", *labels]}}
    model = Synthesizer(columns=columns, entity="subject", epsilon=epsilon, delta=DELTA).fit(frame)
    tables = model.fitted_.model.private.measurements.tables.values()
    (counts,) = (found.counts[2:-1] for table in tables for found in table.attributes if found.name == "mark")
    drawn = model.sample(entities=20 * canaries)["mark"].value_counts().reindex(labels, fill_value=0).to_numpy()
    scores = {"counts": np.array(counts), "copy": drawn + rng.random(canaries)}
    return {name: lower_bound(score, is_in) for name, score in scores.items()}


def lower_bound(scores: np.ndarray, is_in: np.ndarray) -> float:
    """The largest ε under which so many right guesses would be too unlikely."""
    order, half = np.argsort(scores), round(_GUESSED * len(scores) / 2)
    right = int((~is_in[order[:half]]).sum() + is_in[order[-half:]].sum())
    refuted = (e for e in np.arange(0, 12, 0.01) if _p_value(len(scores), 2 * half, right, e) < 1 - _CONFIDENCE)
    return round(float(max(refuted, default=0)), 2)


def _p_value(canaries: int, guesses: int, right: int, epsilon: float) -> float:
    """The paper's bound on the chance of at least so many right guesses, under (ε, δ)."""
    chance = 1 / (1 + np.exp(-epsilon))
    below = np.cumsum(binom.pmf(np.arange(right - 1, -1, -1), guesses, chance)) / np.arange(1, right + 1)
    return binom.sf(right - 1, guesses, chance) + 2 * canaries * DELTA * below.max(initial=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--epsilon", type=float, nargs="+", default=[1, 3, 10])
    parser.add_argument("--canaries", type=int, default=2000)
    arguments = parser.parse_args()
    for epsilon in arguments.epsilon:
        for name, mechanism in MECHANISMS.items():
            with mechanism():
                print(f"ε = {epsilon:g}, {name}: {audit(epsilon, arguments.canaries)}", flush=True)


if __name__ == "__main__":
    main()
