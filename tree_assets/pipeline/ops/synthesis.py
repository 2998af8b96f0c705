"""Fitting the tables, and drawing the copy. A lone table's diffusion model is fitted in several stored steps."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tree_assets.analyses.declared import Analysis
from tree_assets.config.table import MAX_COPY_ROWS
from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.records import Array
from tree_assets.generators.diffusion import steps as diffusion
from tree_assets.generators.diffusion.trees.trial import try_xgboost_params
from tree_assets.generators.invention import InventionGenerator
from tree_assets.generators.options import (
    EncodingSettings,
    MixtureSettings,
    NoiseSettings,
    SamplingSettings,
    Settings,
    SynthesizerOptions,
    TreeSettings,
)
from tree_assets.io.databases.catalog import SqlTable
from tree_assets.io.write import refuse_oversize_output, write_table
from tree_assets.pipeline.ops.preparation import (
    Sampled,
    analyses_of,
    as_validated,
    batches_of,
    frames_of,
    source_of,
    steering_of,
    structures_of,
    whole_tables,
)
from tree_assets.pipeline.ops.snapshot import Enforced
from tree_assets.pipeline.ops.source import schema_of
from tree_assets.pipeline.steps import of_table
from tree_assets.pipeline.stored_copy import Drawn, window_of
from tree_assets.pipeline.task import Stored, Task
from tree_assets.relational.batches import Windows
from tree_assets.relational.model import DatabaseModel, PublicTable, TableModel
from tree_assets.relational.source.description import Database
from tree_assets.relational.source.join_index import JoinIndex
from tree_assets.relational.source.options import LONE, DatabaseOptions
from tree_assets.relational.source.stored_joins import StoredJoins
from tree_assets.relational.windows import pinned_rows, read_windows
from tree_assets.schema.stand_ins import StandIns
from tree_assets.synthesis import steps
from tree_assets.synthesis.saving import Fitted


def limits(
    task: Task,
    database: Database,
    noise: NoiseSettings,
    size: dict[str, Any],
    format: str,
    xgboost_params: Any,
    warnings: list[str],
) -> None:
    """Refuse a job that is too large, or has parameters that XGBoost rejects, before anything is fitted."""
    for name in database.private:
        rows = task.rows_of(of_table(name, "validated"))
        if not database.keys_from(name):  # Any other table may turn out to need no diffusion model.
            diffusion.check_size(rows, len(schema_of(task, name).modelled), noise)
        refuse_oversize_output(format, copied := size.get("rows") or round(rows * size.get("scale", 1)))
        if copied > MAX_COPY_ROWS:
            raise TreeAssetsError(
                f"The copy of {name!r} would have over {MAX_COPY_ROWS:,} rows, the limit. Lower `scale`."
            )
    task.metadata.notes = warnings + try_xgboost_params(xgboost_params)


def check_analyses(task: Task, database: Database, analyses: list[Analysis], min_count: int) -> None:
    """Refuse an analysis that the real rows cannot answer, before anything is fitted."""
    steps.check_analyses(analyses_of(task, analyses), source_of(task, database), min_count)


def fitted(
    task: Task, name: str, database: Database, settings: Settings, holdout: float, seed: int, fit_root: bool = True
) -> TableModel:
    """Fit a table of a database or, without the root generator, the transitions of a lone table's histories."""
    source = source_of(task, database)
    held_out = steps.hold_out(source.subjects[name], holdout, seed)
    table = steps.fit_table(source, name, settings, seed, task.workers, task.step.threads, held_out, fit_root)
    found: Sequence[Any] = [*(relation for relation in table.relations if not relation.declared), *table.invariants]
    task.metadata.invariants, task.metadata.approximations = [rule.text for rule in found], table.approximations
    task.metadata.notes = list(table.notes)
    if table.histories and (fixed := [name for name in table.histories.fixed if name not in table.schema.entity]):
        task.metadata.notes += [f"These columns never change within a history, and are drawn once: {', '.join(fixed)}."]
    # Only the fit counts subjects, which may turn a category into an invented column.
    if table.rows and not database.is_lone:
        lines = dict.fromkeys(source.frames[name], "left out") | {c.name: c.treatment for c in table.schema.columns}
        if isinstance(table.columns, InventionGenerator):
            lines |= table.columns.treatments
        lines |= task.read("stand_ins", StandIns).treatments(lines, name)
        lines = source.structures.of(name).treatments(lines)
        keys = {column: f"a key to {key.parent}" for key in database.keys_from(name) for column in key.columns}
        for key in (key for key in database.tables[name].foreign_keys if key.tables):
            keys[key.columns[0]] = f"a key to {' or '.join(dict.fromkeys(key.tables.values()))}, by {key.type_column}"
        task.metadata.treatments = {column: keys.get(column, line) for column, line in lines.items()}
    return table


