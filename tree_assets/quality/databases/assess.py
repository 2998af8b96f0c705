"""Measure the copy of a database against the real one: each private table, and then the whole."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from tree_assets.core.seeds import stream
from tree_assets.quality.assess import assess
from tree_assets.quality.databases.copy import CopyJoinIndex, DatabaseCopy
from tree_assets.quality.databases.joins import worst_pairs
from tree_assets.quality.databases.keys import KeyUse, cardinality, excess_orphans, repeated_keys
from tree_assets.quality.databases.measures import DatabaseQuality, KeyQuality, Role, TableQuality, TableSize
from tree_assets.quality.databases.records import SubjectRecords
from tree_assets.quality.databases.subjects import ClosestSubjects
from tree_assets.quality.encoder import OrdinalEncoder
from tree_assets.quality.estimates import Estimate, rate_difference
from tree_assets.quality.privacy.attacks import MIN_TARGETS
from tree_assets.quality.privacy.trials import estimate
from tree_assets.relational.databases.description import ForeignKey
from tree_assets.relational.databases.holdout import is_held_out
from tree_assets.relational.databases.join_index import JoinIndex
from tree_assets.relational.databases.relations import Relation
from tree_assets.tables.constraints.discovery.infer import Invariant
from tree_assets.tables.schema import Schema


def assess_table(
    name: str,
    real: JoinIndex,
    copy: DatabaseCopy,
    schema: Schema,
    invariants: Sequence[Invariant],
    holdout: float,
    seed: int,
) -> TableQuality:
    """Measure one table as a lone table is measured. The rows of one subject count as one record, and as a history."""
    if not (schema.kept and len(real.frames[name]) and any(map(len, copy.batches(name)))):
        return TableQuality(None, real.is_tiny(name))
    records = SubjectRecords(name, real, schema)
    rows, batches, schema = records.rows(real), _batches(name, records, real, copy), records.schema
    held_out = is_held_out(real, name, holdout, seed)
    options = {"min_category_count": real.min_count, "seed": seed}
    quality = assess(rows[~held_out], rows[held_out], batches, schema, invariants=invariants, **options)
    return TableQuality(quality, real.is_tiny(name))


@threadpool_limits.wrap(1)
def assess_database(
    real: JoinIndex,
    copy: DatabaseCopy,
    schemas: Mapping[str, Schema],
    relations: Sequence[Relation],
    holdout: float,
    scale: float,
    seed: int,
) -> DatabaseQuality:
    """Measure what joins the tables. What can block reads the whole copy, and pairs read its first batch."""
    database, rng = real.database, stream(seed, "database quality")
    encoders = {name: OrdinalEncoder.fit(schemas[name], real.frames[name], real.min_count) for name in database.tables}
    held_out = is_held_out(real, real.subject, holdout, seed)
    closest = ClosestSubjects(real, held_out, encoders, seed) if held_out.sum() >= MIN_TARGETS else None
    # A shared table's totals run over all batches, so no one batch can check them.
    checked = [relation for relation in relations if relation.table not in copy.shared]
    violations = Counter[str]()
    for number, frames in enumerate(copy.joined(list(database.tables))):
        batch = CopyJoinIndex(real, frames)
        violations.update({own.text: int(own.violated(batch).sum()) for own in checked if own.declared})
        if closest:
            closest.add(batch)
        if not number:
            pairs = {key: worst_pairs(key, real, batch, encoders, rng) for key in database.foreign_keys}
            invariants = _excess_violations([own for own in checked if not own.declared], real, batch)
    return DatabaseQuality(
        subject=real.subject,
        held_out=int(held_out.sum()),
        tables={name: _size(name, real, copy) for name in database.order},
        keys=[_key(key, real, copy, pairs[key], scale, rng) for key in database.foreign_keys],
        repeats={
            f"{name}({', '.join(columns)})": repeated_keys(
                copy.batches(name), columns, list(columns) == own.primary_key
            )
            for name, own in database.tables.items()
            for columns in database.unique_sets(name)
        },
        violations=dict(violations),
        invariants=invariants,
        membership=estimate([closest.trial()]) if closest else None,
    )


def _batches(name: str, records: SubjectRecords, real: JoinIndex, copy: DatabaseCopy) -> Iterator[pd.DataFrame]:
    for frames in copy.joined(records.lineage):
        if len(frames[name]):
            yield records.rows(CopyJoinIndex(real, frames))
        if name in copy.shared:
            return


def _size(name: str, real: JoinIndex, copy: DatabaseCopy) -> TableSize:
    role: Role = "subject" if name == real.subject else "private"
    role = "public" if name in real.database.public else "tiny" if real.is_tiny(name) else role
    return TableSize(role, len(real.frames[name]), sum(map(len, copy.batches(name))))


def _key(
    key: ForeignKey, real: JoinIndex, copy: DatabaseCopy, pairs: list[Estimate], scale: float, rng: np.random.Generator
) -> KeyQuality:
    before = KeyUse.of(key, [real.frames[key.child]], [real.frames[key.parent]])
    after = KeyUse.of(key, copy.batches(key.child), copy.batches(key.parent))
    is_learned = key.child not in real.database.public and not real.is_tiny(key.child)
    distance = cardinality(before, after, scale != 1 and key != real.owner(key.child), rng) if is_learned else None
    broken = excess_orphans(before, after, rng)
    sides = before.summary, after.summary
    pairs = pairs if is_learned and not real.is_tiny(key.parent) else []  # A tiny table's values are invented.
    return KeyQuality(key.child, list(key.columns), key.parent, *sides, broken, distance, pairs)


def _excess_violations(relations: Sequence[Relation], real: JoinIndex, copy: JoinIndex) -> dict[str, Estimate]:
    masks = {relation.text: [relation.violated(side) for side in (copy, real)] for relation in relations}
    return {
        text: rate_difference(np.concatenate(own), np.repeat([True, False], list(map(len, own))), tests=len(masks))
        for text, own in masks.items()
        if all(map(len, own))
    }
