"""Denial constraints (Chu, Ilyas and Papotti, 2013): rules over a row, its context and summaries of its siblings.

A summary, such as `previous(check_out)` or `count(earlier where event == "signup")`, is a column like any other. So a
denial constraint is a conditional rule, and is declared, found and printed as one.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Literal, Self, cast

import numpy as np
import pandas as pd

from tree_assets.core.errors import TreeAssetsError
from tree_assets.frames.categorical import row_hashes
from tree_assets.frames.columns import require_columns
from tree_assets.rules.parser import StoredExpression
from tree_assets.rules.tree import ONE, ZERO, Aggregation, Condition, Expression, Name
from tree_assets.schema.declared.comparison import Comparison, Values
from tree_assets.schema.declared.conditional import Conditional, compile_rule, conjunction, meets
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.kinds.catalogue import Column
from tree_assets.schema.kinds.fit import fit_column
from tree_assets.schema.kinds.invented import Invented
from tree_assets.schema.options import ColumnOptions

Function = Literal["count", "sum", "mean", "min", "max", "previous", "repeats"]
Scope = Literal["earlier", "siblings", "later"]  # `siblings` are the whole family, with the row itself.
SCOPES: tuple[Scope, ...] = ("earlier", "siblings", "later")
_DECIMALS = 9  # A sum is rounded to so many, or the error of floating point would break `sum(paid) <= due`.


@dataclass(frozen=True)
class Summary:
    """A function of an `argument` over those rows of a family that are in `scope` and meet the clauses of `where`."""

    function: Function
    scope: Scope
    argument: StoredExpression
    arguments: list[Column]
    where: list[Conditional]

    @classmethod
    def of(cls, function: Function, column: Column) -> Self:
        """The previous value of a column, or how many earlier siblings have the row's value in it."""
        return cls(function, "earlier", Name(column.name), [column], [])

    @classmethod
    def count(cls, scope: Scope, *where: Conditional) -> Self:
        """The number of rows."""
        return cls("count", scope, ONE, [], list(where))

    @cached_property
    def tree(self) -> Aggregation:
        argument: Expression = self.argument if self.arguments else Name(self.scope)
        if self.function not in ("previous", "repeats"):
            argument = argument.replaced({Name(c.name): Name(f"{self.scope}.{c.name}") for c in self.arguments})
        return Aggregation(self.function, argument, conjunction(self.where))

    @cached_property
    def result(self) -> Column:
        """The column that stands for it in a rule."""
        return replace(self.arguments[0] if self._keeps_units else _plain_number(), name=str(self.tree))

    @property
    def columns(self) -> list[Column]:
        """The columns that it reads."""
        return [*self.arguments, *(column for clause in self.where for column in clause.columns)]

    @property
    def reads_row(self) -> bool:
        """Whether it depends on the row itself, and not only on those before it."""
        return self.scope == "siblings" or self.function == "repeats"

    def terms(self, values: Values, rows: int) -> np.ndarray:
        """What each row contributes, or NaN."""
        if not self.arguments:
            terms = np.ones(rows)
        elif isinstance(self.argument, Name) and self.function not in ("sum", "mean"):
            terms = values[self.argument.name]
        else:
            terms = Comparison(self.argument, "==", ZERO, self.arguments).left_side(values)
        return np.where(meets(self.where, values, rows), terms, np.nan) if self.where else terms

    def finished(self, counts: np.ndarray, totals: np.ndarray) -> np.ndarray:
        """Its value, from the number of terms and their sum, extreme or latest."""
        if self.function in ("sum", "mean"):
            sums = np.nan_to_num(totals)
            return np.round(sums / np.where(counts, counts, np.nan) if self.function == "mean" else sums, _DECIMALS)
        return counts if self.function in ("count", "repeats") else totals

    def evaluate(self, values: Values, families: np.ndarray) -> np.ndarray:
        """Its value in each row. `families` numbers each row's, and the rows of one are adjacent and in order."""
        terms = pd.Series(self.terms(values, len(families)))
        if self.function == "repeats":
            return (
                terms.groupby(row_hashes(np.column_stack([families, terms]))).cumcount().to_numpy() + 0 * terms.values
            )
        is_term, grouped = terms.notna().to_numpy(), terms.groupby(families)
        running = np.cumsum(is_term)
        first, after = (np.searchsorted(families, families, side) for side in ("left", "right"))
        before = running - is_term
        counts = {"earlier": before - before[first], "siblings": running[after - 1] - before[first]}
        counts["later"] = running[after - 1] - running
        if self.function == "count":
            return counts[self.scope].astype(float)
        name = "sum" if self.function == "mean" else self.function
        if self.scope == "siblings":
            totals = grouped.transform(name)
        else:
            totals = terms if name == "previous" else grouped.transform(f"cum{name}")
            totals = totals if name == "previous" and not self.where else totals.groupby(families).ffill()
            totals = totals.groupby(families).shift()
        return self.finished(counts[self.scope], totals.to_numpy(float))

    @property
    def _keeps_units(self) -> bool:
        return self.function in ("previous", "min", "max") and isinstance(self.argument, Name)


