"""Validating a source a batch at a time, with the same verdict as `validate` gives on all of it."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
import pandas as pd

from tree_assets.constraints.validate import (
    cells_taken_as_empty,
    describe_empty_cells,
    dropped_notes,
    unique_rules,
)
from tree_assets.constraints.violations import Violation, find_violations, valid_rows
from tree_assets.core.errors import counted
from tree_assets.schema.table import Schema


class BrokenRules:
    """Gathers the violations in a table's batches. It holds a byte for each row."""

    def __init__(self) -> None:
        self._masks, self._counts, self._rows = list[np.ndarray](), Counter[str](), 0
        self._first: dict[str, tuple[Violation, pd.DataFrame, int]] = {}  # of each rule, with its cells and their start

    def add(self, batch: pd.DataFrame, violations: list[Violation]) -> np.ndarray:
        """Take the violations in the next batch, and mask its valid rows."""
        for violation in violations:
            self._counts[violation.rule] += len(violation.rows)
            self._first.setdefault(violation.rule, (violation, batch[violation.columns].copy(), self._rows))
        self._masks.append(valid_rows(violations, len(batch)))
        self._rows += len(batch)
        return self._masks[-1]

    def valid(self) -> np.ndarray:
        """Mask the valid rows of all the batches."""
        return np.concatenate(self._masks)

    def reasons(self) -> list[str]:
        """Name each broken rule, with the first rows that break it."""
        return [found.describe(cells, start, self._counts[rule]) for rule, (found, cells, start) in self._first.items()]


def validate_batches(
    batches: Iterable[pd.DataFrame], schema: Schema, max_bad_rows: float
) -> tuple[np.ndarray, list[str]]:
    """A mask of the valid rows, and notes. Raises `BrokenRulesError` if the others exceed `max_bad_rows`.

    It holds a byte for each row, and eight more for each rule of uniqueness.
    """
    unique = unique_rules(schema)
    hashes: dict[str, list[np.ndarray]] = {text: [] for text in unique}
    broken, emptied, words = BrokenRules(), Counter[str](), dict[str, str | None]()
    for batch in batches:
        is_valid = broken.add(batch, [found for found in find_violations(batch, schema) if found.rule not in unique])
        for column, count, word in cells_taken_as_empty(batch, schema, is_valid):
            emptied[column.name] += count
            words.setdefault(column.name, word)
        for text, rule in unique.items():
            hashes[text].append(rule.hashes(batch))
    valid, reasons = broken.valid(), broken.reasons()
    for text in unique:
        if len(rows := _repeating_rows(np.concatenate(hashes.pop(text)))):
            valid[rows] = False
            reasons.append(f"`{text}` fails in {counted(len(rows), 'row')} (row {rows[0] + 1} repeats an earlier one)")
    notes = [
        describe_empty_cells(column, emptied[column.name], words[column.name])
        for column in schema.measured
        if column.name in words
    ]
    return valid, notes + dropped_notes(valid, reasons, max_bad_rows)


def _repeating_rows(hashes: np.ndarray) -> np.ndarray:
    """The positions of all but the first of each hash. A hash table would take several times the memory."""
    order = np.argsort(hashes, kind="stable")
    hashes.sort()
    return np.sort(order[1:][hashes[1:] == hashes[:-1]])
