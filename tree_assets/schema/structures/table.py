"""The structure inside a table's values: its documents and their links, its built columns, and its tree."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeVar

import pandas as pd

from tree_assets.frames.columns import with_text_labels
from tree_assets.schema.options import ExclusionOptions, RuleOptions, TableOptions
from tree_assets.schema.structures.built import Built
from tree_assets.schema.structures.documents import Documents
from tree_assets.schema.structures.links import Link
from tree_assets.schema.structures.trees import Tree

T = TypeVar("T", bound=TableOptions)


@dataclass(frozen=True)
class Structure:
    """Converts between a table and its expanded form, in which each column of documents gives way to its parts."""

    documents: list[Documents] = field(default_factory=list)
    built: list[Built] = field(default_factory=list)  # each after those that it is built from
    names: list[str] = field(default_factory=list)  # of all the table's columns in order, if it has documents
    links: list[Link] = field(default_factory=list)
    tree: Tree | None = None

    @property
    def rewritten(self) -> dict[str, str]:
        """The columns that are written from others once the rows are drawn, each with what to tell the user of it."""
        placed = dict.fromkeys(self.tree.names if self.tree else (), "follows from the row's place in its tree")
        columns: list[Built | Link] = [*self.built, *self.links]
        return {column.name: column.treatment for column in columns} | placed

    def treatments(self, usual: Mapping[str, str]) -> dict[str, str]:
        """What to tell the user of each column, given the usual treatment of those of the expanded table."""
        lines = dict(usual) | self.rewritten
        lines |= {column.name: column.treatment for column in self.documents}
        parts = {column.name: column.parts for column in self.documents}
        order = (name for column in self.names for name in (column, *parts.get(column, ())) if name in lines)
        return dict.fromkeys(order, "") | lines

    def with_parts(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Rows of the source or of a copy, with the parts of whichever columns of documents they have."""
        present = {column.name: column for column in self.documents if column.name in map(str, frame.columns)}
        if not present:
            return frame
        columns: dict[str, pd.Series] = {}
        for name, cells in with_text_labels(frame).items():
            columns |= {name: cells} | (present[name].expanded(cells) if name in present else {})
        expanded = pd.DataFrame(columns, frame.index, copy=False)
        expanded.attrs = frame.attrs
        return expanded

    def without_parts(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The inverse of `with_parts`."""
        return frame.drop(columns=[name for column in self.documents for name in column.parts], errors="ignore")

    def expanded(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Rows in the columns that the models learn and draw: with the parts in the place of the documents."""
        names = [column.name for column in self.documents]
        return self.with_parts(frame).drop(columns=names, errors="ignore") if names else frame

    def assembled(self, frame: pd.DataFrame, lengths: Mapping[str, int | None]) -> pd.DataFrame:
        """Drawn rows in the source's columns. `lengths` has the most characters that a column may hold."""
        if not self.documents:
            return frame
        documents = {column.name: column.assembled(frame, lengths.get(column.name)) for column in self.documents}
        frame = frame.assign(**documents)
        return frame[[name for name in self.names if name in frame]]

    def in_options(self, options: T) -> T:
        """A table's options for its expanded form."""
        if not self.documents:
            return options
        columns, rules = dict(options.columns), list(options.rules)
        for column in self.documents:
            columns.pop(column.name, None)
            for name, part in column.parts.items():
                # A part is empty wherever its document lacks it, however seldom the source's do.
                declared = options.columns.get(name, part.options)
                columns[name] = declared.model_copy(
                    update={"nullable": True, "kind": declared.kind or part.options.kind}
                )
            rules = [_with_bounds(rule, column.name) for rule in rules] + column.rules
        return options.model_copy(update={"columns": columns, "rules": rules, "strict": False})


def _with_bounds(rule: RuleOptions, name: str) -> RuleOptions:
    """The rule with a column of ranges, if it holds during those, replaced by their bounds."""
    if isinstance(rule, ExclusionOptions) and rule.range_column == name:
        return rule.model_copy(update={"during": [f"{name}.lower", f"{name}.upper"]})
    return rule
