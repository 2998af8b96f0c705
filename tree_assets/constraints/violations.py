"""A schema as pandera checks, and the rows of a frame that fail them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pandera.pandas as pandera
from pandera.config import ValidationDepth, config_context

from tree_assets.core.errors import counted
from tree_assets.frames.categorical import category_text, factorized, match_category
from tree_assets.frames.dtypes import is_text, unboxed
from tree_assets.frames.spelling.text import is_blank
from tree_assets.schema.declared.combination import Combination, UniqueSet
from tree_assets.schema.declared.comparison import Comparison
from tree_assets.schema.declared.conditional import Conditional, values_of
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.kinds.catalogue import Column
from tree_assets.schema.table import Schema

_SHOWN = 3
Test = Callable[[pd.Series], np.ndarray]


@dataclass(frozen=True)
class Violation:
    """A rule and the rows that break it."""

    rule: str  # such as "age: min 18" or "start <= end"
    columns: list[str]
    rows: np.ndarray  # positions

    def describe(self, frame: pd.DataFrame, start: int = 0, count: int | None = None) -> str:
        """Name the rule, and quote the first rows that break it. A batch has a `start`, and its table a `count`."""
        cells = frame[self.columns].iloc[self.rows[:_SHOWN]].astype(object).to_numpy()
        shown = (
            f"row {start + row + 1}: {', '.join(map(_shown, row_cells))}"
            for row, row_cells in zip(self.rows, cells, strict=False)
        )
        return f"`{self.rule}` fails in {counted(count or len(self.rows), 'row')} ({'; '.join(shown)})"


def find_violations(
    frame: pd.DataFrame, schema: Schema, allowed: Mapping[str, np.ndarray] | None = None
) -> list[Violation]:
    """Find the broken rules. For a copy, pass `allowed`: the hashes of each combination's real tuples."""
    frame = frame.reset_index(drop=True)
    by_row: list[Comparison | Conditional] = [*schema.comparisons, *schema.conditionals]
    between = {rule.text: partial(_satisfies, rule) for rule in by_row}
    between |= {rule.text: partial(_is_first, rule) for rule in schema.unique_sets}
    if allowed is not None:
        between |= {rule.text: partial(_occurs_in, allowed[rule.text], rule) for rule in schema.combinations}
    columns = {
        column.name: pandera.Column(checks=_checks(tests), nullable=True)
        for column in schema.kept
        if (tests := dict(_tests(column, is_copy=allowed is not None)))
    }
    try:
        # Pandera's environment variables could otherwise turn the checks off, and bad rows would pass.
        with config_context(validation_enabled=True, validation_depth=ValidationDepth.SCHEMA_AND_DATA):
            pandera.DataFrameSchema(columns, checks=_checks(between)).validate(frame, lazy=True, inplace=True)
    except pandera.errors.SchemaErrors as failures:
        names = {rule.text: rule.names for rule in schema.rules}
        return [_violation(failure, names) for failure in failures.schema_errors]
    return []


def valid_rows(violations: list[Violation], rows: int) -> np.ndarray:
    """Mask the rows that are in no violation."""
    valid = np.ones(rows, bool)
    for violation in violations:
        valid[violation.rows] = False
    return valid


def is_empty(column: Column, series: pd.Series) -> np.ndarray:
    """Mask the missing values. In a column of numbers or dates, an unreadable cell counts as missing."""
    return np.isnan(column.to_numbers(series)) if isinstance(column, Measured) else series.isna().to_numpy()


def is_unreadable(column: Measured, series: pd.Series) -> np.ndarray:
    """Mask the cells that hold something, but not a value of the column's kind."""
    values = unboxed(series)
    if values.dtype.kind == "f" and column.format is None:
        return np.zeros(len(values), bool)
    return np.isnan(column.to_numbers(values)) & ~(is_blank(values) if is_text(values) else values.isna()).to_numpy()


def _tests(column: Column, is_copy: bool) -> Iterator[tuple[str, Test]]:
    declared, name = column.declared, column.name
    # What was inferred from the source is true of it, and needs checking only on a copy.
    if declared.nullable is False or (is_copy and not column.nullable and declared.nullable is None):
        yield f"{name}: nullable false", lambda cells: ~is_empty(column, cells)
    if declared.unique:
        yield (
            f"{name}: unique",
            lambda cells: ~pd.Index(column.to_numbers(cells)).duplicated() | is_empty(column, cells),
        )
    if not isinstance(column, Measured):
        if declared.values:
            yield f"{name}: values", lambda cells: _is_listed(cells, declared.values or [])
        return
    if declared.kind or declared.format or is_copy:
        spelling = f" like {column.format}" if column.format else ""
        yield f"{name}: a {column.kind}{spelling}", lambda cells: ~is_unreadable(column, cells)
    if declared.min is not None:
        yield f"{name}: min {declared.min}", lambda cells: ~(column.to_numbers(cells) < column.bounds[0])
    if declared.max is not None:
        yield f"{name}: max {declared.max}", lambda cells: ~(column.to_numbers(cells) > column.bounds[1])
    if declared.values:
        yield (
            f"{name}: values",
            lambda cells: np.isin(column.to_numbers(cells), column.allowed) | is_empty(column, cells),
        )


def _is_listed(series: pd.Series, typed: list) -> np.ndarray:
    codes, texts = factorized(series)
    categories = [] if is_text(values := unboxed(series)) else values.dropna().unique()
    matches = (match_category(value, categories) for value in typed)
    listed = {category_text(value) for value in (*typed, *matches) if value is not None}
    return np.append(texts.isin(listed), True)[codes]


def _satisfies(rule: Comparison | Conditional, frame: pd.DataFrame) -> np.ndarray:
    return ~rule.violated(values_of(frame, rule.columns))


def _is_first(rule: UniqueSet, frame: pd.DataFrame) -> np.ndarray:
    return ~rule.broken(frame)


def _occurs_in(real: np.ndarray, rule: Combination, frame: pd.DataFrame) -> np.ndarray:
    return np.isin(rule.hashes(frame), real)


def _checks(tests: Mapping[str, Callable]) -> list[pandera.Check]:
    def check(name: str, test: Callable) -> pandera.Check:
        return pandera.Check(
            lambda data: pd.Series(test(data), data.index), name=name, ignore_na=False, n_failure_cases=_SHOWN
        )

    return [check(name, test) for name, test in tests.items()]


def _violation(failure: pandera.errors.SchemaError, names: Mapping[str, list[str]]) -> Violation:
    if failure.check_output is None:
        raise failure  # The check itself raised, which is no fault of the rows.
    rule = failure.check.name
    return Violation(rule, names.get(rule, [failure.schema.name]), np.flatnonzero(~failure.check_output.to_numpy(bool)))


def _shown(value: object) -> str:
    if pd.isna(value) is True:
        return "empty"
    return repr(value[:40]) if isinstance(value, str) else category_text(value).removesuffix(" 00:00:00")
