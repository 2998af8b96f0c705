"""Pictures, as data URLs. The user's text stays out of them: the page sets it, in whatever script it is written."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from io import BytesIO
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import CircleCollection
from matplotlib.colors import LinearSegmentedColormap, to_hex, to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import StepPatch
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import IdentityTransform

from tree_assets.quality.measures import Answer, Histogram

REAL, SYNTHETIC, INK, RULE = "#a9bdd6", "#d9601a", "#56616f", "#dde2e8"
_ASSOCIATIONS = colormaps["BrBG"]
_DPI = 200  # twice the size at which they are shown, for sharp screens
_IN_LEGEND = 8
_LOW_TO_HIGH = LinearSegmentedColormap.from_list("low to high", ["#24589c", "#9a6fb0", SYNTHETIC])

SubModels = Sequence[Mapping[str, Any]]


def histogram(bins: Histogram) -> str:
    """The real and synthetic histograms of a column."""
    # Drawn straight on the figure: axes would take ten times as long, and a table may have hundreds of columns.
    figure = Figure(figsize=(3.4, 1.15))
    edges, top = np.linspace(0.003, 0.997, len(bins.real) + 1), 1.05 * max(*bins.real, *bins.synthetic)
    figure.add_artist(StepPatch(np.divide(bins.real, top), edges, color=REAL, linewidth=0))
    figure.add_artist(StepPatch(np.divide(bins.synthetic, top), edges, fill=False, ec=SYNTHETIC, lw=1.2))
    return _data_url(figure)


def sparkline(values: np.ndarray) -> str:
    """A number over the rows of one history. An empty cell leaves a gap."""
    figure, low, high = Figure(figsize=(1.2, 0.26)), np.nanmin(values), np.nanmax(values)
    heights = 0.15 + 0.7 * (values - low) / (high - low or 1)
    figure.add_artist(Line2D(np.linspace(0.03, 0.97, len(values)), heights, color=SYNTHETIC, lw=1, marker=".", ms=3))
    return _data_url(figure)


def intervals(answer: Answer) -> str:
    """One row of a forest plot: the real 95% interval over the copy's, about a line for no effect if there is one."""
    figure, centre = Figure(figsize=(3.6, 0.28)), answer.real if np.isnan(answer.null) else answer.null
    estimates, errors = [[answer.real], [answer.synthetic]], [[answer.real_error], [answer.synthetic_error]]
    ends = np.subtract(estimates, centre) + np.multiply(errors, [-1.96, 0, 1.96])
    real, synthetic = 0.5 + 0.48 * ends / np.nanmax(np.abs(ends))
    figure.add_artist(Line2D(real, [0.68] * 3, color=REAL, lw=5, solid_capstyle="butt"))
    figure.add_artist(Line2D(real[1:2], [0.68], color=INK, marker="|", ms=5))
    figure.add_artist(Line2D(synthetic, [0.28] * 3, color=SYNTHETIC, lw=1.5, marker="o", ms=3.5, markevery=[1]))
    if not np.isnan(answer.null):
        figure.add_artist(Line2D([0.5, 0.5], [0, 1], color=INK, linewidth=0.5))
    return _data_url(figure)


def loss_curves(sub_models: SubModels, part: str) -> str:
    """Each sub-model's "train_loss" or "valid_loss" after each boosting round. Both have the same scale."""
    figure = Figure(figsize=(3.4, 2.6), layout="constrained")
    axes = figure.subplots()
    for number, (model, colour) in enumerate(zip(sub_models, _colours(sub_models), strict=True), 1):
        label = f"Sub-model {number}" if number < _IN_LEGEND or number == len(sub_models) else None
        marker = "o" if len(model[part]) == 1 else None
        axes.plot(np.arange(len(model[part])) + 1, model[part], color=colour, lw=1.4, marker=marker, label=label)
        axes.update_datalim([(1, loss) for loss in (*model["train_loss"], *model["valid_loss"])])
    axes.set_title("Training rows" if part == "train_loss" else "Held-out rows", color=INK, fontsize=9)
    _plain(axes, "Boosting round")
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    if part == "train_loss":
        axes.legend(frameon=False, fontsize=8, labelcolor=INK, loc="upper right")
    return _data_url(figure)


