"""The synthesizer's steps."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from tree_assets.core.records import Array
from tree_assets.diffusion import steps
from tree_assets.diffusion.options import (
    EncodingSettings,
    MixtureSettings,
    NoiseSettings,
    SamplingSettings,
    TreeSettings,
)
from tree_assets.pipeline.ops.source import read_like_source, schema_of
from tree_assets.pipeline.task import Stored, Task
from tree_assets.tables.holdout import split_holdout
from tree_assets.tables.io.write import refuse_oversize_output, write_table


@dataclass(frozen=True)
class Holdout:
    train: Array
    holdout: Array


def limits(task: Task, noise: NoiseSettings, rows: int | None, suffix: str) -> None:
    source_rows = task.rows_of("validated")
    steps.check_size(source_rows, len(schema_of(task).modelled), noise)
    refuse_oversize_output(suffix, rows or source_rows)


def holdout(task: Task, fraction: float, seed: int) -> Holdout:
    parts = Holdout(*split_holdout(task.frame("validated"), schema_of(task), fraction, seed))
    task.metadata.rows = len(parts.train)
    task.metadata.figures = {"holdout_rows": len(parts.holdout)}
    return parts


def encoded(task: Task, target: str | None, settings: EncodingSettings, seed: int) -> steps.TrainingSet:
    train = task.frame("validated").iloc[task.read("holdout", Holdout).train]
    training = steps.encode(train, schema_of(task), target, settings, seed)
    task.metadata.invariants = [invariant.text for invariant in training.codec.invariants]
    task.metadata.approximations = training.codec.approximations
    return training


def prior(task: Task, settings: MixtureSettings, seed: int) -> steps.Prior:
    return steps.fit_prior(task.read("encoded", steps.TrainingSet), settings, seed, task.workers)


def corrupted(task: Task, timesteps: list[int], settings: NoiseSettings, seed: int) -> Iterator[steps.Corrupted]:
    rows = task.read("encoded", steps.TrainingSet)
    return (steps.corrupt(t, rows, settings, seed) for t in timesteps)  # one at a time, since they are large


def denoisers(task: Task, timesteps: list[int], settings: TreeSettings, seed: int) -> Iterator[steps.Denoiser]:
    noisy = task.stored("corrupted", steps.Corrupted)
    shared = (task.read("prior", steps.Prior), settings, seed, task.step.threads)
    return task.workers.map(_fit_timestep, [noisy[timestep] for timestep in timesteps], *shared)


def _fit_timestep(noisy: Stored[steps.Corrupted], *shared: Any) -> steps.Denoiser:
    return steps.fit_denoiser(noisy(), *shared)


def model(task: Task, settings: SamplingSettings, seed: int) -> steps.Model:
    fitted = [read() for read in task.stored("denoisers", steps.Denoiser)]
    rows, mixture = task.read("encoded", steps.TrainingSet), task.read("prior", steps.Prior)
    return steps.assemble(rows, mixture, fitted, settings, seed, task.workers)


def synthesizer(task: Task, **settings: Any) -> None:
    path, rows = task.output("synthesizer.zip"), task.rows_of("validated")
    steps.save_synthesizer(path, task.read("model", steps.Model), rows=rows, **settings)


def synthetic(task: Task, rows: int | None, given: Any, balance: Any, seed: int) -> None:
    given = given_rows(task, given)
    rows = rows or (len(given) if isinstance(given, pd.DataFrame) else task.rows_of("validated"))
    task.progress(f"0 of {rows:,} rows")
    batches = steps.draw(task.read("model", steps.Model), rows, seed, task.workers, given, balance)
    task.keep_rows(batches, lambda done: task.progress(f"{done:,} of {rows:,} rows"))


def given_rows(task: Task, given: dict[str, str] | None) -> dict[str, str] | pd.DataFrame | None:
    return read_like_source(task) if task.step.files else given


def imputed(task: Task, seed: int) -> None:
    frame = task.frame("validated")[schema_of(task).names]
    filled = steps.impute(task.read("model", steps.Model), frame, seed, task.workers)
    task.keep_rows([filled])
    task.metadata.figures = {"filled_cells": int(filled.count().sum() - frame.count().sum())}
    write_table([filled], task.output("imputed.parquet"))
