"""OpenDP's AIM on a table of codes, in its own environment: `python -m benchmarks.aim FOLDER EPSILON DELTA`."""

import json
import os
import sys
import time
from pathlib import Path

import opendp.prelude as dp
import polars as pl

MEGABYTES = 1.0  # of the graphical model. The default is 80.
DEGREE = 2
ROUNDS = 3  # for each column, at most. The default is 16.


def main(folder: Path, epsilon: float, delta: float) -> None:
    os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=0"  # Nearly all its time goes to compiling.
    dp.enable_features("contrib")
    keys = {name: list(range(size)) for name, size in json.loads((folder / "sizes.json").read_text()).items()}
    scale = dp.binary_search(lambda scale: _cost(scale, epsilon)[1] <= delta, bounds=(0.01, 1e4))
    codes, start = pl.read_parquet(folder / "rows.parquet"), time.process_time()
    context = dp.Context.compositor(
        codes.lazy(), dp.unit_of(contributions=1), dp.loss_of(rho=_cost(scale, epsilon)[0]), 1
    )
    algorithm = dp.mbi.AIM(queries=DEGREE, max_size=MEGABYTES, rounds=ROUNDS * len(keys))
    table = context.query().select(*keys).contingency_table(keys=keys, algorithm=algorithm).release()
    # The default, "round", ties columns together through the order of the rows, and is worse than independent ones.
    table.synthesize(len(codes), "sample").write_parquet(folder / "rows.parquet")
    (folder / "seconds").write_text(str(time.process_time() - start))


def _cost(scale: float, epsilon: float) -> tuple[float, float]:
    """The ρ of Gaussian noise, and its δ at this ε."""
    gaussian = dp.m.make_gaussian(dp.atom_domain(T=int), dp.absolute_distance(T=int), scale)
    return gaussian.map(1), dp.c.make_zCDP_to_approxDP(gaussian).map(1).delta(epsilon)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(float, sys.argv[2:]))
