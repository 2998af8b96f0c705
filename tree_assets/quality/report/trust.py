"""What the copy's columns hold: real values, for the privacy officer, and how far to trust each, for the recipient."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

from tree_assets.core.errors import counted
from tree_assets.quality.checks.verdict import Excess, Verdict
from tree_assets.quality.measures import Cells, CopyQuality, TableQuality
from tree_assets.quality.wording import percent

Trust = Literal["invented", "doubtful", "partly invented", "not compared", "sound", "other"]

MOSTLY, PARTLY = 0.95, 0.01  # of a column's cells
_OF_COLUMNS = ("shapes", "pairs", "relations")  # the checks whose excesses name columns
_OF_USEFULNESS = (*_OF_COLUMNS, "cardinality", "detection", "invariants", "histories")


@dataclass(frozen=True)
class ColumnTrust:
    """What the report says of one column. A foreign key, or a column that is left out, has only a `treatment`."""

    name: str  # in a database, with its table's
    treatment: str = ""
    cells: Cells | None = None
    match: float | None = None
    doubts: list[str] = field(default_factory=list)

    @property
    def trust(self) -> Trust:
        """The group that it is listed in."""
        if not self.cells:
            return "other"
        if self.cells.invented >= MOSTLY:
            return "invented"
        if self.doubts:
            return "doubtful"
        if self.cells.invented >= PARTLY:
            return "partly invented"
        return "not compared" if self.match is None else "sound"


def ranked_columns(
    copy: CopyQuality, checks: Mapping[str, Verdict], treatments: Mapping[str, Mapping[str, str]]
) -> list[ColumnTrust]:
    """Every column of the private tables, with those that match least first."""
    doubts, columns = _doubts(copy, checks), []
    for name, table in copy.tables.items():
        lines, matching = treatments.get(name, {}), matches(table)
        for column in dict.fromkeys([*lines, *table.cells]):
            label, cells = qualified(name, column), table.cells.get(column)
            own = [*doubts[label], *filter(None, [lost_values(table, column)])]
            columns.append(ColumnTrust(label, lines.get(column, ""), cells, matching.get(column), own))
    return sorted(columns, key=lambda column: 2 if column.match is None else column.match)


def matches(table: TableQuality) -> dict[str, float]:
    """How far each learned column overlaps the real one: by value for categories, and by ranges for numbers."""
    if table.is_tiny or not (table.quality and table.quality.fidelity):
        return {}
    by_ranges = {error.columns[0]: 1 - error.value for error in table.quality.fidelity.marginals}
    if table.quality.steered:  # The counts are of all the real rows, and a steered copy is meant to differ from those.
        return by_ranges
    return by_ranges | {name: cells.overlap for name, cells in table.cells.items() if cells.overlap is not None}


def lost_values(table: TableQuality, column: str) -> str:
    """A sentence on the column's common values that the copy lacks, if there are any."""
    cells = table.cells.get(column)
    if not (cells and cells.lost and table.quality and not table.quality.steered):
        return ""
    return f"{percent(cells.lost)} of the real rows have a common value that the copy never has."


def over_limits(checks: Mapping[str, Verdict]) -> Iterator[tuple[Verdict, Excess]]:
    """Each column, pair, key and pattern that is over the limit of a check of usefulness, the worst of each first."""
    for verdict in (checks[name] for name in _OF_USEFULNESS if name in checks):
        yield from ((verdict, excess) for excess in sorted(verdict.excesses, key=lambda excess: -excess.figure))


def qualified(table: str, column: str) -> str:
    """A column's name, with that of its table if that has one."""
    return f"{table}.{column}" if table else column


def _doubts(copy: CopyQuality, checks: Mapping[str, Verdict]) -> defaultdict[str, list[str]]:
    doubts, partners = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
    for excess in (excess for verdict, excess in over_limits(checks) if verdict.name in _OF_COLUMNS):
        first, *others = (qualified(excess.table, name) for name in excess.names)
        if not others:
            doubts[first].append("Its distribution differs from the real one by more than the limit.")
        for second in others:
            partners[first].append(second)
            partners[second].append(first)
    for name, others in partners.items():
        more = f", and to {counted(len(others) - 1, 'other column')}," * (len(others) > 1)
        doubts[name].append(f"Its relation to {others[0]}{more} differs by more than the limit.")
    for excess in checks["detection"].excesses if "detection" in checks else ():
        for name in excess.names:
            doubts[qualified(excess.table, name)].append("It helps a classifier to tell the copy from real rows.")
    for name in copy.answers.undeclared.doubtful_columns if copy.answers.undeclared else ():
        doubts[name].append("Several regressions on it give wrong answers.")
    return doubts
