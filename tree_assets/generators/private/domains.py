"""Finding what is not declared of a column, with budget: its kind, its categories, its range and its bins."""

import math
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import pandas as pd

from tree_assets.core.errors import TreeAssetsError
from tree_assets.generators.private import bins, cells
from tree_assets.generators.private.curator import Curator
from tree_assets.generators.private.invention import invented_kind
from tree_assets.generators.private.measurements import Attribute
from tree_assets.generators.private.noise import noise_scale, threshold_at
from tree_assets.generators.private.questions import EMPTY, Axis, Reading, Variable
from tree_assets.schema.kinds.recognition import personal_kind
from tree_assets.schema.kinds.sensitive import holds_secrets, sensitive_spans
from tree_assets.schema.options import ColumnOptions, Kind

MEASURED = ("number", "decimal", "date", "datetime", "duration")
SURE = 4.0  # Noise alone reaches so many standard deviations in one of 30,000 counts.
_FEW_STEPS = 40  # A range of no more steps gets a bin for each.
_CROWDED = (0.8, 0.35, 0.35, 2)  # While a bin has this share of the rows, the range is measured again, in finer bins.
_ATOMS, _COARSE, _ZOOM = 0.3, 0.2, 0.1  # shares of a number's budget. Its last histogram gets the rest.
_MISSED = 0.1  # A range is not narrowed to one that clearly lacks this share of the rows.
_LEAST = 1.5  # the standard deviations that the count of a group must have


