"""Rows as the trees read them: a byte for each cell, on a grid that depends on no real value."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tree_assets.core.records import Array
from tree_assets.diffusion.rows import Rows

MAX_LEVELS = 64  # of a category as an input; the rarest share the last
MIDDLE = 127  # the byte of a score of 0
MAX_READ = 48  # inputs that one model reads
_BLOCK = 16


@dataclass(frozen=True)
class Inputs:
    numbers: int
    levels: list[Array]  # for each category, the byte that each of its codes becomes

    @classmethod
    def of(cls, numbers: int, shares: list[np.ndarray]) -> "Inputs":
        places = (np.argsort(np.argsort(-own, kind="stable")) for own in shares)
        return cls(numbers, [np.minimum(place, MAX_LEVELS - 1).astype(np.uint8) for place in places])

    @cached_property
    def sizes(self) -> list[int]:
        """For each input, its count of levels, or 0 if its bytes are in order. Two levels are in order too."""
        return [0] * self.numbers + [min(len(own), MAX_LEVELS) if len(own) > 2 else 0 for own in self.levels]

    def bytes_of(self, rows: Rows) -> np.ndarray:
        """(inputs, rows)"""
        table = np.empty((len(self.sizes), len(rows)), np.uint8)
        # Close to a normal score's rank, at a tenth of the cost, and with more room in the tails.
        table[: self.numbers] = (127.5 + 127.4 * rows.numbers / np.sqrt(2 + rows.numbers**2)).T
        for j, own in enumerate(self.levels):
            table[self.numbers + j] = own[rows.codes[:, j]]
        return table


def related_inputs(table: np.ndarray, wanted: list[int]) -> Iterator[tuple[list[int], np.ndarray]]:
    """Blocks of the `wanted` inputs, each with the inputs that its models read.

    In a wide table those are only the most closely related, so that time grows with the columns, not their square.
    """
    if len(table) <= MAX_READ:
        yield from [(wanted, np.arange(len(table)))] if wanted else []
        return
    centred = table - table.mean(axis=1, keepdims=True)
    centred /= np.linalg.norm(centred, axis=1, keepdims=True) + 1e-9
    for start in range(0, len(wanted), _BLOCK):
        block = wanted[start : start + _BLOCK]
        closeness = np.abs(centred[block] @ centred.T).max(axis=0)
        closeness[block] = 2
        yield block, np.sort(np.argsort(-closeness, kind="stable")[:MAX_READ])
