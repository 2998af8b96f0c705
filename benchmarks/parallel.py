"""What a second core gives a fit of adult, and an estimate for a cluster, from each task's time and bytes."""

import argparse
import pickle
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from benchmarks import tables
from benchmarks.measure import cpu_timed, markdown
from tree_assets import Synthesizer
from tree_assets.core.workers import Threads
from tree_assets.diffusion import steps
from tree_assets.diffusion.options import SynthesizerOptions
from tree_assets.diffusion.sampling import BATCH
from tree_assets.tables.schema import infer_schema

WORKERS = 32
BYTES_PER_SECOND = 125e6  # a gigabit link, which all the traffic shares
COPY_ROWS = 1_000_000


class Meter:
    """Workers that run one task at a time, and note what a cluster would have to send and do."""

    def __init__(self) -> None:
        self.shared_bytes, self.tasks = 0, list[tuple[float, int]]()

    def map(self, work: Callable[..., Any], items: Iterable[Any], *shared: Any) -> Iterator[Any]:
        self.shared_bytes = len(pickle.dumps(shared))
        for item in items:
            result, seconds = cpu_timed(work, item, *shared)
            self.tasks.append((seconds, len(pickle.dumps((item, result)))))
            yield result

    def line(self, name: str, repeats: float = 1) -> dict[str, object]:
        seconds, sizes = zip(*self.tasks, strict=True)
        count, total = round(len(seconds) * repeats), sum(seconds) * repeats
        sent = sum(sizes) * repeats + min(WORKERS, count) * self.shared_bytes
        rounds = -(-count // WORKERS)
        estimate = (max(seconds) if rounds == 1 else rounds * total / count) + sent / BYTES_PER_SECOND
        figures = {"tasks": count, "CPU s": total, "longest s": max(seconds), "MB sent": sent / 1e6}
        return {"work": name} | figures | {f"s on {WORKERS} workers": estimate}


def tasks(table: tables.Table) -> Iterator[dict[str, object]]:
    settings, alone, levels, batches = SynthesizerOptions().settings, Threads(1), Meter(), Meter()
    encoded = steps.encode(
        table.train, infer_schema(table.train, target=table.target), table.target, settings.encoding, 0
    )
    prior = steps.fit_prior(encoded, settings.mixture, 0, alone)
    noisy = map(
        partial(steps.corrupt, encoded=encoded, settings=settings.noise, seed=0), range(settings.noise.timesteps)
    )
    denoisers = list(levels.map(steps.fit_denoiser, noisy, prior, settings.trees, 0))
    yield levels.line("the levels")
    list(steps.draw(steps.assemble(encoded, prior, denoisers, settings.sampling, 0, alone), 4 * BATCH, 0, batches))
    yield batches.line(f"a copy of {COPY_ROWS:,} rows", COPY_ROWS / (4 * BATCH))


def wall_seconds(table: tables.Table, n_jobs: int) -> dict[str, float]:
    start = time.perf_counter()
    model = Synthesizer(target=table.target, n_jobs=n_jobs).fit(table.train)
    fitted = time.perf_counter()
    model.sample()
    return {"fit": fitted - start, "sample": time.perf_counter() - fitted}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of the public tables")
    table = tables.load("adult", parser.parse_args().data)
    with threadpool_limits(1):
        print(markdown(tasks(table)), end="\n\n")
    one, two = wall_seconds(table, 1), wall_seconds(table, 2)
    print(markdown({"wall s": k, "one core": one[k], "two cores": two[k], "ratio": one[k] / two[k]} for k in one))


if __name__ == "__main__":
    main()
