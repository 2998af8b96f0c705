"""Random samples of a fixed size, so that a measure costs the same on a table of any length."""

import numpy as np
import pandas as pd


def some_rows(frame: pd.DataFrame, most: int, rng: np.random.Generator) -> pd.DataFrame:
    """In random order, so that the first few are a random sample too."""
    return frame.iloc[rng.choice(len(frame), min(len(frame), most), replace=False)]


class Reservoir:
    """The same for rows that arrive in batches. Each draws a ticket, and the lowest tickets stay."""

    def __init__(self, most: int, columns: int, rng: np.random.Generator) -> None:
        self.rows = np.empty((0, columns))
        self._tickets, self._most, self._rng = np.empty(0), most, rng

    def add(self, rows: np.ndarray) -> None:
        tickets = self._rng.random(len(rows))
        hopeful = tickets < (self._tickets[-1] if len(self._tickets) == self._most else 1)
        tickets = np.concatenate([self._tickets, tickets[hopeful]])
        kept = np.argsort(tickets, kind="stable")[: self._most]
        self.rows, self._tickets = np.vstack([self.rows, rows[hopeful]])[kept], tickets[kept]