@dataclass(frozen=True)
class Denial:
    """A conditional rule, some of whose columns are the results of its `summaries`."""

    rule: Conditional
    summaries: list[Summary]
    declared: bool = False

    @property
    def tree(self) -> Condition:
        return self.rule.tree.replaced({Name(summary.result.name): summary.tree for summary in self.summaries})

    @cached_property
    def columns(self) -> list[Column]:
        """The columns that it reads, in the row or in its siblings."""
        return list({column.name: column for column in self._read(self.summaries)}.values())

    @cached_property
    def row_names(self) -> set[str]:
        """The columns that it reads in the row itself."""
        return {column.name for column in self._read([summary for summary in self.summaries if summary.reads_row])}

    @property
    def needs_order(self) -> bool:
        """Whether it could hold in one order of a family's rows and fail in another."""
        return any(summary.scope != "siblings" and summary.function != "repeats" for summary in self.summaries)

    def closing(self) -> "Denial | None":
        """What a constraint on a family's sum asks of its last row, in a form that can be solved for that row."""
        consequence, [summary, *others] = self.rule.consequence, self.summaries or [Summary.count("later")]
        is_sum = summary.function == "sum" and summary.reads_row and not (others or summary.where)
        if not (is_sum and isinstance(consequence, Comparison) and consequence.sign == "=="):
            return None
        earlier, later = replace(summary, scope="earlier"), Summary.count("later")
        tree = consequence.tree.replaced({Name(summary.result.name): Name(earlier.result.name) + summary.argument})
        columns = {column.name: column for column in (*consequence.columns, *summary.arguments, earlier.result)}
        is_last = Comparison(Name(later.result.name), "==", ZERO, [later.result])
        conditions = [test for test in self.rule.conditions if summary.result not in test.columns]
        if len(conditions) < len(self.rule.conditions):
            return None
        return Denial(
            Conditional([*conditions, is_last], Comparison.of(tree, columns)), [earlier, later], self.declared
        )

    def violated(self, values: Values, families: np.ndarray) -> np.ndarray:
        """Mask the rows that break it. `families` is as for `Summary.evaluate`."""
        results = {summary.result.name: summary.evaluate(values, families) for summary in self.summaries}
        return self.rule.violated({**values, **results})

    def _read(self, summaries: list[Summary]) -> list[Column]:
        results = {summary.result.name for summary in self.summaries}
        plain = (column for column in self.rule.columns if column.name not in results)
        return [*plain, *(column for summary in summaries for column in summary.columns)]


def compile_denials(rule: Condition, columns: Mapping[str, Column]) -> list[Denial]:
    """Bind a declared rule to the columns of a row and its context, with a constraint for each of its clauses."""
    summaries = {node: _summary(node, columns) for node in rule.find(Aggregation)}
    results = {summary.result.name: summary for summary in summaries.values()}
    plain = rule.replaced({node: Name(summary.result.name) for node, summary in summaries.items()})
    clauses = compile_rule(plain, {**columns, **{name: summary.result for name, summary in results.items()}})
    return [Denial(clause, [results[name] for name in clause.names if name in results], True) for clause in clauses]


def _summary(node: Aggregation, columns: Mapping[str, Column]) -> Summary:
    function, argument = cast(Function, node.function), node.argument
    named = [scope for scope in SCOPES for name in argument.names if f"{name}.".startswith(f"{scope}.")]
    scope: Scope = "earlier" if function in ("previous", "repeats") else next(iter(named), "siblings")
    argument = argument.replaced({Name(name): Name(name.removeprefix(f"{scope}.")) for name in argument.names})
    argument = ONE if function == "count" and argument == Name(scope) else argument
    require_columns(argument.names, columns, f"In `{node}`,")
    read = [columns[name] for name in dict.fromkeys(argument.names)]
    takes_any_kind = function in ("count", "previous", "repeats") and isinstance(argument, Name)
    for column in read:
        if not (isinstance(column, Measured) or takes_any_kind):
            raise TreeAssetsError(f"`{node}` needs numbers or dates, and {column.name!r} holds neither.")
        if isinstance(column, Invented) and function == "repeats":
            raise TreeAssetsError(f"The values of {column.name!r} are invented. Write `{node}` as a `unique` rule.")
    if any(argument.find(Aggregation)) or (scope == "later" and (read or node.where)):
        raise TreeAssetsError(f"Cannot keep a rule with `{node}`. Write it as an `assert`.")
    return Summary(function, scope, argument, read, compile_rule(node.where, columns) if node.where else [])


@cache
def _plain_number() -> Column:
    return fit_column("", pd.Series([0, 1]), ColumnOptions(kind="number"), None, is_target=False)
