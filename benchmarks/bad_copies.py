"""Copies that the checks must catch. The tests use them too."""

import numpy as np
import pandas as pd

NOISE = 0.01  # standard deviations


def verbatim(train: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    return train.sample(frac=1, random_state=rng)


def noisy(train: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    numbers = train.select_dtypes("number")
    return train.assign(**(numbers + NOISE * numbers.std().to_numpy() * rng.normal(size=numbers.shape)))


def shuffled(train: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Each column by itself, so that its shape stays and every tie between columns is lost."""
    return train.apply(lambda column: column.sample(frac=1, random_state=rng, ignore_index=True))
