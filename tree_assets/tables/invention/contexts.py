"""The modelled column that an invented one agrees with: sex for a name, a title for its key, a state for a postcode."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd

from tree_assets.tables.categorical import are_one_to_one, factorized
from tree_assets.tables.entities import count_entities, entity_codes
from tree_assets.tables.fake.people import FEMALE, MALE, names_like
from tree_assets.tables.fake.postcodes import CodeRanges
from tree_assets.tables.kinds.invented import Context, Id, Invented, Postcode
from tree_assets.tables.kinds.personal import Name, Personal, given_names
from tree_assets.tables.schema import Schema

_MAX_SEXES = 8  # a column of titles such as Mr, Mrs and Dr tells the sex too
_MIN_CLUSTERING = 0.2
_ROWS = 20_000


@dataclass(frozen=True)
class _Categories:
    """A candidate context: a column's common categories, and the position of each row's among them, or -1."""

    column: str
    texts: list[str]
    codes: np.ndarray

    def as_context(self) -> Context:
        return Context(self.column, self.texts, list(range(len(self.texts))))


def with_contexts(
    frame: pd.DataFrame, schema: Schema, columns: Mapping[str, Invented], min_count: int
) -> dict[str, Invented]:
    """The columns by name, each with its context if it has one. Postal codes get their ranges."""
    entities, linked = entity_codes(frame, schema), dict(columns)

    @cache
    def candidates() -> list[_Categories]:
        names = schema.of_kind("category", "label", "boolean")
        names += [name for name in schema.of_kind("number") if frame[name].head(_ROWS).nunique() == 2]
        return [_common_categories(frame[name], entities, min_count) for name in names]

    parents = {column.parent for column in columns.values()}
    for name, column in columns.items():
        if isinstance(column, Postcode):
            linked[name] = _with_ranges(column, column.to_codes(frame[name]), entities, candidates(), min_count)
        elif isinstance(column, Id) and column.repeats.any and name not in {*schema.entity, *parents}:
            keys = factorized(frame[name])[0]
            twins = (own for own in candidates() if are_one_to_one(own.codes, keys))
            linked[name] = replace(column, context=next((own.as_context() for own in twins), None))
        elif isinstance(column, Name) and column.layout != "last":
            members = [c for c in columns.values() if isinstance(c, Personal) and c.person == column.person]
            if not _recurs(members):  # else each of their rows may have another sex, and the name would change
                context = _sex_context(given_names(frame[name].head(_ROWS).astype("str"), column.layout), candidates())
                linked |= {c.name: replace(c, context=context) for c in members if context}
    return linked


def _common_categories(series: pd.Series, entities: np.ndarray, min_count: int) -> _Categories:
    codes, texts = factorized(series)
    common = texts[count_entities(codes, entities) >= min_count].sort_values()
    return _Categories(str(series.name), list(common), np.append(common.get_indexer(texts), -1)[codes])


def _with_ranges(
    column: Postcode, codes: np.ndarray, entities: np.ndarray, candidates: list[_Categories], min_count: int
) -> Postcode:
    """The region is the finest category that seldom changes from one postal code to the next."""
    rows = np.flatnonzero(codes >= 0)
    rows = rows[np.unique(entities[rows], return_index=True)[1]]
    rows = rows[np.unique(codes[rows], return_index=True)[1]]  # one for each code, in their order
    gains = [_clustering(own.codes[rows]) for own in candidates]
    best = candidates[np.argmax(gains)] if max(gains, default=0) > _MIN_CLUSTERING else None
    regions = best.codes[rows] if best else np.full(len(rows), -1)
    known = (regions >= 0) | (best is None)
    ranges = CodeRanges.fit(codes[rows][known], regions[known], min_count)
    return replace(column, ranges=ranges, context=best.as_context() if best else None)


def _clustering(codes: np.ndarray) -> float:
    """The fraction of neighbours that have the same category, less the fraction that would by chance."""
    known = codes[codes >= 0]
    if len(known) < 20:
        return 0.0
    by_chance = np.sum((np.bincount(known) / len(known)) ** 2)
    return float((np.mean(known[1:] == known[:-1]) - by_chance) * len(known) / len(codes))


def _recurs(members: list[Personal]) -> bool:
    """Whether the person whom these columns describe has several rows."""
    root = next(column for column in members if column.parent not in [own.name for own in members])
    return bool(root.parent) or (root.repeats.mean > 1.1 and (root.identifies or len(members) > 1))


def _sex_context(first_names: pd.Series, candidates: list[_Categories]) -> Context | None:
    lists = names_like(first_names)
    female, male = (first_names.isin(set(map(str.lower, own))) for own in (lists.female_first, lists.male_first))
    is_known = (female != male).to_numpy()
    for own in (own for own in candidates if len(own.texts) <= _MAX_SEXES):
        codes = own.codes[: len(is_known)][is_known]
        counts = female[is_known].groupby(codes).agg(["mean", "size"]).drop(-1, errors="ignore")
        clear = counts[(counts["size"] >= 5) & ((counts["mean"] - 0.5).abs() >= 0.4)]
        sexes = np.where(clear["mean"] > 0.5, FEMALE, MALE).tolist()
        if len(set(sexes)) == 2 and clear["size"].sum() >= 0.7 * len(codes):
            return Context(own.column, [own.texts[code] for code in clear.index], sexes)
    return None
