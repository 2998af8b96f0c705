"""Inferring which columns identify an entity, and adjusting the column kinds to match."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from tree_assets.core.errors import TreeAssetsError
from tree_assets.frames.categorical import are_one_to_one, category_counts, determines, factorized
from tree_assets.frames.columns import require_columns, sample_of
from tree_assets.frames.dtypes import unboxed
from tree_assets.frames.limits import MAX_CATEGORIES
from tree_assets.frames.linkage import combine_codes, link_rows
from tree_assets.frames.naming import (
    AGENTS,
    MEASURES,
    PEOPLE,
    SUBJECTS,
    THINGS,
    has_word,
    hints_at_a_key,
    names_a_key,
    names_a_person,
)
from tree_assets.schema.kinds.catalogue import KINDS, Column
from tree_assets.schema.kinds.categories import Drop
from tree_assets.schema.kinds.fit import as_invented, as_kind, fit_column
from tree_assets.schema.kinds.inference import infer_kind
from tree_assets.schema.kinds.invented import Invented
from tree_assets.schema.kinds.numbers import Number
from tree_assets.schema.kinds.personal import Name
from tree_assets.schema.kinds.text import SERIAL, Label
from tree_assets.schema.kinds.traits import find_match_keys
from tree_assets.schema.options import ColumnOptions

# The fewest distinct values for an entity to be inferred. The weaker the evidence, the more it takes.
_MIN_PEOPLE, _MIN_BLOCKS, _MIN_KEYS = 10, 20, 50
_HEAD_ROWS = 50_000
_MIN_SHARED = 0.9  # A thing's key is a category if widely shared values fill this fraction of the rows.


def infer_entity(
    frame: pd.DataFrame, columns: Mapping[str, Column], reserved: Collection[str | None]
) -> tuple[list[str], list[list[str]]]:
    """Find the columns that identify whom each row is about. They may be columns that the copy leaves out.

    Returns
    -------
    key : list of str
        One name or none: a repeating key of many values or, failing that, a column outside `reserved` that acts as
        the key of a panel.
    match_keys : list of list of str
        From `find_match_keys`, if there is no key, if some rows lack it, or if one person seems to have several of
        its values.
    """
    candidates = list(columns.values())
    for name in (name for name, column in columns.items() if column.kind == "drop"):
        with suppress(TreeAssetsError):  # A column is often dropped because it cannot be read.
            candidates.append(fit_column(name, frame[name], ColumnOptions(), None, is_target=False))
    keys = (c for c in candidates if isinstance(c, Invented) and c.identifies and not _is_lookup_key(c, frame, columns))
    modelled = [column.name for column in columns.values() if not isinstance(column, Invented | Drop)]
    free = (c.name for c in columns.values() if c.kind in ("number", "category") and c.name not in reserved)
    panels = ([name] for name in free if not has_word(name, THINGS) and _is_panel_key(name, frame))
    key = _repeating_key(frame, keys, modelled) or next(panels, [])
    is_person = key and (names_a_person(key[0]) or columns[key[0]].kind in ("email", "username", "phone", "name"))
    if is_person and frame[key[0]].notna().all():
        return key, []
    match_keys = find_match_keys(frame, [column for column in candidates if column.kind != "drop"])
    if not (key and match_keys):
        return key, match_keys
    keyed, matched, both = (link_rows(frame, *by) for by in ((key, []), ([], match_keys), (key, match_keys)))
    # Match keys help if they link the rows whose key is empty, without merging the entities that have one.
    has_key = frame[key[0]].notna().to_numpy()
    fills_gaps = not has_key.all() and _count(both) < _count(keyed)
    is_consistent = _count(both[has_key]) >= 0.8 * _count(keyed[has_key])
    # They also help if the key is that of an order or a visit, of which one person has several.
    is_coarser = not is_person and 0.8 * _count(matched) <= _count(both) <= 0.8 * _count(keyed)
    return key, match_keys if (fills_gaps and is_consistent) or is_coarser else []


def with_kinds_by_subject(
    frame: pd.DataFrame, columns: Mapping[str, Column], subjects: np.ndarray, reserved: Collection[str | None]
) -> dict[str, Column]:
    """Refit the columns, counting each value once for each subject, so that one person's street is no category.

    A column in `reserved`, or with a declared kind, keeps its kind.
    """
    changed: dict[str, Column] = {}
    for name, column in columns.items():
        is_free = column.kind in ("category", "label") and not (column.declared.kind or name in reserved)
        if not (is_free or (isinstance(column, Number) and column.censored)):
            continue
        is_first = ~pd.Series(combine_codes([subjects, factorized(frame[name])[0]])).duplicated().to_numpy()
        if is_first.all():
            continue
        if isinstance(column, Number):
            refitted = fit_column(name, frame[name][is_first], column.declared, column.format, is_target=False)
            if isinstance(refitted, Number):
                changed[name] = replace(column, censored=refitted.censored, nullable=refitted.nullable)
        elif not column.declared.values:
            kind = infer_kind(name, unboxed(frame[name][is_first]).dropna())
            if kind != column.kind and issubclass(KINDS[kind], Invented | Label):
                changed[name] = replace(as_kind(kind, column, frame[name]), declared=column.declared)
    return {**columns, **changed}


def with_invented_entity(
    frame: pd.DataFrame, columns: Mapping[str, Column], entity: list[str], target: str | None
) -> dict[str, Column]:
    """Make the entity's key and its aliases invented columns. Part of a composite key may keep a declared kind."""
    require_columns(entity, columns, "The entity")
    if target in entity:
        raise TreeAssetsError(
            f"The target {target!r} cannot be the entity too. Name the column that identifies a person."
        )
    modelled = [columns[name] for name in entity if not isinstance(columns[name], Invented | Drop)]
    if entity and sum(bool(column.declared.kind) for column in modelled) == len(entity):
        raise TreeAssetsError(
            f"The entity {entity[0]!r} is declared as {modelled[0].kind}, but an entity's values are always invented. "
            "Give it `kind: id`, or name another entity."
        )
    if len(entity) == 1:
        modelled += [c for c in _aliases(entity[0], frame, columns) if c.name != target and not c.declared.values]
    return {**columns, **{c.name: as_invented(c, frame[c.name]) for c in modelled if not c.declared.kind}}


