"""Validating a source, and then its copy, against the schema and the declared rules."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tree_assets.constraints.violations import find_violations, is_unreadable, valid_rows
from tree_assets.core.errors import BrokenRulesError, TreeAssetsError, counted
from tree_assets.core.records import Array, Frame
from tree_assets.frames.categorical import factorized
from tree_assets.frames.columns import NOTES, require_columns, with_text_labels
from tree_assets.frames.dtypes import Dtype, is_text, unboxed
from tree_assets.frames.limits import MIN_ROWS
from tree_assets.schema.declared.combination import UniqueSet
from tree_assets.schema.declared.conditional import values_of
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.options import STRUCTURED
from tree_assets.schema.table import Schema

_RULES_SHOWN = 8
_MAX_CLASSES = 50


@dataclass(frozen=True)
class Validated:
    """The valid rows of a source."""

    frame: Frame
    positions: Array  # These are the rows' positions in the source.
    notes: list[str]  # These quote real cells, so they must not be shared.


def validate(frame: pd.DataFrame, schema: Schema, max_bad_rows: float = 0.0) -> Validated:
    """Drop the invalid rows, or raise `BrokenRulesError` if their fraction exceeds `max_bad_rows`."""
    notes, frame = list(frame.attrs.get(NOTES, [])), with_text_labels(frame).reset_index(drop=True)
    require_columns(schema.names, frame.columns)
    _refuse_too_few(len(frame))
    violations = find_violations(frame, schema)
    valid = valid_rows(violations, len(frame))
    dropped = dropped_notes(valid, [violation.describe(frame) for violation in violations[:_RULES_SHOWN]], max_bad_rows)
    notes += [*_idle_rules(frame, schema), *notes_on_cells(frame, schema, valid, dropped)]
    return Validated(kept_rows(frame, schema, valid), np.flatnonzero(valid), notes)


def notes_on_cells(frame: pd.DataFrame, schema: Schema, valid: np.ndarray, dropped: list[str]) -> list[str]:
    """Say which cells are not taken as they stand and, after the notes on the `dropped` rows, which classes go too."""
    notes = [describe_empty_cells(*emptied) for emptied in cells_taken_as_empty(frame, schema, valid)]
    lost = _lost_classes(frame, schema, valid)[:_RULES_SHOWN] if dropped else []
    return [*notes, *flattened_notes(frame, schema), *dropped, *lost]


def dropped_notes(valid: np.ndarray, reasons: list[str], max_bad_rows: float, min_rows: int = MIN_ROWS) -> list[str]:
    """Say which rows are dropped and why, or raise if they are too many."""
    rows, bad, reasons = len(valid), len(valid) - int(valid.sum()), reasons[:_RULES_SHOWN]
    if bad / rows > max_bad_rows:
        fraction = np.ceil(1000 * bad / rows) / 1000
        remedy = f", or set `max_bad_rows: {fraction:g}` to drop them" if fraction < 0.5 else ""
        raise BrokenRulesError(
            f"The schema or the rules are broken in {bad:,} of {rows:,} rows:\n"
            + "".join(f"  {reason}\n" for reason in reasons)
            + f"Correct the rows or the rules{remedy}.",
            bad / rows,
        )
    _refuse_too_few(rows - bad, min_rows)
    return [f"Dropped {counted(bad, 'row')} of {rows:,}.", *(f"{reason}." for reason in reasons)] if bad else []


def kept_rows(frame: pd.DataFrame, schema: Schema, valid: np.ndarray) -> pd.DataFrame:
    """The valid rows, in the columns that fitting reads. A column that a stray word kept as text is parsed."""
    frame = (frame if valid.all() else frame[valid].reset_index(drop=True))[schema.needed]
    for column in schema.measured:
        if is_text(frame[column.name]) and not column.dtype.is_text:
            frame[column.name] = column.from_numbers(column.to_numbers(frame[column.name]))
    return frame


def unique_rules(schema: Schema) -> dict[str, UniqueSet]:
    """The declared rules of uniqueness, of one column or several, by the name of their check."""
    single = {f"{column.name}: unique": UniqueSet([column]) for column in schema.kept if column.declared.unique}
    return single | {rule.text: rule for rule in schema.unique_sets}


class Violations:
    """Counts the rows of a copy that break each rule, a batch at a time."""

    def __init__(self, schema: Schema, real: pd.DataFrame) -> None:
        self._schema = schema
        self._allowed = {rule.text: np.unique(rule.hashes(with_text_labels(real))) for rule in schema.combinations}
        self._unique = unique_rules(schema)
        self._seen: dict[str, list[np.ndarray]] = {text: [] for text in self._unique}
        self._counts: Counter[str] = Counter()
        self._rows = 0

    def add(self, batch: pd.DataFrame) -> None:
        """Count the violations in the next batch."""
        batch = with_text_labels(batch)
        if list(batch.columns) != self._schema.names:
            self._counts["the source's columns, in its order"] += len(batch)
            self._rows += len(batch)
            return
        violations = find_violations(batch, self._schema, self._allowed)
        self._counts.update({violation.rule: len(violation.rows) for violation in violations})
        self._rows += int((~valid_rows(violations, len(batch))).sum())
        for text, seen in self._seen.items():
            numbers = self._unique[text].hashes(batch)
            seen.append(np.unique(numbers[~np.isnan(numbers)]))

    def merge(self, other: "Violations") -> None:
        """Take in what another has counted in other batches."""
        self._counts.update(other._counts)
        self._rows += other._rows
        for text, seen in self._seen.items():
            seen += other._seen[text]

    @property
    def counts(self) -> dict[str, int]:
        """The number of rows that break each rule, for the rules that any row breaks."""
        return dict(self._counts + self._repeated_across_batches())

    @property
    def rows(self) -> int:
        """The number of rows that break at least one rule."""
        return self._rows + self._repeated_across_batches().total()

    def _repeated_across_batches(self) -> Counter[str]:
        repeated: Counter[str] = Counter()
        for text, seen in self._seen.items():
            numbers = np.concatenate([[], *seen])
            numbers.sort()
            repeated[text] = int((numbers[1:] == numbers[:-1]).sum())
        return repeated


def _refuse_too_few(rows: int, min_rows: int = MIN_ROWS) -> None:
    if rows < min_rows:
        size = counted(rows, "row") if rows else "no rows"
        raise TreeAssetsError(f"The table has {size}, too few to learn from. Give it at least {min_rows}.")


def _lost_classes(frame: pd.DataFrame, schema: Schema, kept: np.ndarray) -> list[str]:
    """Name each class of a column with few values that loses most of its rows, and far more than the table does."""
    losses = []
    for column in schema.modelled:
        codes, texts = factorized(frame[column.name])
        if len(texts) <= _MAX_CLASSES:
            rows, lost = (
                np.bincount(codes[mask & (codes >= 0)], minlength=len(texts)) for mask in (kept | ~kept, ~kept)
            )
            for code in np.flatnonzero((lost / rows > max(0.5, 2 * np.mean(~kept))) & (lost > 1)):
                text = (
                    f"That drops {lost[code]:,} of the {rows[code]:,} rows in which {column.name!r} is {texts[code]!r}."
                )
                losses.append((-lost[code], f"{text} If those rows are sound, limit the rule with `if ... then ...`."))
    return [text for _, text in sorted(losses)]


def _idle_rules(frame: pd.DataFrame, schema: Schema) -> Iterator[str]:
    for rule in schema.conditionals:
        if not rule.applies(values_of(frame, rule.columns)).any():
            yield f"No row meets the condition of `{rule.text}`. Check its spelling."


def flattened_notes(frame: pd.DataFrame, schema: Schema) -> Iterator[str]:
    """Name the nested columns that the copy does not give in their type."""
    for column in schema.kept:
        is_flattened = column.declared.kind not in (None, *STRUCTURED) and column.dtype == Dtype("str")
        if is_flattened and Dtype.of(frame[column.name].head(100)).is_nested:
            yield (
                f"Column {column.name!r} holds lists or records, and is of kind {column.kind}, so the copy has text in "
                "their place. To keep their shape, give it `kind: json`."
            )


def cells_taken_as_empty(
    frame: pd.DataFrame, schema: Schema, kept: np.ndarray
) -> Iterator[tuple[Measured, int, str | None]]:
    """Each column with infinities or stray words in the `kept` rows, their count, and the first word."""
    for column in schema.measured:
        values = unboxed(frame[column.name])
        if values.dtype.kind == "f":
            if count := int((np.isinf(values.to_numpy(float, na_value=np.nan)) & kept).sum()):
                yield column, count, None
        elif is_text(values) and len(rows := np.flatnonzero(is_unreadable(column, values) & kept)):
            yield column, len(rows), values.iloc[rows[0]][:40]


def describe_empty_cells(column: Measured, count: int, word: str | None) -> str:
    """A note on what `cells_taken_as_empty` found."""
    if word is None:
        return f"Column {column.name!r} is infinite in {counted(count, 'row')}. Such cells count as empty."
    return (
        f"Column {column.name!r} holds something other than a {type(column).__name__.lower()} in "
        f"{counted(count, 'row')}, such as {word!r}. Such cells count as empty."
    )
