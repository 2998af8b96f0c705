"""The steps from a described database to its copy. The two estimators and the assets all call these.

A lone table, with or without histories, is a database whose one table is named `LONE`. `DatabaseOptions.of_table`
describes it, and every step below takes it as it takes any other database.

==================  ====================================================================================================
`describe`          options and the tables' names → `Database`
`table_schema`      one table's rows → its `Schema`. Here `strict` refuses a column that the options do not list
`validate`          all tables → the valid rows of each, with their positions in the source, and notes
`find_structures`   the valid rows → `Structures`, which expand documents such as JSON into ordinary columns
`fit_stand_ins`     those rows → `StandIns`, which `with_stand_ins` swaps into the description and the rows
`find_subjects_of`  those rows → the `Subjects` of each table
`prepare`           the five steps above in one call → `Source`. The assets store each, and build a `Source` from them
`hold_out`          one table's `Subjects` → the mask of its held-out rows
`fit_table`         a `Source` → one table's `TableModel`, which depends on no other table's model
`assemble`          the tables' models → `DatabaseModel`, which also enforces a SQL schema's limits on text
`with_distant_totals`  that model, with the totals of rows further away than a table's children
`with_estimates`    that model, with the real estimates of the declared analyses
`draw`              a `DatabaseModel`, a size, `given` and `balance` → batches of the copy
`comparable_rows`   the real rows that a steered copy is to be compared with
==================  ====================================================================================================

`fit` is `fit_table` for each private table and the next three steps. To run the diffusion chain step by step, take
`root_rows`, which is None for a table that has no such chain, and pass its `frame`, `schema` and `target` through
`diffusion.steps`: `encode`, `fit_prior`, `corrupt`, `fit_denoiser` and `assemble`. Beside it call `fit_table` with
`fit_root=False`, which for histories fits the transitions, and join the two by `with_root`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from tree_assets.analyses.declared import Analysis
from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.seeds import stream
from tree_assets.core.workers import Workers
from tree_assets.frames.columns import ReadColumns, with_text_labels
from tree_assets.generators.autoregressive.generator import AutoregressiveGenerator
from tree_assets.generators.diffusion.generator import DiffusionGenerator
from tree_assets.generators.diffusion.model import Model
from tree_assets.generators.options import Settings
from tree_assets.generators.protocol import TrainingRows
from tree_assets.generators.series.generator import SeriesGenerator
from tree_assets.generators.steering import Balance, Given
from tree_assets.io.databases.catalog import SqlTable
from tree_assets.relational import fitting, histories, lone
from tree_assets.relational.batches import Batch
from tree_assets.relational.context.total_discovery import find_distant_totals
from tree_assets.relational.layout import TableLayout
from tree_assets.relational.model import DatabaseModel, PublicTable, TableModel
from tree_assets.relational.real_values import (
    analyses_with_stand_ins,
    avoiding_all_tables,
    fit_stand_ins,
    lasting_schemas,
    with_stand_ins,
)
from tree_assets.relational.sampling import draw
from tree_assets.relational.source.description import Database, ForeignKey, describe
from tree_assets.relational.source.holdout import hold_out
from tree_assets.relational.source.join_index import JoinIndex, find_subjects_of
from tree_assets.relational.source.keys import Frames, check_keys
from tree_assets.relational.source.options import LONE
from tree_assets.relational.source.schemas import in_table, table_schema
from tree_assets.relational.source.subjects import Subjects
from tree_assets.relational.source.validation import validate_tables as validate
from tree_assets.relational.structures import Structures, find_structures
from tree_assets.relational.text_limits import text_limits
from tree_assets.schema.entities import entity_codes
from tree_assets.schema.stand_ins import StandIns
from tree_assets.schema.table import Schema

__all__ = [
    "LONE", "Batch", "Source", "analyses_with_stand_ins", "assemble", "comparable_rows", "describe", "draw",
    "find_subjects_of", "fit", "fit_table", "hold_out", "prepare", "root_rows",
    "with_distant_totals", "with_estimates", "with_root", "with_stand_ins",
]  # fmt: skip


@dataclass(frozen=True)
class Source:
    """The valid rows that models learn from. The description, the rows and the schemas all have the stand-ins.

    Attributes
    ----------
    database : Database
    frames : mapping of str to DataFrame
        To fit one table, at least what `database.reads` lists for it, with the held-out rows.
    subjects : mapping of str to Subjects
        To fit one table, at least its subjects and those of its ancestors.
    schemas : mapping of str to Schema
        That of a lone table, and those of the related tables that validation and the stand-ins left as they were. Any
        other is fitted when it is needed.
    counts : mapping of ForeignKey to ndarray
        The number of children of each row. To fit one table, at least those of the keys to it and to its parents.
    structures : Structures
        What the description, the rows and the schemas were expanded by.
    """

    database: Database
    frames: Frames
    subjects: Mapping[str, Subjects]
    schemas: Mapping[str, Schema] = field(default_factory=dict)
    counts: Mapping[ForeignKey, np.ndarray] = field(default_factory=dict)
    structures: Structures = field(default_factory=Structures)

    def joined(self, min_count: int) -> JoinIndex:
        """A new index of its joins."""
        return JoinIndex(self.database, self.frames, min_count, self.subjects, self.schemas, self.counts)


def prepare(
    database: Database, frames: Frames, min_count: int, analyses: Sequence[Analysis] = ()
) -> tuple[Source, StandIns, dict[str, list[str]]]:
    """Validate and expand the tables, swap in the stand-ins and find the subjects. Also give the notes on each."""
    if not database.is_lone:  # A key that names no column is refused before any schema needs it.
        check_keys(database, {name: with_text_labels(frames[name]) for name in database.tables})
    schemas = {name: table_schema(database, name, frames[name]) for name in database.tables}
    validated = validate(database, frames, schemas)
    valid: Frames = {name: table.frame for name, table in validated.items()}
    structures = find_structures(database, valid, schemas, min_count, analyses)
    database, valid = structures.expanded(database, valid)
    schemas = structures.schemas(database, valid, schemas)
    stand_ins = fit_stand_ins(database, schemas, valid)
    whole = {name: schemas[name] for name in schemas if database.is_lone or len(valid[name]) == len(frames[name])}
    schemas = lasting_schemas(stand_ins, database, whole)
    database, learned = with_stand_ins(stand_ins, database, valid)
    subjects, joins = find_subjects_of(database, learned, schemas, min_count), JoinIndex(database, learned)
    counts = {key: joins.counts(key) for key in database.foreign_keys}
    source = Source(database, learned, subjects, schemas, counts=counts, structures=structures)
    return source, stand_ins, {name: table.notes for name, table in validated.items()}


def check_analyses(analyses: Sequence[Analysis], source: Source, min_count: int) -> None:
    """Try the analyses, which have stand-ins, so that a mistake in one is reported before the long fit."""
    for analysis in analyses:
        analysis.fit(source.frames, None, source.database.paths, min_count)


def fit(
    source: Source,
    frames: Frames,
    settings: Settings,
    seed: int,
    workers: Workers,
    threads: int,
    analyses: Sequence[Analysis] = (),
) -> DatabaseModel:
    """Fit every private table to all its rows. `frames` are as `assemble` takes them."""
    min_count = settings.encoding.min_category_count
    check_analyses(analyses, source, min_count)
    models = {name: fit_table(source, name, settings, seed, workers, threads) for name in source.database.private}
    model = with_distant_totals(assemble(source.database, models, frames, source.structures), source, min_count)
    return with_estimates(model, analyses, source, min_count)


def fit_table(
    source: Source,
    name: str,
    settings: Settings,
    seed: int,
    workers: Workers,
    threads: int = 1,
    held_out: np.ndarray | None = None,
    fit_root: bool = True,
) -> TableModel:
    """Fit the model of one private table.

    Parameters
    ----------
    source : Source
    name : str
    settings : Settings
        Without the root generator, only their `min_category_count` and `candidates` are read.
    seed, workers
    threads : int
        XGBoost's threads within each worker.
    held_out : ndarray of shape (rows,), optional
        The mask of the rows not to learn from.
    fit_root : bool, default=True
        Whether to fit the root generator, which `with_root` can otherwise add.
    """
    min_count = settings.encoding.min_category_count
    root: TrainingRows | None
    with in_table(name):
        if source.database.is_lone and source.schemas[LONE].is_series:
            return _fit_series(source, settings, seed, workers, held_out)
        if source.database.is_lone:
            root, model = _fit_lone(source, settings, seed, workers, held_out)
        else:
            layout = _layout(source, name, min_count, seed, held_out)
            root, model = fitting.root_rows(layout), fitting.fit_related(layout, settings, workers)
            model = _at_size(model, source.database.sizes.get(name, model.rows))
        if root and fit_root:
            model = replace(model, root=DiffusionGenerator.fit(root, settings, seed, workers, threads))
    return model if source.database.is_lone else _within_capacity(model)


def root_rows(
    source: Source, name: str, min_count: int, seed: int, held_out: np.ndarray | None = None
) -> TrainingRows | None:
    """The rows that a table's diffusion model learns: all, or each history's first. A child or series has none."""
    with in_table(name):
        if not source.database.is_lone:
            return fitting.root_rows(_layout(source, name, min_count, seed, held_out))
        if source.schemas[LONE].is_series:
            return None
        rows = _lone_rows(source, min_count, seed, held_out)
        return histories.parent_rows(rows) if rows.families else rows


def with_root(table: TableModel, diffusion: Model) -> TableModel:
    """The table's model, with the diffusion model that was fitted to its `root_rows`."""
    return replace(table, root=DiffusionGenerator(diffusion))


