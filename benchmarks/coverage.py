"""How often a copy's ordinary 95% intervals cover the truth, on simulated studies whose coefficients are known."""

import argparse
from collections import defaultdict

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.measure import markdown
from tree_assets import Synthesizer

ROWS = 1_000
# The true coefficients are about 0, 2 and 6 standard errors.
EFFECTS = {"none": 0.0, "weak": 0.07, "strong": 0.21}
TRUTH = {f"{effect}_{kind}": size for effect, size in EFFECTS.items() for kind in ("number", "skewed", "flag")}
FORMULA = "y ~ " + " + ".join(TRUTH)


def study(seed: int) -> pd.DataFrame:
    """Nine correlated predictors of unit variance, and a linear outcome."""
    rng = np.random.default_rng(seed)
    scores = 0.5 * rng.normal(size=(ROWS, 1)) + 0.75**0.5 * rng.normal(size=(ROWS, len(TRUTH)))
    scores[:, 1::3], scores[:, 2::3] = np.exp(scores[:, 1::3] / 2) / 0.6, 2.0 * (scores[:, 2::3] > 0)
    rows = pd.DataFrame(scores.round(3), columns=list(TRUTH))
    return rows.assign(y=(rows @ pd.Series(TRUTH) + rng.normal(size=ROWS)).round(3))


def is_covered(rows: pd.DataFrame) -> pd.Series:
    """Whether the least-squares interval of each coefficient holds its true value."""
    x = np.column_stack([rows[list(TRUTH)], np.ones(len(rows))])
    coefficients, (squares,), *_ = np.linalg.lstsq(x, rows["y"])
    errors = np.sqrt(np.linalg.inv(x.T @ x).diagonal() * squares / (len(x) - x.shape[1]))
    return (coefficients[:-1] - pd.Series(TRUTH)).abs() < 1.96 * errors[:-1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=40)
    covered = defaultdict(list)
    with threadpool_limits(1):
        for seed in range(parser.parse_args().studies):
            rows = study(seed)
            long = Synthesizer(random_state=seed, n_jobs=1).fit(rows).sample(4 * ROWS)
            declared = Synthesizer(analyses=[FORMULA], random_state=seed, n_jobs=1).fit(rows).sample()
            copies = {"real": rows, "copy": long[:ROWS], "copy, declared": declared, "copy, 4 times as long": long}
            for name, copy in copies.items():
                covered[name].append(is_covered(copy))
    by_effect = {
        name: pd.concat(runs).groupby(lambda term: term.split("_")[0]).mean() for name, runs in covered.items()
    }
    print(markdown({"rows": name, **shares[list(EFFECTS)]} for name, shares in by_effect.items()))


if __name__ == "__main__":
    main()
