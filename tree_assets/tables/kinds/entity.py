"""Finding the entity's key, and seeing that its values are invented."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress

import numpy as np
import pandas as pd

from tree_assets.core.errors import TreeAssetsError
from tree_assets.tables.categorical import category_counts, factorized
from tree_assets.tables.frames import require, sample_of
from tree_assets.tables.kinds.catalogue import Column
from tree_assets.tables.kinds.categories import Drop
from tree_assets.tables.kinds.fit import as_invented, fit_column
from tree_assets.tables.kinds.invented import Invented, Name
from tree_assets.tables.naming import MEASURES, SUBJECTS, THINGS, has_word, names_a_key, names_a_person
from tree_assets.tables.options import ColumnOptions

# The fewest distinct values for an entity to be inferred. The weaker the evidence, the more it takes.
_MIN_PEOPLE, _MIN_BLOCKS, _MIN_KEYS = 10, 20, 50
_HEAD_ROWS = 50_000


def infer_entity(frame: pd.DataFrame, columns: Mapping[str, Column], spoken_for: Collection[str | None]) -> list[str]:
    """The column that identifies whom the rows are about, as a list of one name or none.

    It is a repeating key of many values, even one that the copy leaves out. Failing that, it is a column outside
    `spoken_for` that acts as the key of a panel.
    """
    candidates = list(columns.values())
    for name in (name for name, column in columns.items() if column.kind == "drop"):
        with suppress(TreeAssetsError):  # a column is often dropped because it cannot be read
            candidates.append(fit_column(name, frame[name], ColumnOptions(), None, is_target=False))
    if entity := _repeating_key(frame, (column for column in candidates if isinstance(column, Invented))):
        return entity
    free = (c.name for c in columns.values() if c.kind in ("number", "category") and c.name not in spoken_for)
    return next(([name] for name in free if not has_word(name, THINGS) and _is_panel_key(name, frame)), [])


def with_invented_entity(
    frame: pd.DataFrame, columns: Mapping[str, Column], entity: list[str], target: str | None
) -> dict[str, Column]:
    """The columns, with those of the entity invented. Part of a composite key may keep a declared kind."""
    require(entity, columns, "The entity")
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
    return {**columns, **{c.name: as_invented(c, frame[c.name]) for c in modelled if not c.declared.kind}}


def _repeating_key(frame: pd.DataFrame, columns: Iterable[Invented]) -> list[str]:
    ranked = []
    for column in (column for column in columns if column.identifies):
        sizes = category_counts(frame[column.name]).to_numpy()
        if len(sizes) >= _fewest_values(column, frame):
            # Names coincide, so a few repeats say nothing.
            repeats = sizes.mean() >= 1.1 or (sizes.max() >= 3 and not isinstance(column, Name))
            is_subject = has_word(column.name, SUBJECTS)
            if repeats or is_subject:  # with one row for each patient, their doctor is not the entity
                rank = (is_subject or names_a_person(column.name), repeats, column.kind == "id", sizes.mean())
                ranked.append((rank, [column.name] if repeats else []))
    return max(ranked)[1] if ranked else []


def _is_panel_key(name: str, frame: pd.DataFrame) -> bool:
    """Whether a column numbers blocks of adjacent rows that have attributes of their own, as `firm` does in a panel.

    A table that is merely sorted by a measure has blocks too, but what is constant in them rises or falls with it.
    """
    head = frame.head(_HEAD_ROWS)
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


def _fewest_values(column: Invented, frame: pd.DataFrame) -> float:
    name = column.name
    if names_a_person(name) or column.kind in ("email", "username", "phone"):
        return _MIN_PEOPLE
    if has_word(name, THINGS):
        return np.inf
    if _is_panel_key(name, frame):
        return _MIN_BLOCKS
    is_serial = sample_of(frame[name].dropna()).astype("str").str.contains(r"\d{3}|[\da-f-]{16}").mean() > 0.5
    return _MIN_KEYS if names_a_key(name) or is_serial or column.kind == "name" else np.inf


def _is_attribute(series: pd.Series, starts: np.ndarray) -> bool:
    """Whether a column changes only where a block starts, and goes both up and down there."""
    values = series.to_numpy(float, na_value=0) if series.dtype.kind in "iuf" else factorized(series)[0]
    with np.errstate(invalid="ignore"):
        changes = np.diff(values)
    return not changes[~starts].any() and min((changes[starts] > 0).mean(), (changes[starts] < 0).mean()) >= 0.1
