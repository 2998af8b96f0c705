"""Whether the ensemble beats one plain LightGBM model, with reweighting and feature selection each on and off.

A seed draws the split of a public table, the noise, and the ensemble's own choices. A noisy table has 50 more columns
of noise, and a fifth of its training and validation labels replaced; its test labels are true. Results are appended
to --results, and those already there are not run again.
"""

import argparse
import itertools
import sys
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import ensemble_panel, tables
from benchmarks.measure import markdown
from benchmarks.results import Result, read_results, run_once
from tree_assets.ensemble import steps
from tree_assets.ensemble.options import PredictorOptions
from tree_assets.ensemble.split import TEST
from tree_assets.quality.scores import score_predictions
from tree_assets.tables.schema import infer_schema

NOISE_COLUMNS, NOISY_LABELS = 50, 0.2
VARIANTS = {"both": (True, True), "reweighting": (True, False), "selection": (False, True), "neither": (False, False)}
PANELS = {
    "panel": ensemble_panel.SPLIT,
    "panel-qlib": ensemble_panel.SPLIT | ensemble_panel.ENSEMBLE | {"lightgbm_params": ensemble_panel.LIGHTGBM},
}


def load(name: str, args: argparse.Namespace) -> tuple[pd.DataFrame, str]:
    if name in PANELS:
        panel = ensemble_panel.load_panel(args)
        kept = np.sort(panel["ticker"].unique())[:: args.ticker_step]
        return panel[panel["ticker"].isin(kept)].reset_index(drop=True), ensemble_panel.TARGET
    table = tables.load(name, args.data)
    rows = pd.concat([table.train, table.holdout]).sample(frac=1, random_state=0)
    return rows[: args.max_rows].reset_index(drop=True), table.target


def with_noise(frame: pd.DataFrame, target: str, may_change: np.ndarray, seed: int) -> pd.DataFrame:
    """A class becomes the other one, and a number that of a random row."""
    rng, y = np.random.default_rng(seed), frame[target]
    noise = pd.DataFrame(rng.standard_normal((len(frame), NOISE_COLUMNS), np.float32)).add_prefix("noise_")
    labels = list(y.unique())
    wrong = y.map(dict(zip(labels, labels[::-1], strict=True))) if len(labels) == 2 else rng.permutation(y)
    changed = may_change & (rng.random(len(frame)) < NOISY_LABELS)
    return frame.assign(**{target: y.mask(changed, wrong)}).join(noise)


def run(name: str, noisy: bool, seed: int, args: argparse.Namespace) -> Result:
    """The variants share the binning and the first sub-model, which is the baseline."""
    print(f"{name}, noisy: {noisy}, seed {seed}", file=sys.stderr)
    (frame, target), given = load(name, args), PANELS.get(name, {}) | {"random_state": seed, "n_jobs": 1}
    options, schema = PredictorOptions.parse(given), infer_schema(frame, target=target)
    splits = steps.split_rows(frame, schema, target, options.splitting)
    if noisy:
        frame = with_noise(frame, target, splits.parts != TEST, seed)
        schema = infer_schema(frame, target=target)
    binned = steps.bin_table(frame, schema, target, splits, options.binning, 1)
    first = steps.fit_sub_model(1, binned, None, None, options.boosting, 1)

    def metrics(enable_sr: bool, enable_fs: bool) -> list[Result]:
        options, sub_models = PredictorOptions.parse(given | {"enable_sr": enable_sr, "enable_fs": enable_fs}), [first]
        # With both off, and nothing drawn at random by LightGBM, every sub-model would be the first again.
        repeats = not (enable_sr or enable_fs or options.lightgbm_params)
        for k in range(2, options.num_models + 1):
            weights = steps.reweight(binned, sub_models, options.reweighting, 1)
            selection = steps.select_features(binned, sub_models, options.selection, 1)
            sub_models.append(
                first if repeats else steps.fit_sub_model(k, binned, weights, selection, options.boosting, 1)
            )
        predictor = steps.assemble(binned, sub_models, options.hyperparameters)
        test_rows = steps.evaluate(frame, schema, target, splits, predictor, options.splitting, 1).test_rows
        scores = score_predictions(**test_rows, horizon=options.horizon, seed=seed)
        return [asdict(metric) | {"sign": 1 if metric.higher_is_better else -1} for metric in scores.metrics]

    return {variant: metrics(*switches) for variant, switches in VARIANTS.items()}


def summary(results: list[Result], metric_names: list[str]) -> Iterator[dict[str, Any]]:
    rows = pd.DataFrame(
        {"table": result["table"], "noisy": result["noisy"], "variant": variant, **metric}
        for result, variant in itertools.product(results, VARIANTS)
        for metric in result[variant]
        if metric["name"] in metric_names
    )
    for (table, noisy, name), runs in rows.groupby(["table", "noisy", "name"], sort=False):
        row = {"table": table, "rows": "noisy" if noisy else "clean", "metric": name}
        row |= {
            "plain": f"{runs['baseline'].mean():.4f}",
            "interval": f"±{(runs['high'] - runs['low'])[runs['variant'] == 'both'].mean() / 2:.4f}",
        }
        yield row | {variant: _cell(seeds) for variant, seeds in runs.groupby("variant", sort=False)}


def _cell(seeds: pd.DataFrame) -> str:
    ends = seeds[["low", "high"]].mul(seeds["sign"], axis=0)
    better, worse = (ends.min(axis=1) > 1e-9).sum(), (ends.max(axis=1) < -1e-9).sum()
    return f"{round(seeds['difference'].mean(), 4) + 0:+.4f} ({better}/{worse})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    ensemble_panel.add_arguments(parser)
    names = [*tables.PUBLIC, *PANELS]
    parser.add_argument("--results", type=Path, default=Path("ensemble.jsonl"))
    parser.add_argument("--tables", nargs="*", choices=names, default=names, help="none: only print")
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    parser.add_argument("--metrics", nargs="+", default=["auc", "log_loss", "rmse", "ic"], help="those to print")
    parser.add_argument("--max-rows", type=int, help="of a public table")
    parser.add_argument("--ticker-step", type=int, default=1, help="keep one ticker of the panel in this many")
    args = parser.parse_args()

    for name, noisy, seed in itertools.product(args.tables, (False, True), args.seeds):
        run_once(args.results, {"table": name, "noisy": noisy, "seed": seed}, partial(run, name, noisy, seed, args))
    print(markdown(summary(read_results(args.results), args.metrics)))
    print(
        "\nA variant's cell is the ensemble's figure minus the plain model's, as a mean over the seeds, and in how "
        "many seeds its 95% interval was wholly better/worse. `interval` is that of `both`, the default."
    )


if __name__ == "__main__":
    main()