def with_things_as_categories(
    frame: pd.DataFrame, columns: Mapping[str, Column], entity: list[str]
) -> dict[str, Column]:
    """Make a category of each key of a thing that many entities share, such as a team or a shop.

    An invented key would be new in every row of a history, whereas a real entity stays with its team.
    """
    entities, changed = frame.groupby(entity, observed=True, dropna=False).ngroup(), {}
    for name, column in columns.items():
        is_thing = has_word(name, THINGS) and not (has_word(name, PEOPLE) or names_a_person(name))
        declared = column.declared
        if column.kind == "id" and is_thing and name not in entity and not (declared.kind or declared.unique):
            codes = factorized(frame[name])[0]
            is_shared = entities[codes >= 0].groupby(codes[codes >= 0]).nunique().to_numpy() >= _MIN_PEOPLE
            if 0 < is_shared.sum() <= MAX_CATEGORIES and is_shared[codes[codes >= 0]].mean() >= _MIN_SHARED:
                changed[name] = as_kind("category", column, frame[name])
    return {**columns, **changed}


def _count(subjects: np.ndarray) -> int:
    return len(pd.unique(subjects))


def _aliases(name: str, frame: pd.DataFrame, columns: Mapping[str, Column]) -> list[Column]:
    """The other categorical columns that are one to one with this one, as a title is with its key."""
    keys = factorized(frame[name].head(_HEAD_ROWS))[0]
    others = (c for c in columns.values() if c.kind in ("category", "label") and c.name != name)
    coded = ((column, factorized(frame[column.name].head(_HEAD_ROWS))[0]) for column in others)
    return [column for column, codes in coded if are_one_to_one(codes, keys)]


