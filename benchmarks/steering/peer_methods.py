"""Peers that turn one table into another, each in its own environment.

python -m benchmarks.steering.peer_methods METHOD FOLDER

replaces FOLDER/rows.parquet, and writes the CPU seconds to FOLDER/seconds.
"""

import sys
import time
from pathlib import Path

import pandas as pd


def miceforest(holed: pd.DataFrame) -> pd.DataFrame:
    from miceforest import ImputationKernel

    # Without mean matching it gives its models' predictions, which are its best single guesses.
    rows = holed.apply(lambda column: column.cat.remove_unused_categories() if column.dtype == "category" else column)
    kernel = ImputationKernel(rows, mean_match_candidates=0, random_state=0)
    kernel.mice(3, num_threads=1)
    return kernel.complete_data()


def smote(train: pd.DataFrame) -> pd.DataFrame:
    """The class is in the last column. Numbers are standardized, so that no one of them decides who is a neighbour."""
    from imblearn.over_sampling import SMOTE, SMOTENC

    features, labels = train.iloc[:, :-1], train.iloc[:, -1]
    numbers = features.select_dtypes("number")
    sampler = SMOTE(random_state=0) if numbers.shape == features.shape else SMOTENC("auto", random_state=0)
    features, labels = sampler.fit_resample(features.assign(**(numbers / numbers.std())), labels)
    return features.assign(**(features[numbers.columns] * numbers.std())).join(labels)


if __name__ == "__main__":
    method, folder = {"miceforest": miceforest, "smote": smote}[sys.argv[1]], Path(sys.argv[2])
    start = time.process_time()
    method(pd.read_parquet(folder / "rows.parquet")).to_parquet(folder / "rows.parquet")
    (folder / "seconds").write_text(str(time.process_time() - start))
