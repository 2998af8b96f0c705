"""The steps of a copy with `epsilon`. The estimators and the assets both call these.

`generators.private.measuring.measure` alone is given the private rows. Each step here that follows it takes a
`Release`, which holds only what is declared and what was measured with noise.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import pandas as pd

from tree_assets.core.errors import TreeAssetsError, listed
from tree_assets.core.progress import tracked
from tree_assets.generators.private.measurements import Measurements
from tree_assets.generators.private.model import PrivateModel
from tree_assets.generators.private.plan import ENTITIES, Plan
from tree_assets.generators.steering import Balance, Given, refuse_bad_size
from tree_assets.relational.batches import Batch
from tree_assets.relational.model import DatabaseModel, PublicTable
from tree_assets.relational.source.description import Database
from tree_assets.relational.source.keys import check_keys
from tree_assets.relational.source.options import LONE
from tree_assets.relational.source.schemas import table_schema
from tree_assets.relational.source.validation import validate_tables
from tree_assets.schema.table import Schema


@dataclass(frozen=True)
class Release:
    """All that a private copy is made from."""

    database: Database
    plan: Plan
    public: dict[str, PublicTable]
    measurements: Measurements


def public_tables(database: Database, frames: Mapping[str, pd.DataFrame]) -> dict[str, PublicTable]:
    """The tables that are kept as they are. An empty one has only names, since its dtypes came from private rows."""
    tables = {}
    for name in database.public:
        options, frame = database.tables[name], frames[name]
        tables[name] = PublicTable.of(
            pd.DataFrame(columns=frame.columns, dtype="str") if options.empty else frame, options
        )
    return tables


def check_source(database: Database, frames: Mapping[str, pd.DataFrame]) -> dict[str, Schema]:
    """Raise if the rows break what is declared, as the pipeline does before it measures. Give the tables' schemas."""
    if not database.is_lone:
        check_keys(database, frames)
    schemas = {name: table_schema(database, name, frames[name]) for name in database.tables}
    validate_tables(database, frames, schemas)
    if database.is_lone:
        refuse_unnamed_entity(database, schemas[LONE])
    return schemas


def refuse_unnamed_entity(database: Database, schema: Schema) -> None:
    """Raise if a lone table's rows seem to repeat people, since a guarantee for each row would not cover them."""
    if database.tables[LONE].entity is None and schema.counted_by:
        raise TreeAssetsError(
            f"Several rows seem to be about one person, to judge by {listed(schema.counted_by)}. With `epsilon`, "
            "whom to protect must be declared. Name a person's key with `entity`, or set `entity: []` to protect each "
            "row by itself."
        )


def fit(release: Release, seed: int) -> DatabaseModel:
    """Fit the generator to the measurements."""
    private = PrivateModel.fit(release.plan, release.measurements, seed)
    return DatabaseModel(release.database, {}, release.public, private=private)


def draw(
    model: DatabaseModel,
    seed: int,
    *,
    rows: int | None = None,
    entities: int | None = None,
    scale: float | None = None,
    given: Given = None,
    balance: Balance = None,
) -> Iterator[Batch]:
    """Draw a copy, as `relational.sampling.draw` does. By default it has the noisy number of subjects."""
    assert model.private
    if given is not None or balance is not None:
        raise TreeAssetsError("A model with `epsilon` cannot be steered. Draw a longer copy, and filter it.")
    has_unrelated_rows = model.database.is_lone and ENTITIES not in model.private.plan.tables
    refuse_bad_size(rows, entities, scale, has_unrelated_rows)
    if has_unrelated_rows:
        rows, entities = None, rows
    if rows is None and entities is None:
        entities = max(round(model.private.subjects * (scale or 1)), 1)
    return _batches(model, model.private, seed, entities, rows)


def _batches(
    model: DatabaseModel, private: PrivateModel, seed: int, subjects: int | None, rows: int | None
) -> Iterator[Batch]:
    from tree_assets.generators.private import drawing

    public = {name: table.frame.copy() for name, table in model.public.items()}
    batches = drawing.draw(private, public, seed, subjects, rows)
    if subjects is None:
        batches = tracked(batches, rows or 0, "rows", lambda frames: sum(map(len, frames.values())))
    else:
        batches = tracked(batches, -(-subjects // drawing.BATCH), "batches")
    frames = next(batches)
    for following in batches:
        yield Batch(frames, frames | public)
        frames = following
    whole = {name: (frames | public)[name] for name in model.database.tables}
    yield Batch(whole, whole)
