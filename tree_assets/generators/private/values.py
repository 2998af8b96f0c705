"""From a bin to a value, and from values to a column of the copy."""

from functools import cached_property

import numpy as np
import pandas as pd

from tree_assets.generators.private import cells
from tree_assets.generators.private.invention import Inventor, invented_kind
from tree_assets.generators.private.measurements import Attribute
from tree_assets.generators.private.model import PrivateModel
from tree_assets.generators.private.questions import EMPTY

UNKNOWN = cells.SEPARATOR  # stands for a text that is yet to be invented
_LONG_TAIL = 0.2  # If more of a category's rows have values that were not found, those are invented, and not left out.
_SPIKE = 0.2  # A value that so many rows have says nothing of the density around it.
_PER_DAY = {"datetime": cells.DAY, "duration": cells.DAY}
_FIRST_SECOND, _LAST_SECOND = -719_162 * cells.DAY, 2_932_896 * cells.DAY  # of the years 1 to 9999


class Decoder:
    """Gives the values of one attribute. Numbers are floats, and times count in days as in rules. The rest is text."""

    def __init__(self, attribute: Attribute, length: int | None = None) -> None:
        self.attribute, self.reading = attribute, attribute.variable.reading
        self._length = length  # It is None unless the schema says that the column is text.
        self._edges, self._labels = np.array(attribute.variable.edges or []), attribute.variable.labels or []
        self.is_column = self.reading.what in ("text", "number")  # or else it is derived, as a count of children is
        columns = cells.SEPARATOR.join(self.reading.columns)
        about = columns if self.reading.child is None else self.reading.child
        self.name = columns if self.is_column else f"{self.reading.what} of {about}"
        self.is_number = bool(attribute.variable.edges)
        self.steps = 10.0**self.reading.decimals * _PER_DAY.get(self.reading.unit, 1)  # in each unit of a value

    @cached_property
    def shares(self) -> np.ndarray:
        """The share of each bin among those that can be drawn."""
        shares, kind = np.array(self.attribute.shares), self.attribute.kind
        is_open = kind == "label" or (self.attribute.is_open and shares[-1] > _LONG_TAIL * (1 - shares[EMPTY]))
        if self._labels and not is_open:
            shares[-1] = 0
        return shares / shares.sum()

    @property
    def is_invented(self) -> bool:
        """Whether each of its values is invented."""
        return not (self.is_number or self._labels)

    def values(self, bins: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A value in each bin."""
        if not self.is_number:
            return np.array([None, *self._labels, UNKNOWN], object)[bins]
        slopes, uniform = self._slopes[bins - 1], rng.random(len(bins))
        within = np.log1p(uniform * np.expm1(-np.abs(slopes))) / -np.abs(slopes)
        widths = np.diff(self._edges)[bins - 1]
        offsets = np.minimum(np.floor(np.where(slopes < 0, within, 1 - within) * widths), widths - 1)
        return np.where(bins == EMPTY, np.nan, (self._edges[bins - 1] + offsets) / self.steps)

    def bins(self, values: np.ndarray) -> np.ndarray:
        """The bin of each number."""
        return self.attribute.variable.bins(np.round(values * self.steps))

    @property
    def largest(self) -> float:
        """The greatest number that it gives."""
        return (self._edges[max(np.flatnonzero(self.shares)[-1], 1)] - 1) / self.steps

    def column(self, values: np.ndarray, inventor: Inventor) -> pd.Series:
        """The values in the copy's dtype, which is the same in every batch."""
        is_nullable = self.shares[EMPTY] > 0 or pd.isna(values).any()
        if self.is_number:
            return self._numbers(np.round(values * self.steps), is_nullable)
        name, kind = self.name, self.attribute.kind
        if (is_unknown := values == UNKNOWN).any():
            kind = invented_kind(name) if kind in ("category", "label") else kind
            values = np.where(is_unknown, inventor.texts(name, kind, self.attribute.form, self._length), values)
        if self._length is not None:
            return pd.Series(values, dtype="str")
        forms = {cells.form(label) or "text" for label in self._labels}
        if self.shares[-1]:
            is_key = (invented_kind(name) if kind in ("category", "label") else kind) == "id"
            forms.add(self.attribute.form if is_key and self.attribute.form else "text")
        if forms == {"boolean"}:
            return pd.Series(
                np.where(pd.isna(values), None, values == "true"), dtype="boolean" if is_nullable else bool
            )
        if all(form == "zero" or form[-1].isdigit() for form in forms):
            numbers = pd.Series(values.astype(float))
            is_whole = all(form == "zero" or int(form) <= 0 for form in forms)
            return numbers.astype("Int64" if is_nullable else "int64") if is_whole else numbers
        return pd.Series(values, dtype="str")

    def _numbers(self, steps: np.ndarray, is_nullable: bool) -> pd.Series:
        unit, decimals = self.reading.unit, self.reading.decimals
        if unit == "number":
            numbers = pd.Series(steps / 10.0**decimals if decimals > 0 else steps * 10.0**-decimals)
            is_whole = decimals <= 0 and np.abs(self._edges).max() * 10.0**-decimals < 2**62
            return numbers.astype("Int64" if is_nullable else "int64") if is_whole else numbers
        seconds = np.clip(steps * (cells.DAY if unit == "date" else 1), _FIRST_SECOND, _LAST_SECOND)
        times = pd.Series(seconds.astype("m8[s]" if unit == "duration" else "M8[s]")).dt.as_unit("us")
        return times.dt.tz_localize("UTC") if self.attribute.form == "zoned" else times

    @cached_property
    def _slopes(self) -> np.ndarray:
        """How much the log of the density rises across each bin, as its neighbours suggest. A tail falls away."""
        widths, shares, slopes = np.diff(self._edges), self.shares[1:], np.zeros(len(self._edges) - 1)
        wide = np.flatnonzero((widths > 1) & (shares > 0))
        density, centres = shares[wide] / widths[wide], self._edges[wide] + widths[wide] / 2
        slopes[wide[1:-1]] = np.log(density[2:] / density[:-2]) / (centres[2:] - centres[:-2]) * widths[wide[1:-1]]
        for direction in (1, -1):
            inwards = np.flatnonzero(shares)[::direction]
            for tail in [j for j in inwards[:2] if widths[j] > 1][:1]:  # The outermost bin may be a limit by itself.
                inner = [j for j in inwards if (j - tail) * direction > 0 and (widths[j] > 1 or shares[j] < _SPIKE)]
                if near := inner[: np.searchsorted(np.cumsum(shares[inner]), shares[tail]) + 1]:
                    ratio = shares[near].sum() / widths[near].sum() * widths[tail] / shares[tail]
                    slopes[tail] += direction * max(ratio - 1, 0) / 2
        return np.where(np.abs(slopes) < 1e-6, 1e-6, slopes)


def decoders(model: PrivateModel, table: str) -> list[Decoder]:
    """A decoder for each attribute of a table."""
    texts, attributes = model.plan.tables[table].texts, model.measurements.tables[table].attributes
    return [Decoder(attribute, texts.get("".join(attribute.variable.reading.columns))) for attribute in attributes]
