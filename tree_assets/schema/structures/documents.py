"""A column of JSON, arrays or ranges, which is expanded into ordinary columns to be modelled, and assembled again."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from tree_assets.frames.categorical import factorized
from tree_assets.frames.dtypes import Dtype, is_text, taken, unboxed
from tree_assets.rules.tree import Name
from tree_assets.schema.kinds.avoidance import RealValues
from tree_assets.schema.kinds.inference import infer_kind
from tree_assets.schema.kinds.recognition import are_full_names
from tree_assets.schema.kinds.sensitive import locate_spans
from tree_assets.schema.options import ColumnOptions
from tree_assets.schema.structures.learning import Part, learn_shape
from tree_assets.schema.structures.notations import Notation, kind_of, read, write
from tree_assets.schema.structures.shapes import ABSENT, Drawn, Node, strings_in

_MAX_ROWS = 20_000  # that a shape is learned from
_KEY_OF_A_ROW = r"[0-9]+|\S*([0-9][A-Za-z-]+){3}[0-9]\S*"


@dataclass(frozen=True)
class Documents:
    """How one column's documents become the columns `parts`."""

    name: str
    notation: Notation
    dtype: Dtype
    root: Node
    parts: dict[str, Part]
    rules: list[str] = field(default_factory=list)  # among the parts

    @classmethod
    def fit(
        cls,
        cells: pd.Series,
        notation: Notation,
        subjects: np.ndarray,
        min_count: int,
        real: RealValues | None,
        taken_names: Collection[str],
        declared: Collection[str],
    ) -> Self:
        """Learn the shape. `real` has the personal values that it may not hold, and the rest is as in `learn_shape`."""
        name, dtype, step = str(cells.name), Dtype.of(cells), len(cells) // _MAX_ROWS + 1
        codes, values = _parsed(cells.iloc[::step], notation)
        found = [
            (values[code], subject) for code, subject in zip(codes.tolist(), subjects[::step].tolist(), strict=True)
        ]
        is_personal = _personal_texts([value for value, _ in found], min_count, real)
        fitted = cls(name, notation, dtype, *learn_shape(name, found, min_count, is_personal, taken_names, declared))
        return fitted._with_order(cells) if notation == "range" else fitted

    @property
    def treatment(self) -> str:
        noun = {"json": "JSON", "array": "arrays", "range": "ranges"}[kind_of(self.notation)]
        return f"{noun} of the same shape, " + ("modelled field by field" if self.parts else "with nothing that varies")

    def with_keys(self, names: Collection[str]) -> Self:
        """The documents, in which the parts of these names are keys."""
        keys = {
            name: replace(part, options=ColumnOptions(kind="id")) for name, part in self.parts.items() if name in names
        }
        return replace(self, parts=self.parts | keys)

    def expanded(self, cells: pd.Series) -> dict[str, pd.Series]:
        """The cells of each part."""
        codes, values = _parsed(cells, self.notation)
        rows: list[dict[str, Any]] = [{} for _ in values]
        for value, row in zip(values, rows, strict=True):
            self.root.split(value, row)
        return {
            name: taken(_as_series([row.get(name) for row in rows], part), codes % len(rows)).set_axis(cells.index)
            for name, part in self.parts.items()
        }

    def assembled(self, frame: pd.DataFrame, length: int | None = None) -> pd.Series:
        """The documents of drawn rows. One of over `length` characters gives way to the shortest, and is not cut."""
        parts = {name: unboxed(frame[name]) for name in self.parts if name in frame}
        columns = {name: cells.astype(object).where(cells.notna(), None).tolist() for name, cells in parts.items()}
        drawn = Drawn(dict.fromkeys(self.parts, [None] * len(frame)) | columns, len(frame))
        values = (self.root.build(drawn, row) for row in range(len(frame)))
        texts = pd.Series([None if v is ABSENT else write(v, self.notation) for v in values], frame.index, "str")
        if length and (is_long := texts.str.len() > length).any():
            texts[is_long] = min(texts[~is_long].dropna(), key=len, default=texts[is_long].iloc[0])
        return self.dtype.restore(texts)

    def strings(self, cells: pd.Series) -> pd.Series:
        """Each key and string inside these cells, once for each cell, under that cell's position."""
        codes, values = _parsed(cells, self.notation)
        inside = pd.Series([list(set(strings_in(value))) for value in values], dtype=object)
        return inside.iloc[codes].reset_index(drop=True).explode().dropna().astype("str")

    def _with_order(self, cells: pd.Series) -> Self:
        """Make the bounds of ranges numbers or times, of which the lower comes first."""
        parts, names = self.expanded(cells), [f"{self.name}.lower", f"{self.name}.upper"]
        if not set(names) <= set(parts):
            return self
        lower, upper = (parts[name] for name in names)
        kind = infer_kind("", pd.concat([lower, upper]).dropna()) if is_text(lower) else "number"
        if kind not in ("number", "date", "datetime"):
            return self
        bounds = {name: replace(self.parts[name], options=ColumnOptions(kind=kind)) for name in names}
        rule = (" <= " if (lower == upper).any() else " < ").join(str(Name(name)) for name in names)
        return replace(self, parts=self.parts | bounds, rules=[rule])


def _parsed(cells: pd.Series, notation: Notation) -> tuple[np.ndarray, list[Any]]:
    """The distinct values, and the position of each cell's among them. The last stands for an empty cell."""
    codes, texts = factorized(cells)
    return codes, [*(read(text, notation) for text in texts.tolist()), ABSENT]


def _as_series(cells: list[Any], part: Part) -> pd.Series:
    if part.dtype == "Int64":  # A row that the shape was not learned from may hold any number.
        cells = [None if cell is None or abs(cell) >= 2**63 else round(cell) for cell in cells]
    elif part.dtype == "float64":
        cells = [None if cell is None or abs(cell) > 1e308 else float(cell) for cell in cells]
    return pd.Series(cells, dtype=part.dtype)


def _personal_texts(values: list[Any], min_count: int, real: RealValues | None) -> Callable[[str], bool]:
    """Tell the common keys and strings that are personal, secret, or the key of some row."""
    counts = Counter(text for value in values for text in set(strings_in(value)))
    texts = pd.Series([text for text, count in counts.items() if count >= min_count], dtype="str")
    is_personal = texts.str.fullmatch(_KEY_OF_A_ROW) | are_full_names("", texts)
    is_personal.iloc[list(locate_spans(texts, real.mentions(texts) if real else None))] = True
    return set(texts[is_personal]).__contains__
