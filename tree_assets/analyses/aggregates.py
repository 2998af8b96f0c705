"""Counts, sums and averages by group, each as the root of an estimating equation."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from tree_assets.analyses.formula import MAX_TERMS
from tree_assets.analyses.query import parse_query
from tree_assets.analyses.variables import Tables, as_numbers, clustered_variances, subjects_of, table_named
from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.records import Array
from tree_assets.frames.categorical import factorized
from tree_assets.schema.entities import count_entities

_CONSTANT = 1e-9  # a standard error, as a fraction of the aggregate, that can only be rounding


@dataclass(frozen=True)
class Aggregates:
    """Each term is one aggregate of a query in one group.

    All are ratios. An average is a sum over the count of its values, and a count or a sum is one over the table's rows.
    """

    kind: Literal["sql"]
    sql: str
    source: int  # the position in the query of the table whose rows are summed over
    rows: int  # of that real table
    terms: list[tuple[int, str]]  # the position of the aggregate in the query, and the group
    denominators: Array  # in the real rows
    columns: list[tuple[str, str]]

    def influence(self, tables: Tables, table: str, coefficients: np.ndarray) -> np.ndarray:
        """How much each row moves each aggregate, to first order."""
        numerators, denominators = self.ratios(tables, table)
        return (numerators - denominators * coefficients) / self.denominators

    def refit(self, tables: Tables, table: str) -> np.ndarray:
        """The aggregates of other rows, with counts and sums scaled to the real size. An average of nothing is NaN."""
        numerators, denominators = (part.sum(axis=0) for part in self.ratios(tables, table))
        return numerators / np.where(denominators > 0, denominators, np.nan)

    def contrasts(self, standard_errors: np.ndarray) -> np.ndarray:
        """The matrix that takes the aggregates to their effects. A row is NaN for one that has no other group.

        A group's effect is its distance from the others' mean, in which each counts by its precision.
        """
        aggregates, identity = np.array([aggregate for aggregate, _ in self.terms]), np.eye(len(self.terms))
        weights = ((aggregates[:, None] == aggregates) - identity) / standard_errors**2
        totals = weights.sum(axis=1, keepdims=True)
        return identity - weights / np.where(totals > 0, totals, np.nan)

    def reads(self, table: str) -> list[tuple[str, str]]:
        """The table and the name of each column whose values it needs."""
        return self.columns

    def joins_itself(self, tables: Tables, table: str) -> bool:
        """Whether the query names this table more than once."""
        return [table_named(source.name, tables) for source, _ in parse_query(self.sql).sources].count(table) > 1

    def ratios(self, tables: Tables, table: str) -> tuple[np.ndarray, np.ndarray]:
        """What each row adds to the numerator and the denominator of each term, both of shape (rows, terms)."""
        query, count = parse_query(self.sql), len(tables[table])
        positions, keys, arguments = query.joined_rows(tables)
        rows, (groups, labels) = positions.iloc[:, self.source].to_numpy(int), _groups(keys)
        numerators, denominators = np.zeros((2, count, len(self.terms)))
        for index, function in enumerate(query.functions):
            values = as_numbers(arguments.iloc[:, index], function)
            terms = {group: term for term, (aggregate, group) in enumerate(self.terms) if aggregate == index}
            columns = np.array([terms.get(label, -1) for label in labels], int)[groups]
            is_used = (columns >= 0) & np.isfinite(values)
            cells = rows[is_used], columns[is_used]
            np.add.at(numerators, cells, values[is_used])
            if function == "avg":
                np.add.at(denominators, cells, 1)
            else:
                denominators[:, list(terms.values())] = 1 / self.rows
        return numerators, denominators


def fit_aggregates(
    sql: str, tables: Tables, subjects: Mapping[str, np.ndarray] | None, min_count: int
) -> tuple[str, int, list[str], np.ndarray, np.ndarray, list[str], Aggregates]:
    """Run a query, and return the fields of its `Estimates`."""
    query = parse_query(sql)
    positions, keys, arguments = query.joined_rows(tables)
    if not len(positions):
        raise TreeAssetsError("No row meets its conditions. Text is compared exactly, letter case included.")
    names = [table_named(source.name, tables) for source, _ in query.sources]
    # The finest private table that every joined row has is the one whose subjects the aggregates rest on.
    ranks = [
        (is_inner, subjects is None or name in subjects, positions.iloc[:, index].nunique(), len(tables[name]))
        for index, (name, (_, is_inner)) in enumerate(zip(names, query.sources, strict=True))
    ]
    source = ranks.index(max(ranks))
    table, (groups, labels) = names[source], _groups(keys)
    codes, count = subjects_of(table, tables, subjects), len(tables[table])
    joined_subjects, supports = codes[positions.iloc[:, source].to_numpy(int)], dict[tuple[int, str], int]()
    is_shared = np.ones(len(labels), bool)  # A parent's label is that parent's, however many subjects refer to it.
    for position, name in query.grouping_sources(tables).items():
        if subjects is not None and name in subjects:
            rows = positions.iloc[:, position].to_numpy(int, na_value=-1)
            holders = np.where(rows < 0, joined_subjects, np.append(subjects[name], 0)[rows])
            is_shared &= count_entities(groups, holders) >= min_count
    for index, function in enumerate(query.functions):
        adds = (np.abs(as_numbers(arguments.iloc[:, index], function)) > 0) & is_shared[groups]
        sizes = count_entities(np.where(adds, groups, -1), joined_subjects)
        supports |= {(index, labels[group]): sizes[group] for group in np.flatnonzero(sizes >= min_count)}
    terms = sorted(sorted(supports, key=lambda term: -supports[term])[:MAX_TERMS])

    model = Aggregates("sql", sql, source, count, terms, np.ones(len(terms)), query.reported_columns(tables))
    numerators, denominators = model.ratios(tables, table)
    totals = denominators.sum(axis=0)
    values = numerators.sum(axis=0) / totals
    errors = np.sqrt(clustered_variances(numerators - denominators * values, codes)) / totals
    kept = np.flatnonzero(errors > _CONSTANT * np.abs(values))
    reason = f"that fewer than {min_count} subjects add to, that cannot vary, or beyond the largest {MAX_TERMS}"
    if not len(kept):
        raise TreeAssetsError(f"Nothing is left of it without the aggregates {reason}.")
    notes = [f"Aggregates {reason} are left out."] * (len(kept) < len(labels) * len(query.aggregates))
    model = replace(model, terms=[terms[term] for term in kept], denominators=totals[kept])
    titles = [aggregate.alias or aggregate.sql("duckdb", normalize_functions="lower") for aggregate in query.aggregates]
    named_terms = [f"{titles[index]}[{group}]" if query.keys else titles[index] for index, group in model.terms]
    return table, count, named_terms, values[kept], errors[kept], notes, model


def _groups(keys: pd.DataFrame) -> tuple[np.ndarray, list[str]]:
    """The group of each row, and each group's label, which does not depend on the keys' dtypes."""
    groups, labels = np.zeros(len(keys), int), [()]
    for _, column in keys.items():
        codes, texts = factorized(column)
        groups, pairs = pd.factorize(groups * (len(texts) + 1) + codes + 1)
        names = ["(empty)", *texts]
        labels = [(*labels[pair // len(names)], names[pair % len(names)]) for pair in pairs]
    return groups, [", ".join(label) for label in labels]
