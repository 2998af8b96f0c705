"""Encoded rows as histories, which the measures of both fidelity and privacy read."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from tree_assets.quality.encoder import OrdinalEncoder
from tree_assets.schema.entities import history_order
from tree_assets.schema.table import Schema

MAX_ROWS = 200  # of one history, so that no entity outweighs the others


def has_histories(schema: Schema) -> bool:
    """Whether a copy has histories that can be told apart, which it has not if it leaves their key out."""
    return schema.has_histories and set(schema.entity) <= set(schema.names)


@dataclass(frozen=True)
class Histories:
    """The first rows of some histories, in order."""

    rows: np.ndarray  # (rows, columns)
    lengths: np.ndarray  # (histories,), whole

    @classmethod
    def of(
        cls, frame: pd.DataFrame, schema: Schema, encoder: OrdinalEncoder, rng: np.random.Generator, most: int | None
    ) -> Self:
        """A random sample of at `most` so many histories of a table or, with None, all in order of appearance."""
        order, lengths = history_order(frame, schema, rng)
        chosen = np.arange(len(lengths)) if most is None else rng.permutation(len(lengths))[:most]
        kept = np.minimum(lengths[chosen], MAX_ROWS)
        offsets = (np.cumsum(lengths) - lengths)[chosen] - (np.cumsum(kept) - kept)
        return cls(encoder.transform(frame.iloc[order[np.arange(kept.sum()) + offsets.repeat(kept)]]), lengths[chosen])

    def __len__(self) -> int:
        return len(self.lengths)

    def __add__(self, other: "Histories") -> "Histories":
        return Histories(np.vstack([self.rows, other.rows]), np.r_[self.lengths, other.lengths])

    @property
    def owners(self) -> np.ndarray:
        """The history of each row."""
        return np.arange(len(self)).repeat(np.minimum(self.lengths, MAX_ROWS))

    def steps(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row that has a next one, and that next row."""
        rows = np.flatnonzero(np.diff(self.owners) == 0)
        return self.rows[rows], self.rows[rows + 1]

    def summaries(self, categorical: list[bool]) -> tuple[np.ndarray, list[bool]]:
        """A row for each history, and which of its columns are categorical.

        It has the first value of a category and how many occur, the mean, spread and range of a number, and the length.
        """
        groups, is_categorical = pd.DataFrame(self.rows).groupby(self.owners), np.array(categorical)
        numbers, categories = (groups[np.flatnonzero(mask).tolist()] for mask in (~is_categorical, is_categorical))
        parts = [categories.first(), categories.nunique(), numbers.mean(), numbers.std(), numbers.min(), numbers.max()]
        table = np.column_stack([*parts, self.lengths]).astype(float)
        return table, [column < sum(categorical) for column in range(table.shape[1])]