def assemble(
    database: Database,
    models: Mapping[str, TableModel],
    frames: Frames,
    structures: Structures,
    definitions: Mapping[str, SqlTable] | None = None,
    whole: Mapping[str, ReadColumns] | None = None,
) -> DatabaseModel:
    """Join the models of the private tables.

    Parameters
    ----------
    database : Database
        With the stand-ins.
    models : mapping of str to TableModel
    frames : mapping of str to DataFrame
        The real rows, without stand-ins. Public tables are kept, and no table invents a value that a private one has.
        A lone table needs none, since its schema has seen all its rows.
    structures : Structures
    definitions : mapping of str to SqlTable, optional
        The SQL definitions of the tables. The copy obeys their lengths of text, and has blanks in place of nulls.
    whole : mapping of str to callable, optional
        If the frames are a sample, these read all the rows of each private table, with the parts of its documents.
    """
    expanded = {name: structures.of(name).expanded(frames[name]) for name in models if not database.is_lone}
    models = dict(models) if database.is_lone else avoiding_all_tables(models, expanded, whole)
    for name in models.keys() & (definitions or {}).keys():
        models[name] = replace(models[name], text_limits=text_limits(database, name, (definitions or {})[name]))
    # A table that a parent keeps a total of comes before its siblings, which then read the true total.
    pending = sorted(database.private, key=lambda name: (not models[name].totals, -models[name].rows))
    ordered: dict[str, TableModel] = {}
    while pending:
        ready = []
        for name in pending:
            deferred = models[name].deferred_foreign_keys
            if all(key.parent not in pending or key in deferred for key in database.keys_from(name)):
                ready.append(name)
        if not ready:
            raise TreeAssetsError("The tables' models were fitted to different rows. Fit them all again.")
        # A table that takes its parents from a bridge waits for that, and where all wait, the one with
        # the fewest rows goes first, since it is the likeliest to list each link once.
        free = (name for name in ready if models[name].bridges.isdisjoint(pending))
        name = next(free, min(ready, key=lambda name: models[name].rows))
        ordered[name] = models[name]
        pending.remove(name)
    public = {name: PublicTable.of(frames[name], database.tables[name]) for name in database.public}
    return DatabaseModel(database, ordered, public, structures=structures)