def _is_lookup_key(column: Invented, frame: pd.DataFrame, columns: Mapping[str, Column]) -> bool:
    """Whether a key only numbers the categories of another column, and its name says nothing of people."""
    name = column.name
    is_impersonal = column.kind == "id" and not (names_a_person(name) or has_word(name, PEOPLE))
    return is_impersonal and column.repeats.any and bool(_aliases(name, frame, columns))


def _repeating_key(frame: pd.DataFrame, columns: Iterable[Invented], modelled: list[str]) -> list[str]:
    """Choose the entity among the repeating keys.

    A person's key is preferred and, of two such keys, the coarser, such as a household's. Among other keys, the finer
    is preferred.
    """
    ranked: list[tuple[tuple[bool, bool, bool, float], list[str]]] = []
    for column in columns:
        name, repeats = column.name, column.repeats
        is_personal = column.kind in ("email", "username", "phone") and not has_word(name, AGENTS)
        is_person, sizes = is_personal or names_a_person(name), category_counts(frame[name]).to_numpy()
        if len(sizes) < _MIN_PEOPLE:
            continue
        # Names coincide, so a few repeats say nothing.
        if repeats.mean < 1.1 and (sizes.max() < 3 or isinstance(column, Name)):
            if is_personal or has_word(name, SUBJECTS):  # With one row per patient, their doctor is no entity.
                ranked.append(((True, False, False, 0.0), []))
        elif is_person or _is_other_entity(column, len(sizes), frame, modelled):
            ranked.append(((is_person, True, column.kind == "id", repeats.mean * (1 if is_person else -1)), [name]))
    return max(ranked, key=lambda pair: pair[0])[1] if ranked else []


def _is_other_entity(column: Invented, count: int, frame: pd.DataFrame, modelled: list[str]) -> bool:
    """Whether a key that is not plainly a person's has many values, and attributes that each of its rows repeats."""
    name, head = column.name, frame.head(_HEAD_ROWS)
    if has_word(name, THINGS):
        return False
    if _is_panel_key(name, frame):
        return True
    is_serial = unboxed(sample_of(head[name].dropna())).astype("str").str.contains(SERIAL).mean() > 0.5
    if column.kind == "id" and (count < _MIN_KEYS or not (names_a_key(name) or hints_at_a_key(name) or is_serial)):
        return False
    keys, others = factorized(head[name])[0], (factorized(head[other])[0] + 1 for other in modelled)
    return count >= _MIN_BLOCKS and any(np.bincount(o).max() < 0.9 * len(o) and determines(keys, o) for o in others)


def _is_panel_key(name: str, frame: pd.DataFrame) -> bool:
    """Whether a column numbers blocks of adjacent rows that have constant attributes, as `firm` does in a panel.

    A table that is merely sorted by a measure has blocks too, but its constant columns are monotonic in that measure.
    """
    head = frame.head(_HEAD_ROWS)
    if (head[name].head(1000).shift() == head[name].head(1000)).sum() < min(len(head), 1000) / 4:
        return False  # This cheap test rules out nearly every column.
    codes, texts = factorized(head[name])
    starts = np.diff(codes) != 0
    if not _MIN_BLOCKS <= len(texts) == starts.sum() + 1 <= len(head) / 2 or has_word(name, MEASURES):
        return False
    if head[name].dtype.kind in "iuf":
        numbers = head[name].to_numpy(float, na_value=np.nan)
        is_year = 1700 <= numbers.min() <= numbers.max() <= 2100
        if is_year or (numbers % 1 != 0).any() or (np.diff(numbers)[starts] > 0).mean() < 0.9:
            return False
    elif not texts.str.fullmatch(r"\pL{0,3}[-_ ]?\d+\pL?").all():
        return False
    return any(_is_attribute(series, starts) for other, series in head.items() if other != name)


def _is_attribute(series: pd.Series, starts: np.ndarray) -> bool:
    """Whether a column changes only where a block starts, and goes both up and down there."""
    values = series.to_numpy(float, na_value=0) if series.dtype.kind in "iuf" else factorized(series)[0]
    with np.errstate(invalid="ignore"):
        changes = np.diff(values)
    return not changes[~starts].any() and min((changes[starts] > 0).mean(), (changes[starts] < 0).mean()) >= 0.1
