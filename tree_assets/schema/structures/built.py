"""Columns whose values are written after their rows are drawn: a constant, one of Faker's, or a template's.

Such a column is fitted and drawn as an invented one, which tells where it is empty and where its values repeat.
"""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import count
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.seeds import stream
from tree_assets.fake.keys import KeyForm
from tree_assets.fake.providers import provided
from tree_assets.frames.categorical import category_text, factorized, text_hashes
from tree_assets.frames.columns import require_columns, sample_of
from tree_assets.frames.dtypes import Dtype, taken
from tree_assets.schema.kinds.avoidance import RealValues
from tree_assets.schema.kinds.catalogue import Column
from tree_assets.schema.kinds.invented import Id
from tree_assets.schema.kinds.sensitive import locate_spans
from tree_assets.schema.options import ColumnOptions
from tree_assets.schema.structures.templates import columns_in, find_template, literals_in, rendered, spellings

_TELLING = r"@|\pL +\pL|\d{5}|\d[.:]\d|\w{24}|(\d\pL+){2}\d"  # It may be an address, a name, a number or a token.
_COMPARED_ROWS = 200
_MAX_DRAWS = 30  # of a value from Faker that no row has yet


@dataclass(frozen=True)
class Built:
    """A column that holds what its `recipe` says."""

    name: str
    recipe: ColumnOptions  # It has a `value`, `faker` or `template`.
    dtype: Dtype
    is_unique: bool
    is_found: bool = False  # whether the template was found in the values, and not declared
    follows_source: bool = True  # whether it is empty, and repeats, where the drawn column does

    @property
    def inputs(self) -> list[str]:
        return columns_in(self.recipe.template or "")

    @property
    def literals(self) -> list[str]:
        return literals_in(self.recipe.template or "")

    @property
    def treatment(self) -> str:
        if self.recipe.template:
            return f"built from {', '.join(dict.fromkeys(self.inputs))}" if self.inputs else "set to the given value"
        return f"replaced by Faker's {self.recipe.faker}" if self.recipe.faker else "set to the given value"

    def cells(self, frame: pd.DataFrame, first_row: int, seed: int, used: set[str], length: int | None) -> pd.Series:
        """Its cells in these drawn rows. If it is unique, they are not in `used`, and are added to it."""
        drawn = frame[self.name]
        if self.recipe.template:
            texts = rendered(self.recipe.template, frame)
            if self.is_found:  # Where an input is empty, the source's rows told nothing.
                texts = texts.where(frame[self.inputs].notna().all(axis=1) & (texts != ""), drawn.astype("str"))
        elif self.recipe.faker:
            seeds = text_hashes(drawn) if self.follows_source else first_row + np.arange(len(frame))
            texts = self._faked(seeds, seed, used).set_axis(frame.index)
        else:
            value = self.recipe.value
            return self.typed(pd.Series(None if value is None else category_text(value), frame.index, "str"))
        texts = texts.mask(drawn.isna().to_numpy() & self.follows_source).str.slice(0, length)
        if self.is_unique and not (self.recipe.faker and not self.dtype.is_text):
            texts = pd.Series(list(_made_unique(texts, used, length)), frame.index, "str")
        return self.typed(texts)

    def may_be_copied(
        self, frame: pd.DataFrame, subjects: Callable[[], np.ndarray], min_count: int, real: RealValues
    ) -> bool:
        """Whether the text of a template that was found in these rows is common, and is nothing personal or secret."""
        literals = pd.Series([text for text in self.literals if re.search(r"\w", text)], dtype="str")
        if not len(literals):
            return True
        if literals.str.contains(_TELLING).any() or locate_spans(literals, real.mentions(literals)):
            return False
        texts = frame[self.name].astype("str")
        return all(len(pd.unique(subjects()[texts.str.contains(text, regex=False)])) >= min_count for text in literals)

    def typed(self, texts: pd.Series) -> pd.Series:
        """Convert texts to the column's dtype, and raise `TreeAssetsError` if one cannot be."""
        plain = self.dtype.plain
        try:
            if plain.kind == "M" and not isinstance(plain, pd.ArrowDtype):
                times = pd.to_datetime(texts, utc=True, format="ISO8601")
                return self.dtype.restore(times.dt.tz_convert(getattr(plain, "tz", None)))
            cells = pa.array(texts).cast(pa.array(pd.Series([], dtype=plain)).type)
            return self.dtype.restore(pd.Series(pd.arrays.ArrowExtensionArray(cells), texts.index))
        except (ValueError, TypeError, KeyError, AttributeError, pa.ArrowException):
            option = "template" if self.recipe.template else "faker" if self.recipe.faker else "value"
            raise TreeAssetsError(
                f"Column {self.name!r} is {self.dtype.name}, which cannot hold what its `{option}` gives."
            ) from None

    def _faked(self, seeds: np.ndarray, seed: int, used: set[str]) -> pd.Series:
        """One value for each distinct seed, whatever batch it is in."""
        codes, distinct = pd.factorize(seeds)
        salt, values, new = int(stream(seed, "faker", self.name).integers(1 << 62)), [], set[str]()
        for number in distinct.tolist():
            draws = (
                provided(self.recipe.faker or "", (number ^ salt) * _MAX_DRAWS + turn) for turn in range(_MAX_DRAWS)
            )
            value = first = next(draws)
            if self.is_unique and (value in used or value in new):
                value = next((other for other in draws if other not in used and other not in new), first)
                if value is first and not self.dtype.is_text:
                    raise TreeAssetsError(
                        f"Faker's {self.recipe.faker} has too few values for the unique {self.name!r}."
                    )
            values.append(value)
            new.add(value)
        used |= set() if self.dtype.is_text or not self.is_unique else new
        return taken(pd.Series(values, dtype="str"), codes)


