"""Sequential CART synthesis in the manner of synthpop (Nowok, Raab and Dibben, 2016), with that package's defaults.

Each column in turn is drawn from the real values in the leaf that the row's earlier columns lead to. So every cell of
the copy is a real person's, which gives right answers cheaply and protects no one.
"""

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

MIN_LEAF_ROWS = 5


def cart_copy(rows: pd.DataFrame, seed: int) -> pd.DataFrame:
    """A copy of as many rows."""
    rng, rows = np.random.default_rng(seed), rows.reset_index(drop=True)
    real, synthetic, copy = np.zeros((len(rows), 1)), np.zeros((len(rows), 1)), {}
    for name, column in rows.items():
        is_number = column.dtype.kind in "if"
        if is_number:  # An empty cell counts as a number well below the others.
            outcome = column.fillna(column.min() - 3 * column.std()).to_numpy(float)
        else:
            outcome = pd.factorize(column, use_na_sentinel=False)[0]
        tree = (DecisionTreeRegressor if is_number else DecisionTreeClassifier)(
            min_samples_leaf=MIN_LEAF_ROWS, random_state=seed
        ).fit(real, outcome)
        leaves, wanted = tree.apply(real), tree.apply(synthetic)
        order = np.argsort(leaves)
        donors = order[rng.integers(*(np.searchsorted(leaves[order], wanted, side) for side in ("left", "right")))]
        features = outcome[:, None] if is_number else np.eye(outcome.max() + 1)[outcome]
        real, synthetic = np.hstack([real, features]), np.hstack([synthetic, features[donors]])
        copy[name] = column.iloc[donors].reset_index(drop=True)
    return pd.DataFrame(copy)
