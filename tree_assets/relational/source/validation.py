"""Validating the tables of a database against their keys, their schemas and the rules across them.

A table drops the rows that break any of these, up to its `max_bad_rows`. A row that refers to a dropped row is dropped
with it, as by SQL's ON DELETE CASCADE, so that dropping makes no orphan.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from tree_assets.constraints.batches import BrokenRules
from tree_assets.constraints.validate import Validated, dropped_notes, notes_on_cells, validate
from tree_assets.constraints.violations import Violation, find_violations, valid_rows
from tree_assets.core.errors import BrokenRulesError, counted
from tree_assets.frames.columns import ReadColumns, in_one_batch, with_text_labels
from tree_assets.frames.dtypes import is_text
from tree_assets.frames.limits import refuse_to_hold
from tree_assets.relational import lone
from tree_assets.relational.context.assertions import assertions_of
from tree_assets.relational.context.relations import FamilyRule, Relation
from tree_assets.relational.context.totals import Total
from tree_assets.relational.layout import TableLayout
from tree_assets.relational.source.description import Database
from tree_assets.relational.source.join_index import JoinIndex
from tree_assets.relational.source.keys import ORPHAN, Frames, check_keys, key_violations
from tree_assets.relational.source.options import LONE, RelatedTableOptions
from tree_assets.relational.source.schemas import in_table
from tree_assets.relational.source.stored_joins import StoredJoins
from tree_assets.rules.tree import Compare, Name, Text
from tree_assets.schema.declared.rules import condition_of, spans_rows, trees_of
from tree_assets.schema.options import ExclusionOptions, RuleOptions
from tree_assets.schema.table import Schema

_MAX_CASCADE = 0.5  # of a table's rows

_Broken = tuple[str, str, np.ndarray]  # a table, a rule's text, and the mask of the rows that break it


def validate_tables(database: Database, frames: Frames, schemas: Mapping[str, Schema]) -> dict[str, Validated]:
    """The valid rows of each table. Raise `BrokenRulesError` if a table has more bad rows than it may drop."""
    if database.is_lone:
        return {LONE: validate_lone(database.tables[LONE], frames[LONE], schemas[LONE])}
    source = JoinIndex(database, {name: frames[name] for name in database.tables})
    check_keys(database, source.frames)
    tallies = {
        name: validate_rows(database, name, in_one_batch(frame), len(frame), schemas[name])
        for name, frame in source.frames.items()
    }

    def valid() -> dict[str, pd.DataFrame]:
        return {name: _taken(frames[name], np.flatnonzero(tally.is_kept)) for name, tally in tallies.items()}

    _drop_across(source, tallies, lambda: _broken_relations(JoinIndex(database, valid()), schemas))
    validated = {}
    for name, frame in valid().items():
        rules, tally = [*database.tables[name].rules, *database.rules.get(name, [])], tallies[name]
        notes = list(_unmet_values(name, rules, with_text_labels(frame)))
        if name in database.private:  # A public table is copied as it is.
            notes = notes_on_cells(source.frames[name], schemas[name], tally.is_kept, tally.notes) + notes
        validated[name] = Validated(frame, np.flatnonzero(tally.is_kept), notes)
    return validated


def validate_stored(source: StoredJoins, schemas: Mapping[str, Schema], sample: JoinIndex) -> dict[str, "Tally"]:
    """The same for tables that are read in batches, and whose keys were checked. The `sample` gives the rules' kinds.

    A rule across rows can be checked only on all of them at once. So the columns that those rules name are held.
    """
    database, relations = source.database, list(_all_declared(sample, {}))
    tallies = {
        name: validate_rows(database, name, read, source.size(name), schemas[name])
        for name, read in source.tables.items()
    }
    columns = _columns_read(source, relations)
    cells = sum(source.size(name) * len(names) for name, names in columns.items())
    refuse_to_hold(cells, "Checking its rules across rows", "Remove some. Most are found without being declared.")

    def broken() -> Iterator[_Broken]:
        frames = {name: source.rows(name, tallies[name].is_kept, names) for name, names in columns.items()}
        return _broken(JoinIndex(database, frames), relations)

    _drop_across(source, tallies, broken)
    return tallies


def validate_lone(options: RelatedTableOptions, frame: pd.DataFrame, schema: Schema) -> Validated:
    """The valid rows of a lone table, by its rules within rows and across them."""
    valid = validate(frame, schema, options.max_bad_rows)
    if not any(map(spans_rows, options.rules)):
        return valid
    database, tally = Database({LONE: options}, [], None, False, {}), Tally(LONE, options.max_bad_rows, len(frame))
    tally.reject(~np.isin(np.arange(len(frame)), valid.positions), [])
    while True:
        rows = valid.frame[is_kept := tally.is_kept[valid.positions]].reset_index(drop=True)
        if not (broken := list(_broken_relations(JoinIndex(database, {LONE: rows}), {LONE: schema}))):
            unmet = _unmet_values(LONE, list(filter(spans_rows, options.rules)), with_text_labels(rows))
            return Validated(rows, valid.positions[is_kept], [*valid.notes, *tally.notes * (not is_kept.all()), *unmet])
        for _, text, is_broken in broken:
            tally.reject_rows(valid.positions[is_kept][is_broken], text)


def validate_rows(database: Database, name: str, read: ReadColumns, rows: int, schema: Schema) -> "Tally":
    """Check one table against its keys and the rules that name no other table. A public table is not checked."""
    table = database.tables[name]
    tally, is_ruled = Tally(name, table.max_bad_rows, rows), bool(table.rules or table.columns)
    if not rows or table.public:
        return tally
    keys = key_violations(database, name, read) if table.max_bad_rows else []
    broken, start = BrokenRules(), 0
    for batch in read(None) if keys or is_ruled else ():
        found = {violation.rule: violation for violation in (find_violations(batch, schema) if is_ruled else ())}
        for violation in keys:
            if len(within := violation.rows[(start <= violation.rows) & (violation.rows < start + len(batch))]):
                found[violation.rule] = replace(violation, rows=within - start)
        broken.add(batch, list(found.values()))
        start += len(batch)
    if start:
        tally.reject(~broken.valid(), broken.reasons())
    return tally


class Tally:
    """The rows that one table has lost so far, and why."""

    def __init__(self, name: str, max_bad_rows: float, rows: int) -> None:
        self._name, self._max_bad_rows, self._reasons, self._notes = name, max_bad_rows, list[str](), list[str]()
        self._is_bad, self._is_orphaned = np.zeros((2, rows), bool)

    @property
    def is_kept(self) -> np.ndarray:
        return ~(self._is_bad | self._is_orphaned)

    @property
    def bad_fraction(self) -> float:
        return float(self._is_bad.sum() / max(len(self._is_bad), 1))

    @property
    def notes(self) -> list[str]:
        count = int(self._is_orphaned.sum())
        return self._notes + [f"Dropped {counted(count, 'row')} that referred to a dropped row."] * bool(count)

    def reject(self, is_bad: np.ndarray, reasons: list[str]) -> None:
        if is_bad.any():
            self._is_bad, self._reasons = self._is_bad | is_bad, self._reasons + reasons
            with in_table(self._name):
                self._notes = dropped_notes(~self._is_bad, self._reasons, self._max_bad_rows, min_rows=0)

    def reject_rows(self, rows: np.ndarray, rule: str) -> None:
        reason = f"`{rule}` fails in {counted(len(rows), 'row')}, such as row {rows[0] + 1}"
        self.reject(~valid_rows([Violation(rule, [], rows)], len(self._is_bad)), [reason])

    def cascade(self, rows: np.ndarray) -> None:
        self._is_orphaned[rows] = True
        if len(rows) and (fraction := float(self._is_orphaned.mean())) > _MAX_CASCADE:
            raise BrokenRulesError(
                f"Table {self._name!r}: {fraction:.0%} of its rows refer to rows that `max_bad_rows` drops, and would "
                "be dropped with them. Correct those rows, or loosen their rules.",
                fraction,
            )


def _drop_across(source: JoinIndex, tallies: Mapping[str, Tally], broken: Callable[[], Iterable[_Broken]]) -> None:
    """Drop the rows that refer to a dropped one, and those that are `broken` among the rows that are kept."""
    # Dropping a row can orphan others, or break a total, so this goes on until no row is dropped.
    while True:
        before = sum(tally.is_kept.sum() for tally in tallies.values())
        for key in (key for key in source.database.foreign_keys if not tallies[key.parent].is_kept.all()):
            is_orphaned = np.append(~tallies[key.parent].is_kept, [False] * -ORPHAN)[source.parents(key)]
            tallies[key.child].cascade(np.flatnonzero(is_orphaned & tallies[key.child].is_kept))
        if sum(tally.is_kept.sum() for tally in tallies.values()) < before:
            continue
        if not (found := [(name, text, np.flatnonzero(tallies[name].is_kept)[mask]) for name, text, mask in broken()]):
            return
        for name, text, rows in found:
            tallies[name].reject_rows(rows, text)


def _columns_read(source: JoinIndex, relations: list[Relation]) -> dict[str, list[str]]:
    """The tables that the rules across rows read, each with its keys and any column that a rule may name."""
    database, assertions = source.database, assertions_of(source.database)
    names = {relation.key.child if isinstance(relation, Total) else relation.table for relation in relations}
    names |= {relation.child for relation in relations if isinstance(relation, FamilyRule)}
    names = names.union(*map(database.ancestors, names), *(assertion.tables.values() for assertion in assertions))
    text = " ".join([*(relation.text for relation in relations), *database.assertions]).casefold()
    ordering = {by.source for relation in relations if isinstance(relation, FamilyRule) for by in relation.order_by}
    columns = {}
    for name in names:
        keys = ordering.union(database.key_columns(name), *database.unique_sets(name))
        found = [column for column in source.frames[name] if column in keys or column.casefold() in text]
        hidden = [key.variant.name for key in database.keys_from(name) if key.variant]
        columns[name] = [column for column in found if column not in hidden] or list(source.frames[name])[:1]
    return columns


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


def _broken_relations(joins: JoinIndex, schemas: Mapping[str, Schema]) -> Iterator[_Broken]:
    return _broken(joins, _all_declared(joins, schemas))


def _broken(joins: JoinIndex, relations: Iterable[Relation]) -> Iterator[_Broken]:
    """Each of these relations, and each `assert`, that some rows break."""
    for relation in relations:
        if (is_broken := relation.violated(joins)).any():
            yield relation.table, relation.text, is_broken
    for assertion in assertions_of(joins.database):
        if found := assertion.offenders(joins.frames):
            yield found[0], assertion.text, found[1]


def _all_declared(joins: JoinIndex, schemas: Mapping[str, Schema]) -> Iterator[Relation]:
    database = joins.database
    for name in database.private:
        with in_table(name):
            if database.is_lone:
                relations = lone.declared_relations(database, joins.frames[name], schemas[name])
            else:
                has_rules = database.tables[name].rules or name in database.rules
                relations = TableLayout(joins, name, 0).declared if has_rules else []
        yield from relations
