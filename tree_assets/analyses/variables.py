"""The variables of a formula: the columns of a row and of its ancestors, and expressions over them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from tree_assets.analyses.formula import CATEGORICAL, Node, parse_variable
from tree_assets.core.errors import TreeAssetsError, did_you_mean
from tree_assets.frames.categorical import (
    NO_KEY,
    category_text,
    codes_among,
    factorized,
    key_hashes,
    match_category,
)
from tree_assets.frames.columns import with_text_labels
from tree_assets.frames.dtypes import is_text, taken, unboxed
from tree_assets.rules.functions import COMPARISONS, OPERATIONS
from tree_assets.schema.entities import count_entities
from tree_assets.schema.keys import Key

Tables = Mapping[str, pd.DataFrame]
Paths = Callable[[str], Mapping[str, Sequence[Any]]]  # Each foreign key has the attributes of a `Key`.

_SUBJECT = "(subject)"
_FUNCTIONS: dict[str, Callable[..., Any]] = {name: operation.apply for name, operation in OPERATIONS.items()}
_FUNCTIONS |= {"^": np.power, ":": np.multiply, "log1p": np.log1p, "sqrt": np.sqrt, "exp": np.exp, "abs": np.abs}


@dataclass(frozen=True)
class JoinedColumn:
    """A column of the analysed table, or of the ancestor that some `joins` lead to."""

    column: str
    joins: tuple[Key, ...] = ()

    @classmethod
    def find(cls, name: str, tables: Tables, table: str, paths: Paths | None) -> Self:
        """Resolve `column` or `parent.column`."""
        known: dict[str, Self] = {}
        for prefix, keys in {**(paths(table) if paths else {}), table: ()}.items():
            joins = tuple(map(Key.of, keys))
            columns = map(str, tables[joins[-1].parent if joins else table].columns)
            known |= {f"{prefix}.{column}": cls(column, joins) for column in columns}
        known |= {str(column): cls(str(column)) for column in tables[table].columns}
        if name not in known:
            inherited = [full for full in known if full.endswith(f".{name}")]
            hint = f" Did you mean {inherited[0]!r}?" if inherited else did_you_mean(name, known)
            raise TreeAssetsError(f"There is no column {name!r}.{hint}")
        return known[name]

    def read(self, tables: Tables, table: str) -> pd.Series:
        """The column's value for each row of `table`. It is empty for a row that lacks the ancestor."""
        frame = with_text_labels(tables[table])
        rows = np.arange(len(frame))
        for join in self.joins:
            parent = with_text_labels(tables[join.parent])
            known = pd.Series(key_hashes(parent, join.references)).drop_duplicates()
            known = known[known != NO_KEY]
            positions = np.append(known.index, -1)[pd.Index(known).get_indexer(key_hashes(frame, join.columns))]
            frame, rows = parent, np.append(positions, -1)[rows]
        return taken(frame[self.column], rows)

    def holders(self, tables: Tables, table: str, subjects: Mapping[str, np.ndarray] | None) -> np.ndarray | None:
        """For each row of `table`, the subject of the private ancestor that has the column, or -1 if it has none."""
        if not (self.joins and subjects and (ancestor := self.joins[-1].parent) in subjects):
            return None
        numbered = {**tables, ancestor: tables[ancestor].assign(**{_SUBJECT: subjects[ancestor]})}
        return replace(self, column=_SUBJECT).read(numbered, table).to_numpy(int, na_value=-1)


@dataclass(frozen=True)
class Variable:
    """A number, or a category with its `levels`, of which the first is the reference."""

    text: str
    levels: list[str] | None = None

    @classmethod
    def fit(cls, text: str, values: pd.Series, holders: Sequence[np.ndarray], min_count: int) -> Self:
        """Make a category of the values that enough of each sort of holder have, in their natural order."""
        codes, texts = factorized(values)
        common = set(texts[np.min([count_entities(codes, units) for units in holders], axis=0) >= min_count])
        ordered = factorized(values.drop_duplicates().sort_values())[1]
        return cls(text, [level for level in ordered if level in common])

    def encode(self, columns: Mapping[str, pd.Series]) -> np.ndarray:
        """The numbers, or the position of each cell among the levels. Any other cell is NaN."""
        values = evaluate(self.text, columns)
        if self.levels is None:
            return as_numbers(values, self.text)
        return np.where((codes := codes_among(values, self.levels)) < 0, np.nan, codes)