@dataclass(frozen=True)
class Survey:
    """Asks the curator about the columns of one table."""

    curator: Curator
    table: str
    bound: int
    total: float  # the weight of its rows
    delta: float  # for each threshold

    def forms(self, column: str, format: str | None, rho: float, name: str) -> dict[str, float]:
        """The forms that clearly occur among a column's cells, each with its count in standard deviations."""
        variable = Variable(Reading(self.table, "form", (column,), format=format), cells.FORMS)
        counts = self._histogram(variable, rho, f"the kind of {name}")[1:-1]
        found = dict(zip(cells.FORMS, counts / noise_scale(rho), strict=True))
        # Of numbers that are nearly all zero, the others' decimals are taken on less evidence.
        likeliest = max(map(str, cells.DECIMALS), key=found.__getitem__) if found["zero"] > SURE else None
        return {form: count for form, count in found.items() if count > (2.5 if form == likeliest else SURE)}

    def categories(self, name: str, reading: Reading, kind: Kind, declared: ColumnOptions, rho: float) -> Attribute:
        """The attribute of a column of categories, or of an invented one."""
        labels: list[str] = ["false", "true"] if kind == "boolean" else []
        is_open = kind in ("category", "label") and not declared.values
        if declared.values:
            labels = list(dict.fromkeys(filter(None, map(cells.text, declared.values))))
        elif is_open:
            labels = list(self.curator.common_values(reading, 0.6 * rho, self.delta, f"the categories of {name}"))
            rho *= 0.4
            if labels and (personal := _personal_kind(reading.columns[0], labels, declared)):
                kind, labels = personal, []
        return replace(self.listed(name, reading, kind, labels, declared, rho), is_open=is_open)

    def listed(
        self, name: str, reading: Reading, kind: Kind, labels: list[str], declared: ColumnOptions, rho: float
    ) -> Attribute:
        """The attribute of a text with these labels."""
        variable, scale = Variable(reading, labels), noise_scale(rho)
        counts = self._histogram(variable, rho, name)
        is_possible = np.ones(len(counts), bool)
        is_possible[-1] = not labels or counts[-1] > 2 * scale
        return self._attribute(name, kind, variable, counts, np.full(len(counts), scale**2), is_possible, declared)

    def numbers(self, name: str, reading: Reading, kind: Kind, declared: ColumnOptions, rho: float) -> Attribute:
        """The attribute of a number. Common values get a bin each, and the rest is cut finer where it is dense."""
        low, high = limits(reading, declared)
        if high - low < _FEW_STEPS:
            edges = np.arange(low, high + 2)
        else:
            edges, rho = self._edges(name, reading, low, high, rho)
        if not len(edges):  # The column is left empty or, where it must not be, gets one value.
            value = next((end for end in (low, high) if math.isfinite(end)), 0.0)
            shares = [0.0, 1.0] if declared.nullable is False else [1.0, 0.0]
            variable = Variable(reading, edges=[value, value + 1])
            return Attribute(name, kind, variable, [], [], shares, [[0, 0]] * len(bins.GROUP_LIMITS))
        counts, scale = self._histogram(Variable(reading, edges=edges.tolist()), rho, name), noise_scale(rho)
        starts = bins.merged(counts[1:], scale, (np.diff(edges) == 1) & (counts[1:] > scale))
        variances = scale**2 * np.r_[1, np.diff(np.r_[starts, len(counts) - 1])]
        counts, edges = np.r_[counts[EMPTY], np.add.reduceat(counts[1:], starts)], np.r_[edges[starts], edges[-1]]
        is_possible = np.ones(len(counts), bool)
        for end, limit in ((1, low), (-1, high)):  # Beyond a range that was found, a doubtful tail is left out.
            is_possible[end] = math.isfinite(limit) or counts[end] > 2 * variances[end] ** 0.5
        is_possible[1 + np.argmax(counts[1:])] = True
        variable = Variable(reading, edges=edges.tolist())
        return self._attribute(name, kind, variable, counts, variances, is_possible, declared)

    def _edges(self, name: str, reading: Reading, low: float, high: float, rho: float) -> tuple[np.ndarray, float]:
        """The edges for a number's last histogram, and the budget left for that. It has no edges if no range shows."""
        atoms, left, share = [], 1.0, _COARSE
        if reading.unit not in ("date", "datetime") or reading.what == "gap":
            if threshold_at(_ATOMS * rho, self.delta) < self.total / 8:
                common = self.curator.common_values(reading, _ATOMS * rho, self.delta, f"the common values of {name}")
                atoms, left = list(map(float, common)), left - _ATOMS
            else:  # So few subjects share no value that could be found, and need all the more to find the range.
                share += _ATOMS
        edges = bins.with_atoms(bins.doubling_edges(low, high, reading.decimals), atoms)
        for crowded in _CROWDED:
            counts = self._histogram(Variable(reading, edges=edges.tolist()), share * rho, f"the range of {name}")
            filled, counts = self.total - counts[EMPTY], counts[1:]
            scale, left, share = noise_scale(share * rho), left - share, _ZOOM
            if crowded == _CROWDED[0] and math.isinf(high - low) and counts.max() < (SURE - 0.5) * scale:
                return edges[:0], left * rho
            first, last = bins.occupied(counts / scale, SURE)
            first, last = bins.widened(counts / scale, first, last, (1 - _MISSED) * filled / scale)
            # An undeclared range keeps one more bin at each end, unless that would cross zero.
            first = 0 if math.isfinite(low) else first - (first > 0 and edges[first] not in (0, 1))
            last = len(counts) if math.isfinite(high) else min(last + 2, len(counts))
            # Bins that are too fine for the noise all look empty. Then the rows that they hide are missed in the total.
            missed = filled - counts[first:last].sum()
            if crowded == _CROWDED[0] or missed < max(_MISSED * filled, 2 * scale * (last - first + 1) ** 0.5):
                edges, counts = edges[first : last + 1], counts[first:last]
            starts = bins.merged(counts, scale, np.isin(edges[:-1], atoms))
            edges, counts = np.r_[edges[starts], edges[-1]], np.add.reduceat(counts, starts)
            fullest = np.where(np.diff(edges) > 1, counts, 0).max() / np.maximum(counts, 1e-9).sum()
            edges = bins.refined(edges, counts, 3 * noise_scale(left * rho))
            if fullest < crowded or left < 3.5 * _ZOOM or counts.max() < 2 * SURE * noise_scale(_ZOOM * rho):
                break
        return bins.with_atoms(edges, [0, low, high, *atoms]), left * rho

    def _attribute(
        self,
        name: str,
        kind: Kind,
        variable: Variable,
        counts: np.ndarray,
        variances: np.ndarray,
        is_possible: np.ndarray,
        declared: ColumnOptions,
    ) -> Attribute:
        scale = variances[EMPTY] ** 0.5
        is_possible[EMPTY] = counts[EMPTY] > {None: SURE, True: 1, False: math.inf}[declared.nullable] * scale
        shares = np.zeros(len(counts))
        shares[is_possible] = bins.on_simplex(counts[is_possible], self.total) + 0.02 * scale
        shares /= shares.sum()
        groupings = bins.groupings(shares, bool(variable.edges), _LEAST * scale / self.total)
        return Attribute(name, kind, variable, counts.tolist(), variances.tolist(), shares.tolist(), groupings)

    def _histogram(self, variable: Variable, rho: float, about: str) -> np.ndarray:
        return self.curator.histogram(self.table, [Axis.of(variable)], self.bound, rho, about)


