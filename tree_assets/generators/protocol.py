"""The protocol of a generator. It sees one table and its context as frames, and knows nothing of keys or joins."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Protocol, Self

import numpy as np
import pandas as pd

from tree_assets.core.workers import Workers
from tree_assets.generators.families import Families
from tree_assets.generators.options import Settings
from tree_assets.generators.steering import Balance, Given, Influence
from tree_assets.learning.codec import Codec
from tree_assets.schema.declared.denial import Denial
from tree_assets.schema.kinds.catalogue import Column
from tree_assets.schema.table import Schema


@dataclass(frozen=True)
class ContextColumn:
    """A column that is known before a row is drawn, such as one of its parent's."""

    column: Column
    has_rules: bool  # whether rules between it and the drawn columns are looked for
    varies: bool  # whether it can differ between siblings


@dataclass(frozen=True)
class TrainingRows:
    """The real rows that a generator learns from.

    Attributes
    ----------
    frame : DataFrame
        The columns to draw, those of the context, and those that identify each row's subject.
    schema : Schema
        The columns to draw and their rules, which may name the context. Its `entity` identifies the subjects.
    target : str, optional
        The column to model with the most care.
    families : Families, optional
        The rows of `frame` to learn from, grouped by parent. By default they are all rows, and have no siblings.
    context : list of ContextColumn
    last : list of str
        The columns that may depend on all others, such as a count of the row's children.
    unique_sets : list of tuple of str
        The sets of columns in which no two rows may agree. They may name columns of `Request.known`.
    fixed : list of str, optional
        If it is set, each family's first row is inherited from the context, and these columns never change after it.
    denials : list of Denial
        The declared rules that read a row's siblings.
    auxiliary : list of str
        The columns that only help to draw others, so that no rule is looked for in them.
    """

    frame: pd.DataFrame
    schema: Schema
    target: str | None = None
    families: Families | None = None
    context: list[ContextColumn] = field(default_factory=list)
    last: list[str] = field(default_factory=list)
    unique_sets: list[tuple[str, ...]] = field(default_factory=list)
    fixed: list[str] | None = None
    denials: list[Denial] = field(default_factory=list)
    auxiliary: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Request:
    """The rows of one batch that a generator is to fill in. They come family by family.

    Attributes
    ----------
    known, context : DataFrame
        The table's columns that are drawn already, and the columns of each row's context.
    families : Families
    first, total : int
        The position of the first row in the whole copy of the table, and about how many rows that copy has.
    seed : int
        The seed of the invented values, which is the same in all batches.
    rng : numpy.random.Generator
        The random numbers of this batch.
    workers : Workers
    used : mapping of tuple of str to set of int
        For each unique set, the hashes that rows have so far. The generator adds those of its rows.
    is_broken : callable
        Given a value of each drawn column for every row, it masks the rows that break a declared rule.
    is_steered : bool
        Whether the user steered the context, so that the rows are not meant to have the statistics of the real ones.
    influence : callable, optional
        Given candidates for the drawn columns, and the position of the row that each is for, it gives their estimating
        equations in the declared analyses.
    """

    known: pd.DataFrame
    context: pd.DataFrame
    families: Families
    first: int
    total: int
    seed: int
    rng: np.random.Generator
    workers: Workers
    used: Mapping[tuple[str, ...], set[int]]
    is_broken: Callable[[pd.DataFrame], np.ndarray]
    is_steered: bool = False
    influence: Callable[[pd.DataFrame, np.ndarray], np.ndarray] | None = None


class Generator(Protocol):
    """A fitted model of some columns of a table, given their context. It is a record, and holds no real row."""

    @classmethod
    def fit(cls, rows: TrainingRows, settings: Settings, seed: int, workers: Workers, threads: int = 1) -> Self:
        """Fit it. XGBoost gets `threads` threads within each worker."""

    @property
    def schema(self) -> Schema:
        """The columns that it draws."""

    @property
    def codec(self) -> Codec | None:
        """Its encoding of the columns, with the constraints that it found. None if it learns no constraints."""

    def with_schema(self, schema: Schema) -> Self:
        """The same generator with another `schema`, which may differ only in how values are invented."""

    def draw(self, request: Request) -> pd.DataFrame:
        """Draw the columns. The index holds positions in the request: a row may be left out, or moved in its family."""


class RootGenerator(Generator, Protocol):
    """A generator that needs no context, so that it can draw a whole table by itself and be steered."""

    def stream(
        self, rows: int, seed: int, workers: Workers, given: Given, balance: Balance, influence: Influence | None = None
    ) -> Iterator[pd.DataFrame]:
        """Yield so many rows in batches. Raise `TreeAssetsError` at once if they cannot be steered as asked."""

    def comparable_rows(self, frame: pd.DataFrame, given: Given, balance: Balance, seed: int) -> pd.DataFrame:
        """The largest subset of real rows in which the steered columns are distributed as in the copy."""

    def impute(self, frame: pd.DataFrame, seed: int, workers: Workers, point: bool = False) -> pd.DataFrame:
        """Fill the missing cells of real rows, with one draw each or with a `point` estimate."""

    def distorted_columns(self, frame: pd.DataFrame, seed: int) -> dict[str, float]:
        """The columns that it draws unlike those of the real rows, each with a distance from 0 to 1."""