def told_columns(frame: pd.DataFrame, options: Mapping[str, ColumnOptions], unique: Collection[str]) -> list[Built]:
    """The columns that the user tells what to hold. Each is tried on a few rows, so that a mistake shows early."""
    told = []
    for name, recipe in ((name, recipe) for name, recipe in options.items() if recipe.is_told):
        dtype = Dtype.of(frame[name]) if frame[name].notna().any() else Dtype("str")
        follows_source = len(factorized(frame[name])[1]) > 1
        built = Built(name, recipe, dtype, name in unique, follows_source=follows_source)
        kept = (column for column in frame if column not in options or options[column].kind != "drop")
        require_columns(built.inputs, kept, f"In the `template` of {name!r},")
        if recipe.template and not dtype.is_text:
            raise TreeAssetsError(f"Column {name!r} is {dtype.name}, and a `template` gives text. Remove it.")
        built.cells(frame.head(10), 0, 0, set(), None)
        told.append(built)
    return told


def found_columns(
    frame: pd.DataFrame,
    columns: list[Column],
    reserved: Collection[str],
    unique: Collection[str],
    told: list[Built],
) -> list[Built]:
    """The invented columns outside `reserved` that the source builds from others, as a slug is from a title."""
    targets = [column for column in columns if column.name not in reserved and _may_be_built(column)]
    if not targets:
        return []
    rows = sample_of(pd.Series(np.arange(len(frame)))).sample(frac=1, random_state=0).head(_COMPARED_ROWS).to_numpy()
    sources = [c.name for c in columns if c.kind == "id" or (c.dtype.is_text and c.kind not in ("drop", "boolean"))]
    fields, inputs, found = spellings(frame[sources].iloc[rows]), {b.name: b.inputs for b in told}, []
    for column in reversed(targets):  # Of two equal columns, the later is the copy.
        later = _dependents(column.name, inputs)
        others = {field: cells for field, cells in fields.items() if columns_in(field)[0] not in later}
        template = find_template(fields.get(f"{{{column.name}}}", []), others)
        if template and (column.kind != "email" or template in others):
            is_unique = column.name in unique or frame[column.name].dropna().is_unique
            is_unique &= column.name in unique or column.kind in ("id", "text")
            found.append(Built(column.name, ColumnOptions(template=template), column.dtype, is_unique, is_found=True))
            inputs[column.name] = found[-1].inputs
    return found


def in_order(built: list[Built]) -> list[Built]:
    """Sort the columns so that each comes after those that it is built from."""
    by_name = {column.name: column for column in built}
    try:
        names = list(TopologicalSorter({column.name: column.inputs for column in built}).static_order())
    except CycleError as error:
        raise TreeAssetsError(f"The `template` of {error.args[1][0]!r} leads back to that column.") from None
    return [by_name[name] for name in names if name in by_name]


def _may_be_built(column: Column) -> bool:
    """Whether a column is invented text, but of no form that a template could break or give away a part of."""
    if isinstance(column, Id):
        return column.dtype.is_text and isinstance(column.form, KeyForm) and not column.is_secret
    return column.dtype.is_text and column.kind in ("label", "text", "name", "username", "email", "address")


def _dependents(name: str, inputs: Mapping[str, list[str]]) -> set[str]:
    """A column, and all that are built from it."""
    found = [name]
    for known in found:
        found += [other for other, names in inputs.items() if known in names and other not in found]
    return set(found)


def _made_unique(texts: pd.Series, used: set[str], length: int | None) -> Iterator[Any]:
    """Number each text that is in `used` in any letter case, before the @ of an email address."""
    numbers: dict[str, Iterator[int]] = {}
    for text in texts.tolist():
        unique = text
        while isinstance(text, str) and unique.lower() in used:
            head, at, domain = text.partition("@")
            end = f"{'' if at else '-'}{next(numbers.setdefault(text, count(2)))}{at}{domain}"
            unique = head[: length and max(length - len(end), 0)] + end
        if isinstance(text, str):
            used.add(unique.lower())
        yield unique
