"""Measure what joins the tables of a copy: its keys, its rules across tables and its whole subjects."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from tree_assets.core.seeds import stream
from tree_assets.frames.columns import ReadColumns, in_one_batch
from tree_assets.quality.databases.joins import worst_pairs
from tree_assets.quality.databases.keys import KeyUse, cardinality, excess_orphans, repeated_keys
from tree_assets.quality.databases.relations import measure_relations
from tree_assets.quality.databases.subjects import ClosestSubjects
from tree_assets.quality.encoder import OrdinalEncoder
from tree_assets.quality.estimates import Estimate
from tree_assets.quality.measures import DatabaseQuality, KeyQuality, Role, TableSize
from tree_assets.quality.privacy.attacks import MIN_TARGETS
from tree_assets.quality.privacy.trials import estimate
from tree_assets.quality.records import BatchJoins, Copy
from tree_assets.relational.context.relations import Relation
from tree_assets.relational.source.description import ForeignKey
from tree_assets.relational.source.holdout import is_held_out
from tree_assets.relational.source.join_index import JoinIndex
from tree_assets.relational.source.keys import with_variants
from tree_assets.schema.table import Schema


@threadpool_limits.wrap(1)
def assess_database(
    real: JoinIndex,
    copy: Copy,
    schemas: Mapping[str, Schema],
    relations: Sequence[Relation],
    holdout: float,
    scale: float,
    seed: int,
    is_steered: bool = False,
    whole: Mapping[str, ReadColumns] | None = None,
) -> DatabaseQuality:
    """Measure what joins the tables. What can block reads the whole copy, and pairs read its first batch.

    Steering is meant to change the children per parent and the joined columns, so it leaves those unmeasured. If the
    `real` rows are a sample, `whole` reads all rows of each table, and the use of each key is measured in those.
    """
    database, rng = real.database, stream(seed, "database quality")
    encoders = {name: OrdinalEncoder.fit(schemas[name], real.frames[name], real.min_count) for name in database.tables}
    held_out = is_held_out(real, real.subject, holdout, seed)
    closest = ClosestSubjects(real, held_out, encoders, seed) if held_out.sum() >= MIN_TARGETS else None
    for number, frames in enumerate(copy.joined(list(database.tables))):
        batch = BatchJoins(real, frames)
        if not number:
            pairs = {key: worst_pairs(key, real, batch, encoders, rng) for key in database.foreign_keys}
        if not closest:
            break
        closest.add(batch)
    violations, invariants = measure_relations(real, copy, relations)
    source = whole or {name: in_one_batch(frame) for name, frame in real.frames.items()}
    keys = [_key(key, real, source, copy, pairs[key], scale, rng) for key in database.foreign_keys]
    return DatabaseQuality(
        subject=real.subject,
        held_out=int(held_out.sum()),
        tables={name: _size(name, real, copy) for name in database.order},
        keys=[replace(key, cardinality=None, pairs=[]) for key in keys] if is_steered else keys,
        repeats={
            f"{name}({', '.join(columns)})": repeated_keys(
                copy.batches(name, list(columns)), columns, list(columns) == table.primary_key
            )
            for name, table in database.tables.items()
            for columns in database.unique_sets(name)
        },
        violations=violations,
        invariants=invariants,
        membership=estimate([closest.trial()]) if closest else None,
        steered=is_steered,
    )


def _size(name: str, real: JoinIndex, copy: Copy) -> TableSize:
    role: Role = "subject" if name == real.subject else "private"
    role = "public" if name in real.database.public else "tiny" if real.is_tiny(name) else role
    role = "empty" if real.database.tables[name].empty or (role == "tiny" and not real.size(name)) else role
    return TableSize(role, real.size(name), sum(map(len, copy.batches(name))))


def _key(
    key: ForeignKey,
    real: JoinIndex,
    source: Mapping[str, ReadColumns],
    copy: Copy,
    pairs: list[Estimate],
    scale: float,
    rng: np.random.Generator,
) -> KeyQuality:
    def use(children: Iterable[pd.DataFrame], parents: Iterable[pd.DataFrame]) -> KeyUse:
        return KeyUse.of(key, (with_variants(real.database, key.child, batch) for batch in children), parents)

    columns, references = real.database.key_columns(key.child), list(key.references)
    before = use(source[key.child](columns), source[key.parent](references))
    after = use(copy.batches(key.child, columns), copy.batches(key.parent, references))
    is_learned = key.child not in real.database.public and not real.is_tiny(key.child)
    distance = cardinality(before, after, scale != 1 and key != real.owner(key.child), rng) if is_learned else None
    broken = excess_orphans(before, after, rng)
    sides = before.summary, after.summary
    pairs = pairs if is_learned and not real.is_tiny(key.parent) else []  # A tiny table's values are invented.
    return KeyQuality(key.child, list(key.columns), key.parent, *sides, broken, distance, pairs)