def with_distant_totals(model: DatabaseModel, source: Source, min_count: int) -> DatabaseModel:
    """The model, with the totals that no table's fit can see, such as one of a row's grandchildren."""
    joins, tables = source.joined(min_count), dict(model.tables)
    schemas = {name: table.schema for name, table in tables.items() if not table.is_tiny}
    known = {(total.table, total.column.name) for total in model.totals}
    known |= {(name, column) for name, table in tables.items() for column in table.inherited}
    for total in find_distant_totals(joins, schemas, known, stream(0, "distant totals")):
        tables[total.key.child] = replace(table := tables[total.key.child], relations=[*table.relations, total])
    return replace(model, tables=tables)


def with_estimates(model: DatabaseModel, analyses: Sequence[Analysis], source: Source, min_count: int) -> DatabaseModel:
    """The model, with each analysis as the source answers it. The analyses have stand-ins.

    The held-out rows count too, since those are the answers that the user knows and that the shared report shows.
    """
    joins = source.joined(min_count)
    subjects = {name: joins.subjects(name) for name in model.tables}
    modelled = {
        name: [c.name for c in table.schema.modelled if not table.is_tiny] for name, table in model.tables.items()
    }
    estimates = [
        analysis.fit(joins.frames, subjects, source.database.paths, min_count, modelled) for analysis in analyses
    ]
    return replace(model, estimates=estimates)


