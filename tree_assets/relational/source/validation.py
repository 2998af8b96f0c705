"""Validating the tables of a database against their keys, their schemas and the rules across them.

A table drops the rows that break any of these, up to its `max_bad_rows`. A row that refers to a dropped row is dropped
with it, as by SQL's ON DELETE CASCADE, so that dropping makes no orphan.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from tree_assets.constraints.validate import Validated, dropped_notes, validate
from tree_assets.constraints.violations import counted_rows, find_violations, valid_rows
from tree_assets.core.errors import BrokenRulesError
from tree_assets.frames.columns import with_text_labels
from tree_assets.frames.dtypes import is_text
from tree_assets.relational import lone
from tree_assets.relational.context.assertions import assertions_of
from tree_assets.relational.context.relations import Relation
from tree_assets.relational.layout import TableLayout
from tree_assets.relational.source.description import Database
from tree_assets.relational.source.join_index import JoinIndex
from tree_assets.relational.source.keys import ORPHAN, Frames, check_keys, key_violations
from tree_assets.relational.source.options import LONE, RelatedTableOptions
from tree_assets.relational.source.schemas import in_table
from tree_assets.rules.tree import Compare, Name, Text
from tree_assets.schema.declared.rules import condition_of, spans_rows, trees_of
from tree_assets.schema.options import ExclusionOptions, RuleOptions
from tree_assets.schema.table import Schema

_MAX_CASCADE = 0.5  # of a table's rows


def validate_tables(database: Database, frames: Frames, schemas: Mapping[str, Schema]) -> dict[str, Validated]:
    """The valid rows of each table. Raise `BrokenRulesError` if a table has more bad rows than it may drop."""
    if database.is_lone:
        return {LONE: validate_lone(database.tables[LONE], frames[LONE], schemas[LONE])}
    source = JoinIndex(database, {name: frames[name] for name in database.tables})
    check_keys(database, source.frames)
    tallies = {name: validate_rows(database, name, frame, schemas[name]) for name, frame in source.frames.items()}
    # Dropping a row can orphan others, or break a total, so this goes on until no row is dropped.
    while True:
        kept = {name: np.flatnonzero(tally.is_kept) for name, tally in tallies.items()}
        valid = {name: _taken(frames[name], rows) for name, rows in kept.items()}
        joins, before = JoinIndex(database, valid), sum(map(len, kept.values()))
        for key in (key for key in database.foreign_keys if not tallies[key.parent].is_kept.all()):
            is_orphaned = (joins.parents(key) == ORPHAN) & (source.parents(key)[kept[key.child]] >= 0)
            tallies[key.child].cascade(kept[key.child][is_orphaned])
        if sum(tally.is_kept.sum() for tally in tallies.values()) < before:
            continue
        if not (broken := list(_broken_relations(joins, schemas))):
            rules = {name: [*table.rules, *database.rules.get(name, [])] for name, table in database.tables.items()}
            notes = {
                name: [*tallies[name].notes, *_unmet_values(name, rules[name], joins.frames[name])] for name in valid
            }
            return {name: Validated(valid[name], kept[name], notes[name]) for name in valid}
        for name, text, is_broken in broken:
            tallies[name].reject_rows(kept[name][is_broken], text)


def validate_lone(options: RelatedTableOptions, frame: pd.DataFrame, schema: Schema) -> Validated:
    """The valid rows of a lone table, by its rules within rows and across them."""
    valid = validate(frame, schema, options.max_bad_rows)
    if not any(map(spans_rows, options.rules)):
        return valid
    database, tally = Database({LONE: options}, [], None, False, {}), Tally(LONE, options.max_bad_rows, frame)
    tally.reject(~np.isin(np.arange(len(frame)), valid.positions), [])
    while True:
        rows = valid.frame[is_kept := tally.is_kept[valid.positions]].reset_index(drop=True)
        if not (broken := list(_broken_relations(JoinIndex(database, {LONE: rows}), {LONE: schema}))):
            unmet = _unmet_values(LONE, list(filter(spans_rows, options.rules)), with_text_labels(rows))
            return Validated(rows, valid.positions[is_kept], [*valid.notes, *tally.notes * (not is_kept.all()), *unmet])
        for _, text, is_broken in broken:
            tally.reject_rows(valid.positions[is_kept][is_broken], text)


def validate_rows(database: Database, name: str, frame: pd.DataFrame, schema: Schema) -> "Tally":
    """Check one table against its keys and the rules that name no other table. A public table is not checked."""
    table, frame = database.tables[name], with_text_labels(frame)
    tally = Tally(name, table.max_bad_rows, frame)
    if len(frame) and not table.public:
        violations = key_violations(database, name, frame) if table.max_bad_rows else []
        violations += find_violations(frame, schema) if table.rules or table.columns else []
        tally.reject(~valid_rows(violations, len(frame)), [found.describe(frame) for found in violations])
    return tally


class Tally:
    """The rows that one table has lost so far, and why."""

    def __init__(self, name: str, max_bad_rows: float, frame: pd.DataFrame) -> None:
        self._name, self._max_bad_rows, self._reasons, self._notes = name, max_bad_rows, list[str](), list[str]()
        self._is_bad, self._is_orphaned = np.zeros((2, len(frame)), bool)

    @property
    def is_kept(self) -> np.ndarray:
        return ~(self._is_bad | self._is_orphaned)

    @property
    def bad_fraction(self) -> float:
        return float(self._is_bad.sum() / max(len(self._is_bad), 1))

    @property
    def notes(self) -> list[str]:
        count = int(self._is_orphaned.sum())
        return self._notes + [f"Dropped {counted_rows(count)} that referred to a dropped row."] * bool(count)

    def reject(self, is_bad: np.ndarray, reasons: list[str]) -> None:
        if is_bad.any():
            self._is_bad, self._reasons = self._is_bad | is_bad, self._reasons + reasons
            with in_table(self._name):
                self._notes = dropped_notes(~self._is_bad, self._reasons, self._max_bad_rows, min_rows=0)

    def reject_rows(self, rows: np.ndarray, rule: str) -> None:
        reason = f"`{rule}` fails in {counted_rows(len(rows))}, such as row {rows[0] + 1}"
        self.reject(np.isin(np.arange(len(self._is_bad)), rows), [reason])

    def cascade(self, rows: np.ndarray) -> None:
        self._is_orphaned[rows] = True
        if len(rows) and (fraction := float(self._is_orphaned.mean())) > _MAX_CASCADE:
            raise BrokenRulesError(
                f"Table {self._name!r}: {fraction:.0%} of its rows refer to rows that `max_bad_rows` drops, and would "
                "be dropped with them. Correct those rows, or loosen their rules.",
                fraction,
            )


def _unmet_values(table: str, rules: Sequence[RuleOptions], frame: pd.DataFrame) -> Iterator[str]:
    """A note on each text that a rule tests for and no row has, since a misspelt one makes the rule test nothing."""
    trees = [condition_of(rule) for rule in rules if isinstance(rule, ExclusionOptions)]
    trees += trees_of([rule for rule in rules if isinstance(rule, str)])
    for test in dict.fromkeys(test for tree in filter(None, trees) for test in tree.find(Compare)):
        match test:
            case Compare(Name(name), "==", Text(text)) if (
                len(frame) and (column := name.removeprefix(f"{table}.")) in frame
            ):
                if is_text(frame[column]) and not (frame[column] == text).any():
                    yield f"No row has `{test}`, which a rule tests for. Check its spelling."


def _taken(frame: pd.DataFrame, rows: np.ndarray) -> pd.DataFrame:
    return frame if len(rows) == len(frame) else frame.iloc[rows].reset_index(drop=True)


def _broken_relations(joins: JoinIndex, schemas: Mapping[str, Schema]) -> Iterator[tuple[str, str, np.ndarray]]:
    """Each declared relation that some rows break: the table of those rows, its text, and their mask."""
    for name in joins.database.private:
        with in_table(name):
            relations = _declared(joins, name, schemas)
        for relation in relations:
            if (is_broken := relation.violated(joins)).any():
                yield relation.table, relation.text, is_broken
    for assertion in assertions_of(joins.database):
        if found := assertion.offenders(joins.frames):
            yield found[0], assertion.text, found[1]


def _declared(joins: JoinIndex, name: str, schemas: Mapping[str, Schema]) -> list[Relation]:
    database = joins.database
    if database.is_lone:
        return lone.declared_relations(database, joins.frames[name], schemas[name])
    return TableLayout(joins, name, 0).declared if database.tables[name].rules or name in database.rules else []
