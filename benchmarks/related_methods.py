"""Fit one method on histories or a database, and sample from it. This runs in the method's own environment.

python -m benchmarks.related_methods METHOD FOLDER SEED

reads FOLDER/database.json and FOLDER/train/, and writes synthetic/ and cost.json beside them.
"""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import takewhile
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pandas as pd

from benchmarks.synthesis_methods import like

TRAINING_SECONDS = 90  # of a peer

Tables = dict[str, pd.DataFrame]
Spec = dict[str, Any]
Sample = Callable[[], Tables]  # Each method fits, and returns one of these.


def read_tables(folder: Path) -> Tables:
    return {path.stem: pd.read_parquet(path) for path in folder.glob("*.parquet")}


def write_tables(tables: Tables, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for name, rows in tables.items():
        rows.to_parquet(folder / f"{name}.parquet")


def ours(spec: Spec, train: Tables, folder: Path, seed: int) -> Sample:
    from tree_assets import DatabaseSynthesizer, Synthesizer

    if "subject" in spec:
        return DatabaseSynthesizer(**spec, random_state=seed, n_jobs=1).fit(train).sample
    [(name, table)] = spec["tables"].items()
    model = Synthesizer(**table, random_state=seed, n_jobs=1).fit(train[name])
    return lambda: {name: model.sample()}


def independent(spec: Spec, train: Tables, folder: Path, seed: int) -> Sample:
    """Each private table by itself, as independent rows: the cost to compare with."""
    from tree_assets import Synthesizer

    private = [name for name, table in spec["tables"].items() if not table.get("public")]
    models = {name: Synthesizer(random_state=seed, n_jobs=1).fit(train[name]) for name in private}
    return lambda: {name: model.sample() for name, model in models.items()}


def argn(spec: Spec, train: Tables, folder: Path, seed: int) -> Sample:
    from mostlyai.engine import TabularARGN
    from mostlyai.engine._tabular import training

    # Its cap reads the wall clock. Counting CPU time gives it the same training on a busy machine as on an idle one.
    training.time = SimpleNamespace(time=time.process_time)

    def fitted(name: str, rows: pd.DataFrame, **keys: Any) -> Callable[..., pd.DataFrame]:
        limits = {"max_training_time": TRAINING_SECONDS / 60, "random_state": seed}
        model = TabularARGN(workspace_dir=folder / "argn" / name, **limits, **keys)
        model.fit(rows)
        return partial(model.sample, rare_category_replacement_method="sample")

    *parent, (name, table) = spec["tables"].items()
    rows = train[name].sort_values(table["order_by"], kind="stable")
    if not parent:
        histories, entity = fitted(name, rows, tgt_context_key=table["entity"]), table["entity"]
        return lambda: {name: _like(rows, histories(rows[entity].nunique()), entity)}
    [(subject, above)] = parent  # A model takes one parent, so only a database of two tables is tried.
    key, real = above["primary_key"], train[subject]
    subjects = fitted(subject, real, tgt_primary_key=key)
    children = fitted(name, rows, tgt_context_key=key, ctx_data=real, ctx_primary_key=key)

    def sample() -> Tables:
        drawn = subjects(len(real))
        return {subject: _like(real, drawn, key), name: _like(rows, children(ctx_data=drawn), key)}

    return sample


def hma(spec: Spec, train: Tables) -> Sample:
    from sdv.metadata import Metadata
    from sdv.multi_table import HMASynthesizer

    metadata = Metadata.detect_from_dataframes(train, infer_keys=None)
    for name, table in spec["tables"].items():
        if key := table.get("primary_key"):
            metadata.update_column(key, table_name=name, sdtype="id")
            metadata.set_primary_key(key, name)
        for key in table.get("foreign_keys", []):
            metadata.update_column(key["columns"], table_name=name, sdtype="id")
            metadata.add_relationship(key["table"], name, spec["tables"][key["table"]]["primary_key"], key["columns"])
    model = HMASynthesizer(metadata)
    model.fit(train)
    return partial(model.sample, len(train[spec["subject"]]), spec["subject"])


def sdv(spec: Spec, train: Tables, folder: Path, seed: int) -> Sample:
    import torch
    from deepecho.models import par
    from sdv.metadata import Metadata
    from sdv.sequential import PARSynthesizer

    if "subject" in spec:
        return hma(spec, train)
    torch.manual_seed(seed)
    [(name, table)] = spec["tables"].items()
    rows, entity = train[name].sort_values(table["order_by"], kind="stable"), table["entity"]
    metadata = Metadata.detect_from_dataframes({name: rows}, infer_keys=None)
    metadata.update_column(entity, sdtype="id")
    metadata.set_sequence_key(entity)
    if isinstance(table["order_by"], str):
        metadata.set_sequence_index(table["order_by"])
    fixed = [column for column in rows if column != entity and rows.groupby(entity)[column].nunique(False).max() == 1]
    # It has no cap of its own, so the progress bar of its epochs ends when the time is up.
    deadline, bar = time.process_time() + TRAINING_SECONDS, par.tqdm
    par.tqdm = lambda epochs, **options: bar(takewhile(lambda _: time.process_time() < deadline, epochs), **options)
    model = PARSynthesizer(metadata, context_columns=fixed)
    model.fit({name: rows})
    return lambda: {name: _like(rows, model.sample_sequences(rows[entity].nunique())[name], entity)}


def _like(train: pd.DataFrame, copy: pd.DataFrame, key: str) -> pd.DataFrame:
    return like(train.drop(columns=key), copy).assign(**{key: copy[key].astype(str)})


OURS = {"default": ours, "independent": independent}
PEERS = {"argn": argn, "sdv": sdv}


def main(name: str, folder: Path, seed: int) -> None:
    spec, train = json.loads((folder / "database.json").read_text()), read_tables(folder / "train")
    start = time.process_time()
    sample = (OURS | PEERS)[name](spec, train, folder, seed)
    fitted = time.process_time()
    copy = sample()
    cost = {"fit_s": fitted - start, "sample_s": time.process_time() - fitted}
    write_tables(copy, folder / "synthetic")
    (folder / "cost.json").write_text(json.dumps(cost))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
