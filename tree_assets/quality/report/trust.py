"""What the copy's columns hold: real values, for the privacy officer, and how far to trust each, for the recipient."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import permutations
from typing import Literal

from tree_assets.core.errors import counted
from tree_assets.quality.checks.verdict import Excess, Verdict
from tree_assets.quality.measures import Cells, CopyQuality, TableQuality
from tree_assets.quality.wording import percent, qualified

Trust = Literal["invented", "doubtful", "partly invented", "not compared", "sound", "other"]

MOSTLY, PARTLY = 0.95, 0.01  # of a column's cells
_OF_USEFULNESS = ("shapes", "pairs", "relations", "cardinality", "detection", "invariants", "histories")
# What is said of a column that is over a check's limit. Checks of pairs name the other column instead.
_DOUBTS = {
    "shapes": "Its distribution differs from the real one by more than the limit.",
    "detection": "It helps a classifier to tell the copy from real rows.",
    "invariants": "It is in a pattern of the real rows that the copy breaks.",
    "histories": "It changes from row to row in another way than the real one.",
}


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
    return f"The copy lacks some common values, which {percent(cells.lost)} of the real rows have."


def over_limits(checks: Mapping[str, Verdict]) -> Iterator[tuple[Verdict, Excess]]:
    """Each column, pair, key and pattern that is over the limit of a check of usefulness, the worst of each first."""
    for verdict in (checks[name] for name in _OF_USEFULNESS if name in checks):
        yield from ((verdict, excess) for excess in sorted(verdict.excesses, key=lambda excess: -excess.figure))


def _doubts(copy: CopyQuality, checks: Mapping[str, Verdict]) -> defaultdict[str, list[str]]:
    """For each column, a sentence on each fault that a check names and that the column takes part in."""
    found, pairs = list[tuple[str, str]](), list[list[str]]()
    for verdict, excess in over_limits(checks):
        names = [qualified(excess.table, name) for name in excess.columns]
        if doubt := _DOUBTS.get(verdict.name):
            found += [(name, doubt) for name in names]
        else:
            pairs.append(names)
    found += _related(pairs, "Its relation to {} differs by more than the limit.")
    wrong = copy.answers.undeclared.wrong if copy.answers.undeclared else []
    found += _related(
        [answer.columns for answer in wrong], "Regressions on the copy are wrong about its relation to {}."
    )
    for answer in (answer for analysis in copy.answers.declared for answer in analysis.answers if answer.fault):
        found += [(name, "It is in a declared analysis that gives another answer.") for name in answer.columns]
    doubts = defaultdict[str, list[str]](list)
    for name, doubt in dict.fromkeys(found):
        doubts[name].append(doubt)
    return doubts


def _related(relations: Iterable[Sequence[str]], sentence: str) -> Iterator[tuple[str, str]]:
    """Each column of the relations, with the sentence, in which its first partner is named and the others counted."""
    partners = defaultdict[str, dict[str, None]](dict)
    for name, other in (pair for relation in relations for pair in permutations(relation, 2)):
        partners[name][other] = None
    for name, (first, *others) in partners.items():
        yield name, sentence.format(first + f" and {counted(len(others), 'other column')}" * bool(others))
