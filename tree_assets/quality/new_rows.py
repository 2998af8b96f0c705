"""Checking rows that are to be scored against the schema, and against the rows that the predictor learnt from."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from tree_assets.constraints.violations import find_violations, valid_rows
from tree_assets.core.errors import counted, listed
from tree_assets.core.seeds import stream
from tree_assets.frames.categorical import UNSEEN, category_counts, codes_among, factorized
from tree_assets.frames.columns import case_matches, with_text_labels
from tree_assets.quality.checks.decide import check_distances
from tree_assets.quality.checks.thresholds import Thresholds
from tree_assets.quality.checks.verdict import Verdict, at_most, inapplicable
from tree_assets.quality.drift import distances, profile
from tree_assets.quality.estimates import rate_limit
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.kinds.catalogue import Column
from tree_assets.schema.table import Schema

NAMES = ("scored_rules", "scored_range", "unseen_categories", "scored_drift")
_SHOWN = 3


def check_new_rows(
    rows: pd.DataFrame, training: pd.DataFrame, schema: Schema, target: str, features: list[str], thresholds: Thresholds
) -> list[Verdict]:
    """The verdicts on `rows`, which have at least the columns `features`. Later dates are no drift."""
    if not len(rows):
        return [inapplicable(name, "there is no row to score") for name in NAMES]
    rows = with_text_labels(rows)
    rows = rows.rename(columns=case_matches(rows.columns, schema.names)).reset_index(drop=True)
    columns: list[Column] = [
        column for column in map(schema.column, features) if column.kind not in ("date", "datetime")
    ]
    compared = replace(schema, columns=columns)
    drift = distances(profile(rows, compared), profile(training, compared))
    return [
        _rules(rows, schema, target),
        _range(rows, training, [column for column in columns if isinstance(column, Measured)], thresholds),
        _unseen(rows, training, [column for column in columns if not isinstance(column, Measured)], thresholds),
        check_distances("scored_drift", drift, thresholds),
    ]


def _rules(rows: pd.DataFrame, schema: Schema, target: str) -> Verdict:
    """Each column's kind counts as declared, since a cell that cannot be read would be scored as empty."""
    present = (set(rows.columns) & set(schema.names)) - {target}
    columns = [
        replace(column, declared=column.declared.model_copy(update={"kind": column.kind}))
        for column in schema.columns
        if column.name in present
    ]
    rules: dict[str, Any] = {
        kind: [rule for rule in getattr(schema, kind) if present.issuperset(rule.names)]
        for kind in ("comparisons", "conditionals", "unique_sets")
    }
    violations = find_violations(rows, replace(schema, columns=columns, **rules))
    summary = " ".join(f"{violation.describe(rows)}." for violation in violations[:_SHOWN])
    return at_most("scored_rules", np.mean(~valid_rows(violations, len(rows))), 0, summary or "No row breaks them.")


def _range(rows: pd.DataFrame, training: pd.DataFrame, columns: list[Measured], thresholds: Thresholds) -> Verdict:
    """A number is far out if it is below 0 where none was, or beyond the training rows' range by the range's width."""
    if not columns:
        return inapplicable("scored_range", "the model reads no number from the file itself")
    far, found = np.zeros(len(rows), bool), []
    for column in columns:
        known, new = pd.Series(column.to_numbers(training[column.name])), column.to_numbers(rows[column.name])
        low, high = known.min(), known.max()
        is_outside = (new > 2 * high - low) | (new < 2 * low - high) | ((new < 0) & (low >= 0))
        if is_outside.any():
            far, first = far | is_outside, int(is_outside.argmax())
            found.append(
                f"{column.name!r} in {counted(int(is_outside.sum()), 'row')}, such as {rows[column.name][first]} "
                f"in row {first + 1}"
            )
    summary = f"Far outside the training rows' range: {'; '.join(found[:_SHOWN])}." if found else "No number is."
    chosen = thresholds.max_scored_range
    return at_most("scored_range", far.mean(), chosen or 0, summary, chosen is not None)


def _unseen(rows: pd.DataFrame, training: pd.DataFrame, columns: list[Column], thresholds: Thresholds) -> Verdict:
    """By Good and Turing's estimate, new categories are as likely as the training rows' categories of one row."""
    verdicts, chosen = [], thresholds.max_unseen_categories
    for column in columns:
        counts = category_counts(training[column.name])
        unseen = rows[column.name][codes_among(rows[column.name], list(counts.index)) == UNSEEN]
        singles = int((counts == 1).sum())
        by_chance = rate_limit(singles, len(training), len(rows), stream(0, "unseen")) if singles else 0
        names = listed([text[:40] for text in factorized(unseen)[1]])
        summary = f"{column.name!r} has new categories in {counted(len(unseen), 'row')}: {names}."
        summary = summary if len(unseen) else "The training rows have every category."
        limit = by_chance if chosen is None else chosen
        verdicts.append(at_most("unseen_categories", len(unseen) / len(rows), limit, summary, chosen is not None))
    nothing = inapplicable("unseen_categories", "the model reads no category from the file itself")
    return max(verdicts, key=lambda verdict: (verdict.status == "failed", verdict.figure), default=nothing)
