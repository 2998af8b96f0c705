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
from tree_assets.quality.measures import LONE
from tree_assets.relational.databases.keys import Frames
from tree_assets.relational.histories.model import Transitions, fit_transitions
from tree_assets.synthesis.saving import Fitted
from tree_assets.synthesis.steps import draw, fit, unrelated_rows
from tree_assets.tables.entities import entity_codes
from tree_assets.tables.holdout import split_holdout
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
    parts = Holdout(*split_holdout(task.sample("validated"), schema_of(task), fraction, seed))
    task.metadata.rows = len(parts.train)
    task.metadata.figures = {"holdout_rows": len(parts.holdout)}
    return parts


def encoded(task: Task, target: str | None, settings: EncodingSettings, seed: int) -> steps.TrainingSet:
    frame, schema = unrelated_rows(_training_rows(task), learned_schema(task), settings.min_category_count, seed)
    training = steps.encode(frame, schema, target, settings, seed)
    if not schema_of(task).has_histories:  # What holds of first rows alone would mislead.
        _list_constraints(task, training.codec)
    return training


def transitions(task: Task, target: str | None, min_count: int, seed: int) -> Transitions:
    fitted = fit_transitions(_training_rows(task), learned_schema(task), target, min_count, seed, task.workers)
    _list_constraints(task, fitted.codec)
    if fixed := [name for name in fitted.fixed if name not in fitted.codec.schema.entity]:
        task.metadata.notes = [f"These columns never change within a history, and are drawn once: {', '.join(fixed)}."]
    return fitted


def transitions_of(task: Task) -> Transitions | None:
    return task.read("transitions", Transitions) if "transitions" in task.inputs else None


def _training_rows(task: Task) -> pd.DataFrame:
    return learned_rows(task).iloc[task.read("holdout", Holdout).train]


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
    models = task.read("model", steps.Model), transitions_of(task)
    stand_ins = stand_ins_of(task)
    fitted = Fitted(target, stand_ins.in_options(table), options, {}, usual_size(task), *models, stand_ins.names)
    fitted.save(task.output("synthesizer.zip"))


def synthetic(task: Task, rows: int | None, given: Any, balance: Any, seed: int) -> None:
    given, models = given_rows(task, given), (task.read("model", steps.Model), transitions_of(task))
    size = rows or (len(given) if isinstance(given, pd.DataFrame) else task.rows_of("validated"))
    total = "" if models[1] else f" of {size:,}"  # The lengths of histories are yet to be drawn.
    task.progress(f"0{total} rows")
    balance = stand_ins_of(task).in_conditions(balance)
    batches = draw(*models, seed, task.workers, usual=usual_size(task), rows=rows, given=given, balance=balance)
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
    models = fit(real[~held_out], learned_schema(task), judging.target, settings, seed, task.workers)
    return [{LONE: batch} for batch in draw(*models, seed, task.workers, rows=rows, given=given, balance=balance)]


def refit_rows(copy_rows: int, source_rows: int) -> int:
    """Choose the rows of a refit's copy. It is as long as the shared one, unless that would take long to draw."""
    return min(copy_rows, max(source_rows, _REFIT_ROWS))


def usual_size(task: Task) -> int:
    """The source's rows or, if they are histories, its entities."""
    schema, rows = schema_of(task), task.rows_of("validated")
    if not schema.has_histories:
        return rows
    entities = entity_codes(task.sample("validated"), schema)
    return round((entities.max() + 1) * rows / len(entities))


def given_rows(task: Task, given: dict[str, str] | None) -> dict[str, str] | pd.DataFrame | None:
    return stand_ins_of(task).in_conditions(read_like_source(task) if task.step.files else given)


def imputed(task: Task, seed: int) -> None:
    frame = task.frame("validated")[schema_of(task).names]
    model, stand_ins = task.read("model", steps.Model), stand_ins_of(task)
    filled = stand_ins.inverse.in_rows(steps.impute(model, stand_ins.in_rows(frame), seed, task.workers))
    task.keep_rows([filled])
    task.metadata.figures = {"filled_cells": int(filled.count().sum() - frame.count().sum())}
    write_table([filled], task.output("imputed.parquet"))