def needs_forms(declared: ColumnOptions) -> bool:
    """Whether the forms of a column's cells can matter to the copy."""
    return not declared.values and declared.kind in (None, "id", "number", "decimal", "datetime")


def kind_of(column: str, declared: ColumnOptions, forms: dict[str, float], is_text: bool, is_plain: bool) -> Kind:
    """A column's kind. `is_text` if the schema says so, and `is_plain` if its name is not to make it a key."""
    if declared.values:
        return "category"
    if declared.kind:
        return declared.kind
    families: dict[Kind, float] = {"category": 4 * forms.get("text", 0) + 1e-9}  # A few stray words do not count.
    for form, count in forms.items():
        family = {"uuid": "id", "zoned": "datetime", "text": "category"}.get(form, form)
        family = "number" if form == "zero" or form[-1].isdigit() else family
        families[cast(Kind, family)] = families.get(cast(Kind, family), 0) + count
    kind = max(families, key=families.__getitem__)
    if kind == "date" and "datetime" in families:
        return "datetime"
    if (declared.min, declared.max) != (None, None) and kind not in MEASURED:
        return "date" if math.isnan(cells.number(str(declared.min or declared.max or 0), "number")) else "number"
    if kind in ("number", "category") and not is_plain and (declared.min, declared.max) == (None, None):
        named = invented_kind(column)
        if declared.unique:
            return "id" if named == "text" else named
        if named != "text":  # A column that is named for a key or a person keeps only its common values.
            return "label"
    return "category" if kind == "number" and is_text else kind


def number_reading(table: str, column: str, kind: Kind, declared: ColumnOptions, forms: dict[str, float]) -> Reading:
    """The reading of a number, date or duration, with as many decimals as its cells and its limits need."""
    reading = Reading(table, "number", (column,), format=declared.format)
    if kind not in ("number", "decimal"):
        return replace(reading, unit=cast(cells.Unit, kind))
    found = [int(form) for form in forms if form[-1].isdigit()] or [2]
    ends = [cells.decimals(end) for end in limits(replace(reading, decimals=9), declared) / 1e9 if math.isfinite(end)]
    return replace(reading, decimals=max(found + [end for end in ends if end > 0]))


def limits(reading: Reading, declared: ColumnOptions) -> np.ndarray:
    """The declared least and greatest values, in steps. They are infinite where none is declared."""
    ends = np.array([-np.inf, np.inf])
    for side, end in enumerate((declared.min, declared.max)):
        if end is not None:
            format = reading.format if reading.unit != "number" else None
            ends[side] = cells.number(cells.text(end) or "", reading.unit, format) * 10.0**reading.decimals
            if math.isnan(ends[side]):
                raise TreeAssetsError(
                    f"Column {reading.columns[0]!r} has the limit {end!r}, which is no {reading.unit}."
                )
    low = np.ceil(ends[0] - 1e-6)
    return np.array([low, max(np.floor(ends[1] + 1e-6), low)]) + 0.0


def _personal_kind(column: str, labels: list[str], declared: ColumnOptions) -> Kind | None:
    """The kind to invent in the place of common values that are secrets, or that name someone other than a subject."""
    texts = pd.Series(labels, dtype="str")
    if holds_secrets(column, texts):
        return "id"
    personal = None if declared.kind else personal_kind(column, texts)
    return personal or ("text" if len(sensitive_spans(texts)) else None)