def comparable_rows(frame: pd.DataFrame, table: TableModel, given: Given, balance: Balance, seed: int) -> pd.DataFrame:
    """The real rows of the subject's table, or whole histories, that are distributed as the steered copy is."""
    assert table.root
    if not table.histories:
        return table.root.comparable_rows(frame, given, balance, seed)
    entities = entity_codes(frame, table.schema)
    first = frame.iloc[np.unique(entities, return_index=True)[1]].reset_index(drop=True)
    matched = table.root.comparable_rows(first.assign(**{histories.LENGTH: 1}), given, balance, seed)
    is_kept = np.isin(entities, matched.index)
    steered = [name for name in histories.steered_columns(given, None) if name in matched]
    return frame[is_kept].assign(**{name: matched[name].loc[entities[is_kept]].array for name in steered})


def _layout(source: Source, name: str, min_count: int, seed: int, held_out: np.ndarray | None) -> TableLayout:
    frames = {table: source.frames[table] for table in source.database.reads(name)}
    part = replace(source, database=source.database.around(name), frames=frames)
    return TableLayout(part.joined(min_count), name, seed, held_out)


def _at_size(model: TableModel, rows: int) -> TableModel:
    """The model of a table of so many rows, which was fitted to a sample of them."""
    if model.is_tiny or rows == model.rows:
        return model
    empty, orphans = (round(count * rows / model.rows) for count in model.ownerless)
    return replace(model, rows=rows, ownerless=(empty, orphans))


def _within_capacity(model: TableModel) -> TableModel:
    """The model with no more rows than its keys of categories have room for, once the rare ones are left out."""
    unique_sets = [unique_set for codec in model.codecs for unique_set in codec.unique_sets]
    tightest = min(unique_sets, key=lambda unique_set: unique_set.capacity, default=None)
    if not tightest or tightest.capacity >= model.rows:
        return model
    note = (
        f"The copy of table {model.name!r} has {tightest.capacity:,} rows, where the source has {model.rows:,}. "
        f"Without the rare categories, `{tightest.rule.text}` has room for no more."
    )
    return replace(model, rows=int(tightest.capacity), notes=[*model.notes, note])


def _fit_series(
    source: Source, settings: Settings, seed: int, workers: Workers, held_out: np.ndarray | None
) -> TableModel:
    frame, schema = source.frames[LONE], source.schemas[LONE]
    if source.database.sizes.get(LONE, 0) > len(frame):
        raise TreeAssetsError(
            "A source this large is learnt from a sample of its rows, which is no series. Give a shorter stretch of "
            "it as `source`, or remove `order_by`."
        )
    declared = lone.declared_relations(source.database, frame, schema)
    rows = TrainingRows(frame, schema, source.database.tables[LONE].target)
    dtypes = {c.name: c.dtype for c in schema.kept}
    root = SeriesGenerator.fit(rows, settings, seed, workers, held_out=held_out)
    return TableModel(LONE, schema, dtypes, len(frame), relations=declared, root=root)


def _lone_rows(source: Source, min_count: int, seed: int, held_out: np.ndarray | None) -> TrainingRows:
    frame, schema, target = source.frames[LONE], source.schemas[LONE], source.database.tables[LONE].target
    frame = frame if held_out is None else frame[~held_out]
    if schema.has_histories:
        return histories.child_rows(frame, schema, target, min_count, seed)
    return TrainingRows(frame, schema, target)


def _fit_lone(
    source: Source, settings: Settings, seed: int, workers: Workers, held_out: np.ndarray | None
) -> tuple[TrainingRows, TableModel]:
    """The rows for a lone table's root generator, and the rest of its model."""
    min_count, schema, sampled = settings.encoding.min_category_count, source.schemas[LONE], len(source.frames[LONE])
    rows, size = _lone_rows(source, min_count, seed, held_out), source.database.sizes.get(LONE, sampled)
    model = TableModel(LONE, schema, {column.name: column.dtype for column in schema.kept}, size)
    declared = lone.declared_relations(source.database, rows.frame, schema)
    model = replace(model, relations=[*declared, *lone.found_exclusions(rows, declared, min_count)])
    if not rows.families:
        return rows, model
    generator = AutoregressiveGenerator.fit(lone.with_denials(rows, declared), settings, seed, workers)
    entities = round((source.subjects[LONE].codes.max() + 1) * size / sampled)
    return histories.parent_rows(rows), replace(
        model,
        order_by=schema.order_by,
        is_ordered=True,
        columns=generator,
        relations=[
            *model.relations,
            *lone.found_by(generator.denials, schema),
            *lone.found_totals(rows, declared, min_count),
        ],
        histories=histories.summarize(rows, entities, min_count),
    )
