"""Fitting a column: its kind, format and dtype, from its cells and its declared options."""

from dataclasses import replace

import numpy as np
import pandas as pd

from tree_assets.core.errors import TreeAssetsError
from tree_assets.fake.phrases import has_known_form
from tree_assets.frames.columns import sample_of
from tree_assets.frames.dtypes import Dtype, is_text, unboxed
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.kinds.catalogue import KINDS, Column
from tree_assets.schema.kinds.categories import Drop
from tree_assets.schema.kinds.inference import are_whole_numbers, infer_format, infer_kind
from tree_assets.schema.kinds.invented import Invented
from tree_assets.schema.kinds.numbers import Number
from tree_assets.schema.kinds.sensitive import holds_secrets
from tree_assets.schema.kinds.text import Label
from tree_assets.schema.kinds.times import Date, Datetime
from tree_assets.schema.options import STRUCTURED, ColumnOptions, Kind


def fit_column(name: str, series: pd.Series, declared: ColumnOptions, format: str | None, is_target: bool) -> Column:
    """Fit one column. `format` is the format in which a reader parsed it, if one did."""
    plain = unboxed(series)
    values = plain.dropna() if plain.hasnans else plain
    kind = declared.kind or _choose_kind(name, series, values, declared, is_target)
    if kind in STRUCTURED or (declared.is_told and not issubclass(KINDS[kind], Invented)):
        kind = "text"  # Nothing is learned of it as a whole.
    if kind not in ("id", "drop") and not (is_target or declared.values) and holds_secrets(name, values):
        kind = "id"  # However often a secret repeats, and whatever kind is declared, it is never modelled.
    _refuse_inapplicable_options(name, kind, declared, is_target)
    if kind == "boolean" and values.nunique() > 2:
        raise TreeAssetsError(f"Column {name!r} has {values.nunique():,} values, too many for a boolean. Use category.")
    if not (format and format.startswith(declared.format or "")):  # A reader may have added the century to it.
        format = declared.format
    column = KINDS[kind].fit(
        values,
        name=name,
        dtype=_output_dtype(series, values, kind),
        declared=declared,
        nullable=plain.hasnans or declared.is_told,
        format=format or infer_format(name, values, kind),
    )
    if not isinstance(column, Measured):
        return column
    if column.bounds[0] > column.bounds[1]:
        raise TreeAssetsError(f"Column {name!r} has a min of {declared.min}, above its max of {declared.max}.")
    if not column.within_limits(column.allowed).all():
        raise TreeAssetsError(f"Column {name!r} has `values` beyond its min or max. Change one or the other.")
    # Infinities and stray words count as empty.
    return replace(column, nullable=bool(np.isnan(column.to_numbers(plain)).any()))


def as_invented(column: Column, series: pd.Series) -> Column:
    """Refit a column so that none of its values is copied: as text if it holds words, and otherwise as keys."""
    plain = unboxed(series)
    sample = sample_of(plain.dropna())
    is_words = is_text(plain) and (sample.str.contains(r"\d").mean() < 0.5 or has_known_form(column.name, sample))
    return as_kind("text" if is_words else "id", column, series)


def as_kind(kind: Kind, column: Column, series: pd.Series) -> Column:
    """The column fitted again, as if it had been declared to be of this kind."""
    return fit_column(column.name, series, column.declared.model_copy(update={"kind": kind}), None, is_target=False)


def with_parsed_dtype(column: Column) -> Column:
    """Give a column a numeric or datetime dtype, if it was read as text only because of a stray word."""
    if isinstance(column, Number) and column.dtype.is_text and not column.censored:
        return replace(column, dtype=Dtype("Int64" if column.decimals == 0 else "float64"))
    if isinstance(column, Date | Datetime) and column.dtype.is_text:
        return replace(column, dtype=Dtype(f"datetime64[us, {column.zone}]" if column.zone else "datetime64[us]"))
    return column


def _choose_kind(name: str, series: pd.Series, values: pd.Series, declared: ColumnOptions, is_target: bool) -> Kind:
    if declared.format and values.dtype.kind not in "bmM":
        if "234" in declared.format:
            return "number"
        if any(code in declared.format for code in ("%Y", "%y")):
            return "datetime" if "%M" in declared.format else "date"
    kind = infer_kind(name, values, is_target)
    is_measured = issubclass(KINDS[kind], Measured)
    if isinstance(series.dtype, pd.CategoricalDtype) and is_measured:
        return "category"
    if declared.values and not is_measured and kind != "boolean":
        return "category"
    if (declared.min, declared.max) != (None, None) and not is_measured:
        return "number"
    return "id" if declared.unique and kind in ("category", "label", "postcode") else kind


def _output_dtype(series: pd.Series, values: pd.Series, kind: Kind) -> Dtype:
    dtype = Dtype.of(series)
    holds_keys = kind in ("id", "phone", "postcode") and dtype.plain.kind in "iuf"
    holds_keys = holds_keys and are_whole_numbers(values) and not (values >= 2.0**63).any()
    if issubclass(KINDS[kind], Invented | Label) and (dtype.is_nested or not (dtype.is_text or holds_keys)):
        return Dtype("str")
    return dtype


def _refuse_inapplicable_options(name: str, kind: Kind, declared: ColumnOptions, is_target: bool) -> None:
    is_measured, is_invented = issubclass(KINDS[kind], Measured), issubclass(KINDS[kind], Invented)
    if is_target and (is_invented or KINDS[kind] in (Drop, Label)):
        raise TreeAssetsError(f"The target {name!r} cannot be of kind {kind}. Make it a number or a category.")
    inapplicable = {
        "min": declared.min is not None and not is_measured,
        "max": declared.max is not None and not is_measured,
        "values": declared.values and (is_invented or kind == "label"),
        "unique": declared.unique and (kind in ("category", "label", "boolean", "postcode") or declared.values),
    }
    for option in (option for option, is_set in inapplicable.items() if is_set):
        raise TreeAssetsError(
            f"Column {name!r} is of kind {kind}, so `{option}` cannot hold. Remove it, or set `kind`."
        )