def encoded(
    task: Task, database: Database, settings: EncodingSettings, holdout: float, seed: int
) -> diffusion.TrainingSet:
    source = source_of(task, database)
    held_out = steps.hold_out(source.subjects[LONE], holdout, seed)
    rows = steps.root_rows(source, LONE, settings.min_category_count, seed, held_out)
    assert rows
    training = diffusion.encode(rows.frame, rows.schema, rows.target, settings, seed)
    task.metadata.rows, task.metadata.figures = int((~held_out).sum()), {"holdout_rows": int(held_out.sum())}
    if not schema_of(task).has_histories:  # What holds of first rows alone would mislead.
        task.metadata.invariants = [invariant.text for invariant in training.codec.invariants]
        task.metadata.approximations = training.codec.approximations
    return training


def prior(task: Task, settings: MixtureSettings, seed: int) -> diffusion.Prior:
    return diffusion.fit_prior(task.read("encoded", diffusion.TrainingSet), settings, seed, task.workers)


def corrupted(task: Task, timesteps: list[int], settings: NoiseSettings, seed: int) -> Iterator[diffusion.Corrupted]:
    rows = task.read("encoded", diffusion.TrainingSet)
    return (diffusion.corrupt(t, rows, settings, seed) for t in timesteps)  # one at a time, since they are large


def denoisers(task: Task, timesteps: list[int], settings: TreeSettings, seed: int) -> Iterator[diffusion.Denoiser]:
    noisy = task.stored("corrupted", diffusion.Corrupted)
    shared = (task.read("prior", diffusion.Prior), settings, seed, task.step.threads)
    return task.workers.map(_fit_timestep, [noisy[timestep] for timestep in timesteps], *shared)


def _fit_timestep(noisy: Stored[diffusion.Corrupted], *shared: Any) -> diffusion.Denoiser:
    return diffusion.fit_denoiser(noisy(), *shared)


def assembled(task: Task, database: Database, settings: SamplingSettings, seed: int) -> TableModel:
    """Assemble a lone table's model from its stored parts. The result is what `fitted` gives in one step."""
    if "transitions" in task.inputs:
        table = task.read("transitions", TableModel)
    else:
        defaults = SynthesizerOptions().settings  # Without histories and a root generator, nothing reads them.
        table = steps.fit_table(source_of(task, database), LONE, defaults, seed, task.workers, fit_root=False)
    parts = task.read("encoded", diffusion.TrainingSet), task.read("prior", diffusion.Prior)
    trees = [read() for read in task.stored("denoisers", diffusion.Denoiser)]
    return steps.with_root(table, diffusion.assemble(*parts, trees, settings, seed, task.workers))


