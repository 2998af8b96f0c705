"""What a table holds: each column's kind, and the rules between them.

Saved models are shared and hold a schema, so it holds no category, extreme value, key or personal value.
Only `link_invented` adds categories to it, and those are common enough to be in a copy.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pandas as pd

from tree_assets.core.errors import BrokenRulesError, TreeAssetsError
from tree_assets.fake.people import People
from tree_assets.frames.columns import FORMATS, SEPARATOR, case_matches, require_columns, with_text_labels
from tree_assets.frames.limits import refuse_oversize
from tree_assets.frames.linkage import link_rows
from tree_assets.schema.declared.combination import Combination, UniqueSet
from tree_assets.schema.declared.comparison import Comparison
from tree_assets.schema.declared.conditional import Conditional
from tree_assets.schema.declared.rules import named_in, parse_rules
from tree_assets.schema.kinds.avoidance import RealValues
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.kinds.catalogue import Column
from tree_assets.schema.kinds.entity import (
    infer_entity,
    with_invented_entity,
    with_kinds_by_subject,
    with_things_as_categories,
)
from tree_assets.schema.kinds.fit import as_kind, fit_column, with_parsed_dtype
from tree_assets.schema.kinds.invented import Invented
from tree_assets.schema.options import ColumnOptions, TableOptions


@dataclass(frozen=True)
class Schema:
    """The fitted columns of a table, in order, and its declared rules."""

    columns: list[Column]
    comparisons: list[Comparison]
    combinations: list[Combination]
    people: People
    separator: str = ","
    entity: list[str] = field(default_factory=list)  # the columns that identify whom a row is about
    conditionals: list[Conditional] = field(default_factory=list)
    unique_sets: list[UniqueSet] = field(default_factory=list)
    ignored: list[list[str]] = field(default_factory=list)  # the columns of each inferred constraint to turn off
    has_histories: bool = False  # whether the entity was declared, so that its rows are drawn together
    order_by: list[str] = field(default_factory=list)  # the columns that order an entity's rows
    match_keys: list[list[str]] = field(default_factory=list)  # Rows that agree in any such key are one entity.

    @property
    def rules(self) -> list[Comparison | Conditional | Combination | UniqueSet]:
        return [*self.comparisons, *self.conditionals, *self.combinations, *self.unique_sets]

    @property
    def is_series(self) -> bool:
        """Whether a lone table's rows are one series: they have an order, and no declared entity."""
        return bool(self.order_by) and not self.has_histories

    @property
    def kept(self) -> list[Column]:
        """The columns of a copy."""
        return [column for column in self.columns if column.kind != "drop"]

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.kept]

    @property
    def counted_by(self) -> list[str]:
        """The columns that tell which entity a row is about."""
        return list(dict.fromkeys([*self.entity, *(name for key in self.match_keys for name in key)]))

    @property
    def needed(self) -> list[str]:
        """The columns that fitting reads: those of a copy, and any dropped ones that identify an entity."""
        counted_by = self.counted_by
        return [column.name for column in self.columns if column.kind != "drop" or column.name in counted_by]

    @property
    def modelled(self) -> list[Column]:
        """The columns whose values the models learn."""
        return [column for column in self.kept if not isinstance(column, Invented)]

    @property
    def measured(self) -> list[Measured]:
        """The numbers, dates and durations."""
        return [column for column in self.columns if isinstance(column, Measured)]

    @property
    def invented(self) -> list[Invented]:
        """The columns whose values are made up."""
        return [column for column in self.columns if isinstance(column, Invented)]

    def avoiding(self, real: RealValues, people: People) -> "Schema":
        """The schema with these invented people, and without any phrase, street or phone number that is in `real`."""
        return replace(self, columns=list(map(real.avoided_by, self.columns)), people=people)

    def is_ignored(self, names: Iterable[str]) -> bool:
        """Whether the user turned off the inferred constraints among these columns."""
        names = {spelling for name in names for spelling in (name, name.partition(".")[2])}
        return any(map(names.issuperset, self.ignored))

    def column(self, name: str) -> Column:
        require_columns([name], self._by_name)
        return self._by_name[name]

    def of_kind(self, *kinds: str) -> list[str]:
        return [column.name for column in self.columns if column.kind in kinds]

    @cached_property
    def _by_name(self) -> dict[str, Column]:
        return {column.name: column for column in self.columns}


