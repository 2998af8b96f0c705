"""Mending a batch where it breaks a rule across rows that ruling out values did not keep.

Overlapping periods are moved apart. The families with any other fault are drawn again, with the same counts. What
still breaks a declared rule after that is removed, if it is little, and is otherwise an error.
"""

from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy

import numpy as np
import pandas as pd

from tree_assets.core.errors import TreeAssetsError, counted
from tree_assets.relational.building import assembled
from tree_assets.relational.context.assertions import Assertion, assertions_of
from tree_assets.relational.context.exclusions import Calendars, Exclusion
from tree_assets.relational.context.relations import FamilyRule
from tree_assets.relational.drawing import Drawing, Extent, Progress
from tree_assets.relational.model import TableModel
from tree_assets.relational.source.description import ForeignKey, Path
from tree_assets.relational.source.join_index import JoinIndex
from tree_assets.relational.source.options import LONE

_MAX_ROUNDS = 100
_PATIENCE, _LONG_PATIENCE = 2, 8  # rounds that may pass with no fewer offenders
_MAX_REMOVED, _ALWAYS_REMOVABLE = 0.1, 3  # the fraction of a table's rows, and their number
_FEW = 10  # rows
_REMOVED = -9  # in the place of a parent's position

Spanning = FamilyRule | Exclusion | Assertion


