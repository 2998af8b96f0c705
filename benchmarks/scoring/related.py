"""Scoring the copy of a database, or of a table of histories, which is a database of entities and their rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.typing import DataFrameGroupBy
from scipy.stats import ks_2samp

from benchmarks.results import Result
from benchmarks.scoring.tables import closest_distances, detection_auc, shuffled
from tree_assets.quality.answers.undeclared import Column, Slope, agreement, random_slopes
from tree_assets.quality.encoder import MAX_CATEGORIES, OrdinalEncoder
from tree_assets.quality.privacy.membership import membership_auc
from tree_assets.relational.source.description import ForeignKey, describe
from tree_assets.relational.source.join_index import JoinIndex
from tree_assets.relational.source.keys import ORPHAN
from tree_assets.relational.source.options import DatabaseOptions
from tree_assets.relational.source.schemas import table_schema

MAX_ROWS = 30_000  # of each side of a detector

Tables = dict[str, pd.DataFrame]
Encoders = dict[str, OrdinalEncoder]


def score(spec: dict[str, Any], train: Tables, holdout: Tables, synthetic: Tables) -> Result:
    spec, sides = _with_entities(spec, [train, holdout, synthetic])
    database = describe(DatabaseOptions.parse(spec), sides[0])
    real, held, copy = (JoinIndex(database, tables) for tables in sides)
    encoders = {name: OrdinalEncoder.fit(table_schema(database, name, own), own, 1) for name, own in sides[0].items()}
    keys = [key for key in database.foreign_keys if key.parent in database.private]
    subjects = [shuffled(_with_children(side, real.subject, encoders)) for side in (real, held, copy)]
    distances, is_member = closest_distances(*subjects, [False] * subjects[0].shape[1])
    return {
        "broken_keys": float(max((_broken(copy) - _broken(real)).max(), 0)),
        "cardinality": max(float(ks_2samp(real.counts(key), copy.counts(key)).statistic) for key in keys),
        "detection": {name: _detection(name, held, copy, encoders) for name in database.private},
        "membership_auc": membership_auc(distances, is_member).value,
        "copied": float(np.mean(distances[is_member] <= 0) - np.mean(distances[~is_member] <= 0)),
        **agreement([slope for name in database.private for slope in _slopes(name, real, copy, encoders)]),
    }


def _with_entities(spec: dict[str, Any], sides: list[Tables]) -> tuple[dict[str, Any], list[Tables]]:
    if "subject" in spec:
        return spec, sides
    [(name, table)] = spec["tables"].items()
    rows = {own: table[own] for own in table if own != "entity"}
    rows["foreign_keys"] = [{"columns": table["entity"], "table": "entities"}]
    tables = {"entities": {"primary_key": table["entity"]}, name: rows}
    sides = [own | {"entities": own[name][[table["entity"]]].drop_duplicates()} for own in sides]
    return {"subject": "entities", "tables": tables}, sides


def _broken(side: JoinIndex) -> np.ndarray:
    """The fraction of rows that break each primary and foreign key."""
    keys = {name: own.primary_key for name, own in side.database.tables.items() if own.primary_key}
    repeats = [side.frames[name].duplicated(columns).mean() for name, columns in keys.items()]
    return np.array([*repeats, *(np.mean(side.parents(key) == ORPHAN) for key in side.database.foreign_keys)])


def _detection(name: str, real: JoinIndex, copy: JoinIndex, encoders: Encoders) -> float:
    chosen = [shuffled(np.arange(len(side.frames[name])))[:MAX_ROWS] for side in (real, copy)]
    features = [_in_context(side, name, encoders)[rows] for side, rows in zip((real, copy), chosen, strict=True)]
    return detection_auc(*features, real.subjects(name)[chosen[0]], copy.subjects(name)[chosen[1]])


def _with_children(side: JoinIndex, name: str, encoders: Encoders) -> np.ndarray:
    """A table's columns, and the count, mean, spread and variety of the rows that it owns."""
    parts, positions = [encoders[name].transform(side.frames[name])], pd.RangeIndex(len(side.frames[name]))
    for key in (key for key in side.database.keys_to(name) if side.owner(key.child) == key):
        children = pd.DataFrame(_with_children(side, key.child, encoders)).groupby(side.parents(key))
        summaries = [children.mean(), children.std(), children.max(), children.nunique()]
        parts += [side.counts(key), *(own.reindex(positions) for own in summaries)]
    return np.column_stack(parts).astype(float)


def _in_context(side: JoinIndex, name: str, encoders: Encoders) -> np.ndarray:
    """The same, with the columns of each row's parents, its place among its siblings, and its step from the last."""
    parts = [_with_children(side, name, encoders)]
    parts += [_parents(side, key, encoders) for key in side.database.keys_from(name)]
    if side.owner(name):
        siblings = _siblings(side, name, encoders)
        steps = [siblings.shift(), siblings.diff(), siblings.cumcount(), siblings.cumcount(ascending=False)]
        parts += [step.sort_index().to_numpy() for step in steps]
    return np.column_stack(parts).astype(float)


def _slopes(name: str, real: JoinIndex, copy: JoinIndex, encoders: Encoders) -> Iterator[Slope]:
    """Regress a table's columns on each other, its parents' columns, its counts of children and the row before it."""
    (rows, categorical), (synthetic, _) = (_joined(side, name, encoders) for side in (real, copy))
    subjects, own = pd.factorize(real.subjects(name))[0], len(encoders[name].categorical)
    codes = list(map(str, range(MAX_CATEGORIES)))
    columns = [
        Column(str(index), rows[:, index], synthetic[:, index], codes if is_category else None, subjects, index < own)
        for index, is_category in enumerate(categorical)
    ]
    return random_slopes(columns, np.random.default_rng(0))


def _joined(side: JoinIndex, name: str, encoders: Encoders) -> tuple[np.ndarray, list[bool]]:
    """The columns of those regressions, and which of them are categories."""
    own, database = encoders[name].categorical, side.database
    parts = [(encoders[name].transform(side.frames[name]), own)]
    parts += [(side.counts(key), [False]) for key in database.keys_to(name)]
    parts += [(_parents(side, key, encoders), encoders[key.parent].categorical) for key in database.keys_from(name)]
    if side.owner(name) and database.tables[name].order_by:
        parts.append((_siblings(side, name, encoders).shift().sort_index().to_numpy(), own))
    return np.column_stack([cells for cells, _ in parts]).astype(float), [kind for _, kinds in parts for kind in kinds]


def _parents(side: JoinIndex, key: ForeignKey, encoders: Encoders) -> np.ndarray:
    return pd.DataFrame(encoders[key.parent].transform(side.frames[key.parent])).reindex(side.parents(key)).to_numpy()


def _siblings(side: JoinIndex, name: str, encoders: Encoders) -> DataFrameGroupBy:
    """A table's rows by their owner, in order. Ties are broken at random."""
    rows = side.frames[name]
    order = rows.sample(frac=1, random_state=0).sort_values(side.database.tables[name].order_by, kind="stable").index
    return pd.DataFrame(encoders[name].transform(rows)).loc[order].groupby(side.parents(side.owner(name))[order])
