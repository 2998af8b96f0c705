"""Draw the README's picture: real rows above synthetic ones, for one pair of columns from each public table."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import tree_assets
from benchmarks import tables
from benchmarks.data import add_folders

PAIRS = {
    "adult": ("age", "hours_per_week"),
    "default": ("BILL_AMT1", "PAY_AMT1"),
    "magic": ("length", "m3_trans"),
    "shoppers": ("ExitRates", "BounceRates"),
}
SIDES = {"Real": "#3b6ba5", "Synthetic": "#d9601a"}
POINTS = 6_000


def draw(column: list[Axes], name: str, real: pd.DataFrame, copy: pd.DataFrame) -> None:
    x, y = PAIRS[name]
    for axes, rows, colour in zip(column, (real, copy), SIDES.values(), strict=True):
        axes.scatter(rows[x], rows[y], s=3, color=colour, alpha=0.3, linewidths=0)
        axes.set(xlim=_span(real[x]), ylim=_span(real[y]), ylabel=y)
        axes.spines[["top", "right"]].set_visible(False)
        axes.locator_params(nbins=4)
    column[0].set_title(name, fontweight="bold")
    column[1].set_xlabel(x)


def _span(values: pd.Series) -> np.ndarray:
    ends = values.quantile([0.005, 0.99]).to_numpy()
    return ends + np.ptp(ends) * np.array([-0.04, 0.04])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_folders(parser, "data")
    parser.add_argument("--output", type=Path, default=Path("docs/images/real-vs-synthetic.png"))
    parser.add_argument("--rows", type=int, help="fit on so many rows of each table, not on all")
    args = parser.parse_args()
    figure = Figure(figsize=(13, 5.6), layout="constrained")
    grid = figure.subplots(2, len(PAIRS))
    for name, column in zip(PAIRS, grid.T, strict=True):
        table = tables.load(name, args.data)
        train = table.train.sample(frac=1, random_state=0)[: args.rows]
        copy = tree_assets.Synthesizer(target=table.target).fit(train).sample(min(POINTS, len(train)))
        draw(column, name, train[:POINTS], copy)
    for axes, (side, colour) in zip(grid[:, -1], SIDES.items(), strict=True):
        axes.text(
            1.04, 0.5, side, transform=axes.transAxes, color=colour, size=14, weight="bold", rotation=-90, va="center"
        )
    figure.savefig(args.output, dpi=120)


if __name__ == "__main__":
    main()
