"""The synthesizer's steps."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from tree_assets.core.records import Array
from tree_assets.diffusion import steps
from tree_assets.diffusion.encoding.codec import Codec
from tree_assets.diffusion.options import (
    EncodingSettings,
    MixtureSettings,
    NoiseSettings,
    SamplingSettings,
    Settings,
    SynthesizerOptions,
    TreeSettings,
)
from tree_assets.diffusion.trees.trial import try_xgboost_params
from tree_assets.pipeline.graph.sharing import Judging
from tree_assets.pipeline.ops.source import learned_rows, learned_schema, read_like_source, schema_of, stand_ins_of
from tree_assets.pipeline.task import Stored, Task
from tree_assets.relational.databases.keys import Frames
from tree_assets.relational.databases.model import DatabaseModel, TableModel
from tree_assets.relational.databases.options import LONE, DatabaseOptions
from tree_assets.synthesis import steps as engine
from tree_assets.synthesis.saving import Fitted
from tree_assets.tables.io.write import refuse_oversize_output, write_table
from tree_assets.tables.options import TableOptions

_REFIT_ROWS = 10_000  # A refit's copy is cut to so many rows, or to the source's if those are more.


@dataclass(frozen=True)
class Holdout:
    train: Array
    holdout: Array


def limits(
    task: Task, noise: NoiseSettings, rows: int | None, suffix: str, xgboost_params: dict[str, Any] | None
) -> None:
    source_rows = task.rows_of("validated")
    steps.check_size(source_rows, len(schema_of(task).modelled), noise)
    refuse_oversize_output(suffix, rows or source_rows)
    task.metadata.notes = try_xgboost_params(xgboost_params)


def holdout(task: Task, fraction: float, seed: int) -> Holdout:
    held_out = engine.hold_out(_source(task).subjects[LONE], fraction, seed)
    parts = Holdout(np.flatnonzero(~held_out), np.flatnonzero(held_out))
    task.metadata.rows = len(parts.train)
    task.metadata.figures = {"holdout_rows": len(parts.holdout)}
    return parts


def encoded(task: Task, target: str | None, settings: EncodingSettings, seed: int) -> steps.TrainingSet:
    rows = engine.root_rows(_source(task, target), LONE, settings.min_category_count, seed, _held_out(task))
    assert rows
    training = steps.encode(rows.frame, rows.schema, rows.target, settings, seed)
    if not schema_of(task).has_histories:  # What holds of first rows alone would mislead.
        _list_constraints(task, training.codec)
    return training


def transitions(task: Task, target: str | None, min_count: int, seed: int) -> TableModel:
    source, settings = _source(task, target), SynthesizerOptions(min_category_count=min_count).settings
    fitted = engine.fit_table(source, LONE, settings, seed, task.workers, held_out=_held_out(task), fit_root=False)
    assert fitted.histories
    _list_constraints(task, fitted.codecs[0])
    if fixed := [name for name in fitted.histories.fixed if name not in fitted.schema.entity]:
        task.metadata.notes = [f"These columns never change within a history, and are drawn once: {', '.join(fixed)}."]
    return fitted


def model_of(task: Task, described: DatabaseOptions | None = None) -> DatabaseModel:
    """Join the diffusion model and the rest of the table's model."""
    if "transitions" in task.inputs:
        table = task.read("transitions", TableModel)
    else:
        table = engine.fit_table(_source(task), LONE, SynthesizerOptions().settings, 0, task.workers, fit_root=False)
    database = engine.describe(described or DatabaseOptions.of_table(TableOptions()), [LONE])
    database = engine.with_stand_ins(stand_ins_of(task), database, {})[0]
    return engine.assemble(database, {LONE: engine.with_root(table, task.read("model", steps.Model))}, {})


def _source(task: Task, target: str | None = None, rows: pd.DataFrame | None = None) -> engine.Source:
    database = engine.describe(DatabaseOptions.of_table(TableOptions(), target), [LONE])
    frames, schemas = {LONE: learned_rows(task) if rows is None else rows}, {LONE: learned_schema(task)}
    subjects = engine.find_subjects(database, frames, schemas, 0)
    return engine.Source(database, frames, subjects, schemas, {LONE: task.rows_of("validated")})


def _held_out(task: Task) -> np.ndarray:
    parts = task.read("holdout", Holdout)
    return np.isin(np.arange(len(parts.train) + len(parts.holdout)), parts.holdout)


def _list_constraints(task: Task, codec: Codec) -> None:
    task.metadata.invariants = [invariant.text for invariant in codec.invariants]
    task.metadata.approximations = codec.approximations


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


def synthesizer(task: Task, target: str | None, table: TableOptions, options: SynthesizerOptions) -> None:
    described = DatabaseOptions.of_table(table, target)
    fitted = Fitted.of(described, options, model_of(task, described), stand_ins_of(task))
    fitted.save(task.output("synthesizer.zip"))


def synthetic(task: Task, rows: int | None, given: Any, balance: Any, seed: int) -> None:
    given, fitted = given_rows(task, given), model_of(task)
    size = rows or (len(given) if isinstance(given, pd.DataFrame) else task.rows_of("validated"))
    total = "" if fitted.subject.histories else f" of {size:,}"  # The lengths of histories are yet to be drawn.
    task.progress(f"0{total} rows")
    balance = stand_ins_of(task).in_conditions(balance)
    drawn = engine.draw(fitted, seed, task.workers, rows=rows, given=given, balance=balance)
    batches = (batch.new[LONE] for batch in drawn)
    task.keep_rows(batches, lambda done: task.progress(f"{done:,}{total} rows"))


def refit(
    task: Task,
    real: pd.DataFrame,
    held_out: np.ndarray,
    judging: Judging,
    settings: Settings,
    rows: int | None,
    seed: int,
) -> list[Frames]:
    """Fit the table without its `held_out` rows, and draw a copy to attack."""
    given, balance = given_rows(task, judging.given), stand_ins_of(task).in_conditions(judging.balance)
    rows = rows if isinstance(given, pd.DataFrame) else refit_rows(task.rows_of("synthetic"), len(real))
    source = _source(task, judging.target, real)
    table = engine.fit_table(source, LONE, settings, seed, task.workers, held_out=held_out)
    fitted = engine.assemble(source.database, {LONE: table}, {})
    return [batch.frames for batch in engine.draw(fitted, seed, task.workers, rows=rows, given=given, balance=balance)]


def refit_rows(copy_rows: int, source_rows: int) -> int:
    """Choose the rows of a refit's copy. It is as long as the shared one, unless that would take long to draw."""
    return min(copy_rows, max(source_rows, _REFIT_ROWS))


def given_rows(task: Task, given: dict[str, str] | None) -> dict[str, str] | pd.DataFrame | None:
    return stand_ins_of(task).in_conditions(read_like_source(task) if task.step.files else given)


def imputed(task: Task, seed: int) -> None:
    frame = task.frame("validated")[schema_of(task).names]
    model, stand_ins = task.read("model", steps.Model), stand_ins_of(task)
    filled = stand_ins.inverse.in_rows(steps.impute(model, stand_ins.in_rows(frame), seed, task.workers))
    task.keep_rows([filled])
    task.metadata.figures = {"filled_cells": int(filled.count().sum() - frame.count().sum())}
    write_table([filled], task.output("imputed.parquet"))