class Mender:
    """Mends the tables of one batch, as each is drawn. `settle` is that of `BatchTotals`."""

    def __init__(
        self,
        joins: JoinIndex,
        progress: Progress,
        drawings: Mapping[str, Drawing],
        settle: Callable[[str | None], None],
    ) -> None:
        self._joins, self._progress, self._drawings, self._settle = joins, progress, drawings, settle
        self._model, self._pending = progress.plan.model, set(drawings)
        self._rules: list[Spanning] = [
            *(rule for name in drawings for rule in _rules_of(self._model.tables[name]) if self._may_keep(rule)),
            *filter(self._can_ask, assertions_of(self._model.database)),
        ]
        self._calendars: dict[str, Calendars] = {}

    def mend_table(self, name: str) -> None:
        """Mend the table that was drawn last, for the rules that it completes."""
        self._pending.remove(name)
        rules = [rule for rule in self._rules if name in self._tables(rule) and not self._pending & self._tables(rule)]
        rules, drawing = [rule for rule in rules if not self._deferring(rule)], self._drawings[name]
        table = self._model.tables[name]
        owner = set(table.owner.columns if table.owner else ())
        others = set(self._model.database.foreign_columns(name)) - owner
        # New parents would seldom mend a rule on the children of a parent that is not the owner.
        across: list[Spanning] = [
            rule for rule in rules if not isinstance(rule, Assertion) and others >= set(rule.by) > set()
        ]
        stages: dict[Extent, list[Spanning]] = {
            "columns": across,
            "families": [rule for rule in rules if _is_declared(rule) or rule not in across],
            "rows": rules * bool(table.owner and any(map(_is_declared, rules))),
        }
        self._refresh(name)
        for extent, due in stages.items():
            for is_bad in self._rounds(name, due, extent == "columns"):
                drawing.redraw(is_bad, extent)
                self._refresh(name)

    def finish(self, may_remove: bool) -> list[str]:
        """Mend the deferred keys, and then remove the rows that break a declared rule, or raise.

        Give a note on what was removed.
        """
        self._settle(None)
        for name, drawing in self._drawings.items():
            for is_bad in self._rounds(name, [rule for rule in self._rules if name in self._deferring(rule)]):
                drawing.redraw_deferred_keys(is_bad)
        sizes, causes = {name: len(self._joins.frames[name]) for name in self._drawings}, dict[str, None]()
        for key, is_childless in self._childless() if may_remove else ():
            causes[f"a row of {key.child!r} for each row of {key.parent!r}"] = None
            self._remove(key.parent, is_childless)
            self._settle(None)
        while broken := next(self._broken([rule for rule in self._rules if _is_declared(rule)]), None):
            rule, table, is_bad = broken
            causes[f"`{rule.text}`"] = None
            if is_removable := may_remove and table in self._drawings:
                self._remove(table, is_bad)
                self._settle(None)
            lost = ((size - len(self._joins.frames[name]), size) for name, size in sizes.items())
            if not is_removable or any(count > max(_MAX_REMOVED * size, _ALWAYS_REMOVABLE) for count, size in lost):
                raise TreeAssetsError(
                    f"No copy could be drawn that obeys `{rule.text}`: too many rows break it, however often they are "
                    "drawn again. Loosen it, or the steering. If it is an `assert`, have it return the keys of the bad "
                    "rows, or state it in the rule language, which is kept row by row."
                )
        self._remember()
        removed = sum(size - len(self._joins.frames[name]) for name, size in sizes.items())
        return [f"Removed {counted(removed, 'row')} from the copy, to keep {' and '.join(causes)}."] * bool(removed)

    def _childless(self) -> Iterator[tuple[ForeignKey, np.ndarray]]:
        """Yield each key by which a few parents have no children though every real one has, and those parents' mask.

        The copy has as many subjects as were asked for, so those are left as they are.
        """
        kept = {self._model.subject.name, *self._progress.plan.shared}
        for table in (self._model.tables[name] for name in self._drawings):
            if table.is_mandatory and (key := table.owner) and key.parent in self._drawings.keys() - kept:
                is_childless = self._joins.counts(key) == 0
                if 0 < is_childless.sum() <= _MAX_REMOVED * len(is_childless):
                    yield key, is_childless

    def _rounds(self, name: str, rules: list[Spanning], is_patient: bool = False) -> Iterator[np.ndarray]:
        """Yield the mask of a table's rows that have a part in a fault, for as long as their number falls."""
        fewest, waited = np.inf, 0
        patience = _LONG_PATIENCE if is_patient or any(map(_is_declared, rules)) else _PATIENCE
        for _ in range(_MAX_ROUNDS * bool(rules)):
            masks = (self._related(name, table, is_bad) for _, table, is_bad in self._broken(rules))
            is_bad = np.any([np.zeros(len(self._joins.frames[name]), bool), *masks], axis=0)
            fewest, waited = min(fewest, is_bad.sum()), 0 if is_bad.sum() < fewest else waited + 1
            # The last few take long to get right by chance, and cost little to draw.
            if not is_bad.any() or waited > (patience**2 if is_bad.sum() <= _FEW else patience):
                return
            yield is_bad

    def _broken(self, rules: list[Spanning]) -> Iterator[tuple[Spanning, str, np.ndarray]]:
        """Yield each rule that is broken, with a table and the mask of its offending rows."""
        frames = self._joins.frames
        for rule in rules:
            if isinstance(rule, Assertion):
                shown = {name: self._as_published(name) for name in rule.tables.values()}
                found = rule.offenders(shown)
            else:
                found = rule.table, rule.violated(self._joins)
            if isinstance(rule, Exclusion) and not rule.period and found:
                taken = np.array(list(self._progress.calendars[rule.text]), np.uint64)
                found = rule.table, found[1] | np.isin(rule.groups(frames[rule.table]), taken)
            if found and found[1].any():
                yield rule, *found

    def _as_published(self, name: str) -> pd.DataFrame:
        frame, table = self._joins.frames[name], self._model.tables.get(name)
        return assembled(self._model, name, frame.reindex(columns=list(table.dtypes))) if table else frame

    def _may_keep(self, rule: FamilyRule | Exclusion) -> bool:
        """Whether keeping a rule leaves the steered columns as they are. If not, a declared one is an error."""
        written = [*rule.period, *rule.followers] if isinstance(rule, Exclusion) else filter(None, [rule.computed])
        is_subject = _home(rule) in (LONE, self._model.subject.name)
        steered = [column.name for column in written if is_subject and column.name in self._progress.steered]
        if steered and rule.declared:
            raise TreeAssetsError(f"Column {steered[0]!r} follows from `{rule.text}`, so cannot be given or balanced.")
        return not steered

    def _can_ask(self, assertion: Assertion) -> bool:
        """Whether this batch has what a query reads. A column that is told what to hold is written after mending."""
        tables = (self._model.database.tables[name] for name in assertion.tables.values())
        told = (name for table in tables for name, column in table.columns.items() if column.is_told)
        return (
            assertion.is_whole
            and not self._pending.isdisjoint(self._tables(assertion))
            and not assertion.mentions(told)
        )

    def _refresh(self, name: str) -> None:
        """Move a table's periods apart, and bring the totals up to date, also those that it keeps of its siblings."""
        for rule in self._rules:
            if isinstance(rule, FamilyRule) and rule.child == name and rule.computed and not self._deferring(rule):
                totals = rule.computed.from_numbers(rule.summary(self._joins))
                self._joins.frames[name] = self._joins.frames[name].assign(**{rule.computed.name: totals})
            if isinstance(rule, Exclusion) and rule.table == name and rule.period and not self._deferring(rule):
                self._calendars[rule.text] = deepcopy(self._progress.calendars[rule.text])
                self._joins.frames[name] = rule.separated(self._joins.frames[name], self._calendars[rule.text])
        self._settle(name)

    def _remember(self) -> None:
        """Keep what this batch has taken, wherever the rows of a later one could clash with it."""
        for rule in (rule for rule in self._rules if isinstance(rule, Exclusion)):
            table, plan = self._model.tables[rule.table], self._progress.plan
            origins = {self._model.database.origin(rule.table, column)[0] for column in rule.by}
            is_local = bool(table.owner and table.schema.entity and set(table.schema.entity) <= set(rule.by))
            if not is_local and origins <= {rule.table, *plan.shared, *self._model.public}:
                groups = () if rule.period else set(rule.groups(self._joins.frames[rule.table]).tolist()) - {0}
                self._progress.calendars[rule.text].update(
                    self._calendars.get(rule.text) or dict.fromkeys(groups, ([], []))
                )

    def _tables(self, rule: Spanning) -> set[str]:
        return set(rule.tables.values()) if isinstance(rule, Assertion) else {_home(rule)}

    def _deferring(self, rule: Spanning) -> set[str]:
        """The tables whose deferred keys a rule reads."""
        tables = (self._model.tables[name] for name in self._tables(rule) if name in self._drawings)
        keys = [key for table in tables for key in table.deferred_foreign_keys]
        if isinstance(rule, Assertion):
            return {key.child for key in keys if rule.mentions(key.columns)} | {
                key.child
                for key in self._model.database.foreign_keys
                if key.variant and rule.mentions([key.variant.column])
            } & self._tables(rule)
        named = rule.names if isinstance(rule, Exclusion) else rule.by
        paths = [attribute.path for attribute in rule.attributes] if isinstance(rule, FamilyRule) else []
        return {key.child for key in keys if set(key.columns) & set(named) or any(key in path for path in paths)}

    def _related(self, name: str, table: str, is_bad: np.ndarray) -> np.ndarray:
        """Mask the rows of the table `name` that have the nearest ancestor in common with the bad rows of `table`."""
        above, joins = self._ancestors(table), self._joins
        for ancestor, path in self._ancestors(name).items():
            if ancestor in above and (ancestor in (name, table) or ancestor in self._drawings):
                culprits = joins.follow(table, above[ancestor])[is_bad]
                return np.isin(joins.follow(name, path), culprits[culprits >= 0])
        return np.ones(len(joins.frames[name]), bool)

    def _ancestors(self, name: str) -> dict[str, Path]:
        """The table itself and its ancestors, each with the shortest path of drawn keys that leads there."""
        paths: list[Path] = [(), *self._model.database.paths(name).values()]
        drawn = (path for path in reversed(paths) if all(key in self._joins.positions for key in path))
        late = {key for table in self._model.tables.values() for key in table.deferred_foreign_keys}
        found = {path[-1].parent if path else name: path for path in drawn if late.isdisjoint(path)}
        return dict(sorted(found.items(), key=lambda item: len(item[1])))

    def _remove(self, name: str, is_bad: np.ndarray) -> None:
        """Remove rows, and those that refer to them, as SQL's ON DELETE CASCADE does."""
        frames, positions = self._joins.frames, self._joins.positions
        frames[name] = frames[name][~is_bad].reset_index(drop=True)
        places = np.where(is_bad, _REMOVED, np.cumsum(~is_bad) - 1)
        positions.update({key: parents[~is_bad] for key, parents in positions.items() if key.child == name})
        below = [key for key in positions if key.parent == name]
        for key in below:
            positions[key][positions[key] >= 0] = places[positions[key][positions[key] >= 0]]
        for key in below:
            if (is_orphaned := positions[key] == _REMOVED).any():
                self._remove(key.child, is_orphaned)


def _rules_of(table: TableModel) -> Iterator[FamilyRule | Exclusion]:
    """The relations that may need mending. The generator keeps a found one on earlier siblings by itself."""
    for rule in table.relations:
        if isinstance(rule, Exclusion) or (
            isinstance(rule, FamilyRule)
            and (rule.declared or any(summary.scope != "earlier" for summary in rule.denial.summaries))
        ):
            yield rule


def _home(rule: FamilyRule | Exclusion) -> str:
    return rule.child if isinstance(rule, FamilyRule) else rule.table


def _is_declared(rule: Spanning) -> bool:
    return isinstance(rule, Assertion) or rule.declared
