"""The parts of the synthesizer that `benchmarks.ablation` leaves out, each as a patch to the step that fits it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np

from tree_assets.calibration import selection as selection_of_statistics
from tree_assets.constraints.discovery import adjustments, calendars, formulas, groups, implications, infer, pairs
from tree_assets.generators.diffusion import assembly
from tree_assets.generators.diffusion.encoding import lookups, training_set, value_types
from tree_assets.generators.diffusion.encoding.latent import LatentSpace
from tree_assets.generators.diffusion.prior import fit, selection
from tree_assets.generators.diffusion.refine import conditionals, contrasts, discriminator, gibbs
from tree_assets.generators.diffusion.trees import training
from tree_assets.learning import codec, linear, quantiles

STEPS = ("codec", "encoding", "prior", "denoisers", "model")


@dataclass(frozen=True)
class Ablation:
    step: str  # the first of `STEPS` that it can change
    applied: Callable[[], AbstractContextManager[Any]]


def _set(step: str, owner: Any, **attributes: Any) -> Ablation:
    return Ablation(step, partial(patch.multiple, owner, **attributes))


def _finds_nothing(owner: Any, finder: str) -> Ablation:
    return _set("codec", owner, **{finder: lambda *_: []})


def _conditionals(keep: Callable[[Any, int | None], bool]) -> Ablation:
    """Keep only some of the Gibbs sweep's conditionals. `keep` is given each one, and the target's feature."""

    def fitted(rows: training_set.TrainingSet, *others: Any) -> tuple[list[Any], ...]:
        both = conditionals.fit_conditionals(rows, *others)
        return tuple([conditional for conditional in kind if keep(conditional, rows.target)] for kind in both)

    return _set("model", assembly, fit_conditionals=fitted)


ABLATIONS = {
    "more than one component": _set("prior", fit, MAX_COMPONENTS=1),
    "sparse covariances": _set("prior", selection, _THRESHOLD_GRID=(0.0,) * 4),
    "the penalty for overfitting": _set("prior", selection, GAP_PENALTY=(0.0, 0.0)),
    "the denoisers": _set("denoisers", training, TIMESTEP_COST=np.inf),
    "the sweep of numbers": _conditionals(
        lambda c, target: isinstance(c, gibbs.CategoricalConditional) or c.variable == target
    ),
    "the sweep of categories": _conditionals(lambda c, _: isinstance(c, gibbs.NumericConditional)),
    "a numeric target's conditional": _conditionals(
        lambda c, target: isinstance(c, gibbs.CategoricalConditional) or c.variable != target
    ),
    "the sweep's linear models": _set("model", linear, UPDATES_PER_ROUND=0),
    "the target's larger budget": _set("model", conditionals, FOR_TARGET=conditionals.FOR_OTHERS),
    "hiding a date from its parts": _set("model", conditionals, _adjusted_features=lambda _: {}),
    "quantile mapping": _set("model", LatentSpace, quantile_mapped=lambda space, _: space),
    "structural zeros": _set("model", assembly, excluded_codes=lambda *_: np.empty((2, 0), int)),
    "the discriminator": _set("model", discriminator, STAGES=()),
    "its contrasts": _set("model", contrasts, _MAX_PAIRS=0),
    "its second stage": _set("model", discriminator, STAGES=discriminator.STAGES[:1]),
    "calibration": _set("model", selection_of_statistics, MAX_STATISTICS=0),
    "numbers as categories": _set("encoding", training_set, MAX_DISCRETE_VALUES=2),
    "scores for a small table's numbers": _set("encoding", training_set, MIN_SUBJECTS_FOR_CODES=0),
    "look-ups by a category": _set("encoding", lookups, MIN_ROWS_PER_CATEGORY=np.inf),
    "point masses": _set("encoding", value_types, MAX_POINT_MASSES=0),
    "values equal to another column": _set("encoding", value_types, MAX_EQUAL_COLUMNS=0),
    "round multiples": _set("encoding", value_types, MAX_STEPS=0),
    "imputed scores": _set("encoding", training_set, impute_scores=lambda rows, *_: rows.numbers),
    "gaps between modes": _set("encoding", quantiles, _MIN_VALUES_FOR_GAP=np.inf),
    "all inferred constraints": _set("codec", infer, MIN_SUPPORT=np.inf),
    "formulas by regression": _finds_nothing(formulas, "regression_formulas"),
    "polynomials": _finds_nothing(formulas, "_polynomials"),
    "differences and ratios of pairs": _finds_nothing(formulas, "pair_formulas"),
    "products": _finds_nothing(formulas, "product_formulas"),
    "look-ups of numbers": _set("codec", groups, _offset=lambda *_: None),
    "look-ups of categories": _set("codec", groups, _dependency=lambda *_: None),
    "ties": _finds_nothing(pairs, "ties"),
    "bounds": _finds_nothing(pairs, "bounds"),
    "values that a category forces": _finds_nothing(implications, "_by_atoms"),
    "values that a threshold forces": _finds_nothing(implications, "_by_ranges"),
    "ranges by group": _finds_nothing(codec, "find_ranges"),
    "places": _finds_nothing(adjustments, "coordinates"),
    "unique pairs": _finds_nothing(codec, "_inferred_unique_sets"),
    "formulas of dates": _finds_nothing(calendars, "calendar_formulas"),
    "dates split over columns": _finds_nothing(calendars, "split_dates"),
    "months, weekdays and times": _finds_nothing(calendars, "calendar_cycles"),
    "ranges of weekdays and hours": _finds_nothing(calendars, "calendar_ranges"),
    "seasons": _finds_nothing(calendars, "seasons"),
    "clock times": _finds_nothing(calendars, "clock_columns"),
    "price endings": _set("codec", calendars, _has_endings=lambda _: False),
}