def table_named(name: str | None, tables: Tables) -> str:
    """The key of a table. A lone table answers to any name."""
    if len(tables) == 1:
        return next(iter(tables))
    for table in sorted(tables, key=lambda table: table != name):
        if name and table.casefold() == name.casefold():
            return table
    raise TreeAssetsError(f"There is no table {name!r}.{did_you_mean(name, tables)}")


def subjects_of(table: str, tables: Tables, subjects: Mapping[str, np.ndarray] | None) -> np.ndarray:
    """Number the subjects of a table's rows from 0."""
    if subjects is not None and table not in subjects:
        raise TreeAssetsError(f"It is about the rows of {table!r}, which is public. Start from a private table.")
    return np.arange(len(tables[table])) if subjects is None else pd.factorize(subjects[table])[0]


def evaluate(text: str, columns: Mapping[str, pd.Series]) -> pd.Series:
    """The value of a column or an expression in each row."""
    with np.errstate(all="ignore"):
        return pd.Series(_evaluated(parse_variable(text), columns))


def is_categorical(text: str, values: pd.Series) -> bool:
    """Whether a variable enters a regression as indicators."""
    is_declared = parse_variable(text).operator in CATEGORICAL or isinstance(values.dtype, pd.CategoricalDtype)
    return is_declared or is_text(unboxed(values))


def as_numbers(values: pd.Series, text: str) -> np.ndarray:
    """Floats, with NaN for what is missing or infinite. As in rules, dates and durations count in days."""
    values = unboxed(values)
    try:
        if values.dtype.kind == "M":
            values = pd.to_datetime(values, utc=True) - pd.Timestamp(0, tz="UTC")
        if values.dtype.kind == "m":
            values = values / pd.Timedelta(days=1)
        numbers = values.astype("Float64").to_numpy(float, na_value=np.nan)
    except (ValueError, TypeError, NotImplementedError):
        raise TreeAssetsError(f"{text!r} must hold numbers.") from None
    return np.where(np.isfinite(numbers), numbers, np.nan)


def _evaluated(node: Node, columns: Mapping[str, pd.Series]) -> Any:
    if node.operator == "number":
        return np.float64(node.text)
    if not node.operands:
        return columns[node.value]
    if node.operator in ("I", "offset", *CATEGORICAL):
        return _evaluated(node.operands[0], columns)
    if node.operator in COMPARISONS and node.operands[1].operator == "text":
        return _matches(pd.Series(_evaluated(node.operands[0], columns)), node.operator, node.operands[1].value)
    operands = [as_numbers(pd.Series(_evaluated(operand, columns)), operand.text) for operand in node.operands]
    if node.operator in COMPARISONS:
        return np.where(np.isnan(operands[0] + operands[1]), np.nan, COMPARISONS[node.operator](*operands))
    return _FUNCTIONS[node.operator](*operands)


def _matches(values: pd.Series, sign: str, category: str) -> np.ndarray:
    if sign not in ("==", "!="):
        raise TreeAssetsError(f"Compare a category such as {category!r} with == or !=.")
    found = match_category(category, unboxed(values).dropna().unique())
    is_equal = codes_among(values, [category_text(category if found is None else found)]) == 0
    return np.where(values.isna(), np.nan, is_equal == (sign == "=="))


def clustered_variances(influence: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """The sandwich variance of each estimate, from the (rows, estimates) `influence` and each row's cluster."""
    return (pd.DataFrame(influence).groupby(clusters).sum().to_numpy() ** 2).sum(axis=0)