def model(task: Task, database: Database, analyses: list[Analysis], min_count: int) -> DatabaseModel:
    tables = {name: task.read(of_table(name, "fitted"), TableModel) for name in database.private}
    definitions = {name: task.read(of_table(name, "raw"), SqlTable) for name in database.private if name != LONE}
    structures = structures_of(task)
    described = structures.expanded(as_validated(task, database), {})
    learned, _ = steps.with_stand_ins(task.read("stand_ins", StandIns), *described)
    rows = frames_of(task, database.tables), structures, definitions, whole_tables(task, database.private)
    whole = steps.assemble(learned, tables, *rows)
    if database.is_lone and not analyses:
        return whole
    near, source = {total.text for total in whole.totals}, source_of(task, database)
    whole = steps.with_distant_totals(whole, source, min_count)
    whole = steps.with_estimates(whole, analyses_of(task, analyses), source, min_count)
    task.metadata.invariants = [total.text for total in whole.totals if total.text not in near]
    task.metadata.notes = whole.analysis_notes
    return _for_whole_source(task, whole, source.joined(min_count)) if whole.database.owners else whole


def _for_whole_source(task: Task, model: DatabaseModel, sample: JoinIndex) -> DatabaseModel:
    """Rid a model of what holds only of its sample: the extra families, and the public rows that it refers to."""
    sampled = task.read("validated", Sampled)
    shares = {name: replace(model.tables[name], family_share=share) for name, share in sampled.family_shares.items()}
    pinned = {name: pinned_rows(sample, name, rows) for name, rows in sampled.public_rows.items()}
    with _windows(task, model.database, pinned) as windows:
        return replace(model, tables=model.tables | shares, public={**model.public, **windows(0)})


@contextmanager
def _windows(task: Task, database: Database, pinned: dict[str, Array]) -> Iterator[Windows]:
    tables = {name: partial(batches_of, task, name) for name in database.public}
    with TemporaryDirectory(dir=task.folder) as scratch:
        yield partial(read_windows, StoredJoins(database, tables, Path(scratch)), pinned) if pinned else lambda _: {}


def synthesizer(task: Task, described: DatabaseOptions, options: SynthesizerOptions) -> None:
    saved = Fitted.of(described, options, task.read("model", DatabaseModel), task.read("stand_ins", StandIns))
    saved.save(task.output("synthesizer.zip"))


def synthetic(task: Task, size: dict[str, Any], given: Any, balance: Any, seed: int) -> Drawn:
    whole = task.read("model", DatabaseModel)
    steering = steering_of(task, whole.subject.name, given, balance)
    enforced = task.read("destination", Enforced).keys if "destination" in task.inputs else []
    rows, shared, batches = Counter[str](), set[str](), 0
    with _windows(task, whole.database, whole.pinned) as windows:
        for batch in steps.draw(whole, seed, task.workers, enforced=enforced, windows=windows, **size, **steering):
            for name, frame in batch.new.items():
                if name not in whole.pinned:
                    task.keep_part(name, batches, frame)
                    rows[name] += len(frame)
            for name in whole.pinned:
                task.keep_part(window_of(name), batches, batch.frames[name])
            shared, batches = shared | (batch.frames.keys() - batch.new.keys()), batches + 1
            task.metadata.notes += batch.notes
    for name in whole.pinned:
        for number, frame in enumerate(batches_of(task, name)):
            task.keep_part(name, number, PublicTable.of(frame, whole.database.tables[name]).frame)
            rows[name] += len(frame)
    task.metadata.rows = rows.total()
    return Drawn({name: rows[name] for name in whole.database.order}, batches, sorted(shared), list(whole.pinned))


def imputed(task: Task, seed: int) -> None:
    frame, whole = task.frame("validated")[schema_of(task).names], task.read("model", DatabaseModel)
    root, structure, stand_ins = whole.subject.root, whole.structures.of(LONE), task.read("stand_ins", StandIns)
    assert root
    filled = root.impute(stand_ins.in_rows(structure.with_parts(frame)), seed, task.workers)
    filled = structure.without_parts(stand_ins.inverse.in_rows(filled))
    task.keep_rows([filled])
    task.metadata.figures = {"filled_cells": int(filled.count().sum() - frame.count().sum())}
    write_table([filled], task.output("imputed.parquet"))