def row_weights(sub_models: SubModels) -> str:
    """The weights that each sub-model gave its rows."""
    figure = Figure(figsize=(4, 2.9))
    axes = figure.add_axes((0.13, 0.16, 0.83, 0.78))
    for number, (model, colour) in enumerate(zip(sub_models, _colours(sub_models), strict=True), 1):
        weights, rows = np.array(model["row_weights"]), np.array(model["row_weight_counts"])
        relative = weights / np.average(weights, weights=rows)
        axes.scatter(relative, np.full(len(rows), number), 8 + 400 * rows / rows.sum(), color=colour, alpha=0.65, lw=0)
    axes.set_xlim(left=0, right=max(2, axes.get_xlim()[1]))
    axes.set_ylim(len(sub_models) + 0.6, 0.4)
    axes.set_ylabel("Sub-model", color=INK, fontsize=8.5)
    axes.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    _plain(axes, "A row's weight (1 is the average)")
    return _data_url(figure)


def shap_strip(values: Sequence[float], ranks: Sequence[float], widest: float) -> str:
    """One column's SHAP values as dots, from blue for its lowest numbers to orange. A rank below 0 is grey."""
    figure = Figure(figsize=(6.4, 0.26))
    figure.add_artist(Line2D([0.5, 0.5], [0, 1], color=INK, linewidth=0.5))
    shades = np.where(np.less(ranks, 0)[:, None], to_rgba("#8b95a1"), _LOW_TO_HIGH(np.maximum(ranks, 0.0)))
    places = np.c_[0.5 + 0.49 * np.divide(values, widest or 1), 0.15 + 0.7 * (np.arange(len(values)) * 0.618 % 1)]
    dots = CircleCollection([9], offsets=places, offset_transform=figure.transFigure, facecolors=shades, alpha=0.75)
    dots.set_transform(IdentityTransform())
    figure.add_artist(dots)
    return _data_url(figure)


def calibration(bins: Sequence[tuple[float, float, float]]) -> str:
    """Each bin's mean outcome, with its 95% interval, against its mean prediction."""
    predicted, observed, errors = np.transpose(bins)
    figure = Figure(figsize=(4, 3.2), layout="constrained")
    axes = figure.subplots()
    ends = [min(*predicted, *observed), max(*predicted, *observed)]
    axes.plot(ends, ends, color=REAL, lw=1.2)
    axes.errorbar(predicted, observed, 1.96 * errors, fmt="o", color=SYNTHETIC, markersize=3.5, lw=1)
    axes.set_ylabel("Observed", color=INK, fontsize=8.5)
    axes.locator_params(nbins=5)
    _plain(axes, "Predicted")
    return _data_url(figure)


def by_fold(values: Sequence[float | None], overall: float) -> str:
    """One metric in each fold, and as a line that of all the folds' rows together."""
    figure = Figure(figsize=(3.6, 1.7), layout="constrained")
    axes = figure.subplots()
    axes.axhline(overall, color=REAL, lw=1.2)
    axes.plot(np.arange(len(values)) + 1, np.array(values, float), color=SYNTHETIC, lw=1.2, marker="o", markersize=2.5)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    _plain(axes, "Fold")
    return _data_url(figure)


def association_colour(strength: float) -> str:
    """From brown at -1, through white, to green at 1. The darkest shades are left out, for the text on them."""
    return to_hex(_ASSOCIATIONS(0.5 + 0.3 * float(strength)))


def _colours(sub_models: SubModels) -> np.ndarray:
    return colormaps["viridis"](np.linspace(0.05, 0.85, len(sub_models)))


def _plain(axes: Axes, label: str) -> None:
    axes.spines[:].set_visible(False)
    axes.set_axisbelow(True)
    axes.grid(color=RULE, linewidth=0.6)
    axes.tick_params(length=0, labelsize=8, labelcolor=INK)
    axes.set_xlabel(label, color=INK, fontsize=8.5)


def _data_url(figure: Figure) -> str:
    picture = BytesIO()
    figure.savefig(picture, format="png", dpi=_DPI, metadata={"Software": None})
    return "data:image/png;base64," + b64encode(picture.getvalue()).decode()
