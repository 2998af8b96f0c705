"""Run work in a child process, say what it cost, and print figures as a Markdown table."""

import math
import multiprocessing
import os
import pickle
import resource
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import psutil

ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"], "1")
_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Measured:
    cpu: float  # seconds, of the child and its own children, imports included
    wall: float
    peak_mb: float  # the most resident memory seen, summed over those processes
    timed_out: bool
    exit_code: int
    result: Any = None  # what the function returned, or what the command printed


def measure(function: Callable[..., Any], *args: Any, limit: float = math.inf) -> Measured:
    """Call a module-level function in a fresh interpreter, for at most `limit` CPU seconds."""
    with tempfile.TemporaryDirectory() as folder:
        answer = Path(folder, "answer")
        child = multiprocessing.get_context("spawn").Process(target=_call, args=(answer, function, args))
        child.start()
        cost = _watch(child.pid, lambda: child.exitcode, limit)
        if cost.timed_out:
            return cost
        if cost.exit_code:
            raise RuntimeError(f"{function.__name__} ended with exit code {cost.exit_code}")
        return replace(cost, result=pickle.loads(answer.read_bytes()))


def measure_command(
    command: Sequence[str | Path],
    *,
    limit: float = math.inf,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
) -> Measured:
    """Run a command for at most `limit` CPU seconds. `env` is added to this process's environment."""
    with tempfile.TemporaryFile("w+") as output:
        child = subprocess.Popen(command, env={**os.environ, **(env or {})}, cwd=cwd, stdout=output, stderr=output)
        cost = _watch(child.pid, child.poll, limit)
        output.seek(0)
        return replace(cost, result=output.read())


def cpu_timed(function: Callable[..., Any], *args: Any, **options: Any) -> tuple[Any, float]:
    """A call's result and CPU seconds, in this process."""
    start = time.process_time()
    return function(*args, **options), time.process_time() - start


def markdown(rows: Iterable[Mapping[str, Any]]) -> str:
    """A table with a column for each key that any row has."""
    rows = list(rows)
    header = list(dict.fromkeys(key for row in rows for key in row))
    lines = [header, ["---"] * len(header), *([_cell(row.get(key, "")) for key in header] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cell(value: Any) -> str:
    if isinstance(value, float) and math.isnan(value):
        return ""
    if isinstance(value, float):
        return f"{value:,.{0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 3}f}"
    return f"{value:,}" if type(value) is int else str(value)


def _call(answer: Path, function: Callable[..., Any], args: tuple[Any, ...]) -> None:
    answer.write_bytes(pickle.dumps(function(*args)))


def _watch(pid: int | None, exit_code: Callable[[], int | None], limit: float) -> Measured:
    # Memory is sampled, since the kernel's own peak for a child starts from its parent's.
    start, cpu_before, child = time.perf_counter(), _children_cpu(), psutil.Process(pid)
    peak, timed_out = 0, False
    while (code := exit_code()) is None:
        with suppress(psutil.NoSuchProcess):
            family = [*child.children(recursive=True), child]
            peak = max(peak, sum(member.memory_info().rss for member in family))
            if sum(sum(member.cpu_times()[:4]) for member in family) > limit:
                timed_out = True
                for member in family:
                    member.kill()
        time.sleep(_POLL_SECONDS)
    return Measured(_children_cpu() - cpu_before, time.perf_counter() - start, peak / 1e6, timed_out, code)


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