def infer_schema(frame: pd.DataFrame, options: TableOptions | None = None, target: str | None = None) -> Schema:
    """Fit a schema to a table. `options` override what is inferred, and `target` is never taken for a key."""
    options, table = options or TableOptions(), with_text_labels(frame)
    refuse_oversize(*table.shape)
    target = None if target is None else str(target)
    require_columns(filter(None, [target]), table.columns, "The target")
    _refuse_unknown_columns(list(table.columns), options)
    formats, undeclared = frame.attrs.get(FORMATS, {}), ColumnOptions()
    columns = {
        name: fit_column(name, series, options.columns.get(name, undeclared), formats.get(name), name == target)
        for name, series in table.items()
    }
    for name in set(named_in(options.rules)) & set(columns):
        if columns[name].kind == "label" and not columns[name].declared.kind:  # Invented values would break rules.
            columns[name] = as_kind("category", columns[name], table[name])
    for name in set(options.order_by or ()) & set(columns):
        if columns[name].kind == "id" and not columns[name].declared.kind and table[name].dtype.kind in "iuf":
            columns[name] = as_kind("number", columns[name], table[name])  # Invented keys would have no order.
    reserved = {target, *options.columns, *(options.order_by or ()), *named_in(options.rules)}
    entity, match_keys = infer_entity(table, columns, reserved) if options.entity is None else (options.entity, [])
    columns = with_invented_entity(table, columns, entity, target)
    if entity or match_keys:
        subjects = link_rows(table, entity, match_keys)
        columns = with_kinds_by_subject(table, columns, subjects, {target, *named_in(options.rules)})
    if options.entity:
        columns = with_things_as_categories(table, columns, entity)
    if FORMATS in frame.attrs:
        columns = {name: with_parsed_dtype(column) for name, column in columns.items()}
    if all(column.kind == "drop" for column in columns.values()):
        raise TreeAssetsError("The table has no columns, but for those of kind drop.")
    rules, fitted = parse_rules(options.rules, columns)._asdict(), list(columns.values())
    real = RealValues(lambda: [(fitted, table)])
    people, columns = real.people_for(fitted, table), {column.name: real.avoided_by(column) for column in fitted}
    separator = frame.attrs.get(SEPARATOR, ",")
    order_by = _ordering(options.order_by or [], columns)
    histories: dict[str, Any] = {"entity": entity, "has_histories": bool(options.entity), "order_by": order_by}
    return Schema(
        list(columns.values()), people=people, separator=separator, match_keys=match_keys, **histories, **rules
    )


def as_configured(frame: pd.DataFrame, options: TableOptions, others: Iterable[str] = ()) -> pd.DataFrame:
    """The frame with its columns in the letter case that the options, or these other names, give them."""
    names = [*options.columns, *(options.entity or ()), *(options.order_by or ()), *named_in(options.rules), *others]
    renames = case_matches(map(str, frame.columns), names)
    frame = frame.rename(columns=renames)
    if FORMATS in frame.attrs:
        frame.attrs[FORMATS] = {renames.get(name, name): format for name, format in frame.attrs[FORMATS].items()}
    return frame


def _ordering(names: list[str], columns: dict[str, Column]) -> list[str]:
    require_columns(names, columns, "Under `order_by`,")
    for column in (columns[name] for name in names if not isinstance(columns[name], Measured)):
        raise TreeAssetsError(
            f"Column {column.name!r} is of kind {column.kind}, so `order_by` cannot sort by it. "
            "Name a date or a number, or set its `kind`."
        )
    return names


def _refuse_unknown_columns(names: list[str], options: TableOptions) -> None:
    parts = tuple(
        name + mark for name in names for mark in (".", "[", "{", ":", " (")
    )  # These come with the documents.
    listed = [name for name, column in options.columns.items() if column.kind != "drop" and not name.startswith(parts)]
    try:
        require_columns(listed, names, "Under `columns`,")
    except TreeAssetsError as error:
        # With `strict`, the list once matched the source, so the fault is in the data and not in the config.
        raise (BrokenRulesError(str(error)) if options.strict else error) from None
    if options.strict and (new := [name for name in names if name not in options.columns]):
        raise BrokenRulesError(
            f"The source has columns that `columns` does not list: {', '.join(map(repr, new[:5]))}. "
            "Since `strict` is on, list each with its kind, or with `kind: drop`."
        )
