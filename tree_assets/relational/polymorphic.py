"""Drawing a polymorphic key, which is one nullable foreign key for each type, of which a row has at most one."""

import numpy as np
import pandas as pd

from tree_assets.frames.categorical import codes_among
from tree_assets.frames.columns import as_texts
from tree_assets.frames.dtypes import taken
from tree_assets.generators.families import Families
from tree_assets.relational.model import TableModel
from tree_assets.relational.source.description import ForeignKey, Variant
from tree_assets.relational.source.join_index import JoinIndex
from tree_assets.relational.source.keys import EMPTY


def undecided(families: Families, key: ForeignKey, earlier: list[ForeignKey], joins: JoinIndex) -> Families:
    """The rows that may still have this key, since they have no `earlier` variant of it."""
    if not (rivals := [other for other in earlier if key.excludes(other)]):
        return families
    is_free = np.all([joins.parents(other)[families.rows] == EMPTY for other in rivals], axis=0)
    lengths = np.unique(families.numbers[is_free], return_counts=True)[1]
    return Families(families.rows[is_free], lengths, families.is_ordered)


def join_variants(joins: JoinIndex, model: TableModel, rng: np.random.Generator) -> None:
    """Write the type and the id of each polymorphic key of a table, from the variants that were drawn."""
    variants = {key: key.variant for key in joins.database.keys_from(model.name) if key.variant}
    for column in dict.fromkeys(variant.column for variant in variants.values()):
        _join(joins, model, {key: variant for key, variant in variants.items() if variant.column == column}, rng)


def _join(joins: JoinIndex, model: TableModel, variants: dict[ForeignKey, Variant], rng: np.random.Generator) -> None:
    frame, first = joins.frames[model.name], next(iter(variants.values()))
    id_type, label_type = model.dtypes[first.column], model.dtypes[first.type_column]
    ids, labels = (pd.Series(index=frame.index, dtype="str") for _ in range(2))
    for key, variant in variants.items():
        ids = ids.fillna(as_texts(frame[variant.name]))
        labels[joins.parents(key) != EMPTY] = variant.label
    # A row without a variant has a type that the key does not list, or none. It keeps the type that was drawn for it.
    labels = labels.fillna(as_texts(frame[first.type_column]))
    places = codes_among(labels, [variant.label for variant in variants.values()])
    is_required = ids.isna().to_numpy() & (first.column in model.never_empty)
    for place, key in enumerate(variants):
        parents = joins.frames[key.parent][key.references[0]]
        if len(parents) and len(rows := np.flatnonzero(is_required & ((places == place) | (places < 0)))):
            ids.iloc[rows] = as_texts(taken(parents, rng.integers(len(parents), size=len(rows)))).array
    joined = {first.column: id_type.restore(ids), first.type_column: label_type.restore(labels)}
    joins.frames[model.name] = frame.assign(**joined)
