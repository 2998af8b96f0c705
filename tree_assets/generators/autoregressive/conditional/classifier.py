"""The distribution of a code given some features: a softmax of a sparse linear model plus boosted trees."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from tree_assets.core.records import Array
from tree_assets.generators.autoregressive.conditional.examples import Examples
from tree_assets.generators.autoregressive.conditional.features import Features
from tree_assets.learning.boosting import Targets
from tree_assets.learning.forest import Forest, constant
from tree_assets.learning.linear import Design, LinearModel, multinomial
from tree_assets.learning.probabilities import softmax
from tree_assets.learning.rows import Rows, draw_each

MAX_CLASSES_FOR_TREES = 32  # Each class needs separate trees, so with more classes only the linear model is used.
MAX_CELLS = 3_000_000  # rows × classes
STEP_FUNCTIONS, STEPS = 2, 16  # Without trees, this many numbers also enter the linear model as step functions.
_CELLS_AT_ONCE = 1 << 18  # rows × classes that are drawn together, within the processor's cache
_FORBIDDEN = np.float32(-40)
_MIN_CHILD_WEIGHT = 0.3
_FLOOR, _MIN_ROWS_FOR_FLOOR = 0.3, 20


@dataclass(frozen=True)
class Classifier:
    """Draws one of the codes that it was fitted to."""

    classes: Array
    forest: Forest  # Its offsets are the log frequencies of the classes.
    linear: LinearModel | None = None
    # For each class, the probability below which it is never drawn.
    floors: Array = field(default_factory=lambda: np.zeros(1))
    stepped: list[int] = field(default_factory=list)  # the numbers that the linear model reads as step functions

    @classmethod
    def fit(cls, codes: np.ndarray, examples: Examples, allowed: np.ndarray | None = None) -> Self:
        """Fit it to a code for each row. The mask `allowed`, (codes, rows), says which codes a row could have had."""
        classes, labels, counts = np.unique(codes, return_inverse=True, return_counts=True)
        offsets = np.log(counts / len(codes)).astype(np.float32)
        if len(classes) == 1:
            return cls(classes, constant(offsets))
        rows = slice(MAX_CELLS // len(classes))
        labels, examples = labels[rows], examples[rows]
        stepped = _most_related(examples.features, labels) if len(classes) > MAX_CLASSES_FOR_TREES else []
        margins = offsets[:, None].repeat(len(labels), axis=1)
        if allowed is not None:
            margins += _FORBIDDEN * ~allowed[classes, rows]
        design = Design(_with_steps(examples.features, stepped), examples.features.sizes + [STEPS] * len(stepped))
        linear = design.fit(multinomial(labels), margins, [])
        forest = constant(np.zeros(len(classes)))
        if len(classes) <= MAX_CLASSES_FOR_TREES and (
            trainer := examples.trainer(examples.relevant(offsets[labels]), _MIN_CHILD_WEIGHT)
        ):
            margins += linear.predict(examples.features.rows)
            targets = Targets(labels, margins - margins.max(axis=0), examples.min_gain)
            forest = trainer.fit_classifier(targets, False, examples.seed)
        model = cls(classes, replace(forest, offsets=offsets), linear, stepped=stepped)
        probabilities = model._probabilities(examples.features, None if allowed is None else allowed[:, rows])
        return replace(model, floors=_floors(probabilities, labels))

    def sample(self, features: Features, rng: np.random.Generator, allowed: np.ndarray | None = None) -> np.ndarray:
        """Draw a code for each row: an `allowed` one, if there is any."""
        if not self.linear:
            return self.classes.repeat(len(features))
        drawn, size = np.empty(len(features), int), _CELLS_AT_ONCE // len(self.classes) + 1
        floors = self.floors[:, None].astype(np.float32)
        for rows in (slice(start, start + size) for start in range(0, len(features), size)):
            probabilities = self._probabilities(features[rows], None if allowed is None else allowed[:, rows])
            probabilities *= probabilities >= np.minimum(floors, probabilities.max(axis=0))
            drawn[rows] = draw_each(probabilities, rng)
        return self.classes[drawn]

    def _probabilities(self, features: Features, allowed: np.ndarray | None) -> np.ndarray:
        assert self.linear
        margins = self.forest.predict(features.binned, features.cardinalities)
        margins += self.linear.predict(_with_steps(features, self.stepped))
        if allowed is not None:
            np.add(margins, _FORBIDDEN, out=margins, where=~allowed[self.classes])
        return softmax(margins, axis=0)


def _most_related(features: Features, labels: np.ndarray) -> list[int]:
    """The numeric features whose variance the classes explain best.

    For example, a team's name says much about the year in which it played.
    """
    numbers, counts = np.flatnonzero(np.equal(features.cardinalities, 0)), np.maximum(np.bincount(labels), 1)
    centred = features.binned[numbers] - features.binned[numbers].mean(axis=1, keepdims=True)
    explained = [(np.bincount(labels, feature) ** 2 / counts).sum() / (feature @ feature + 1e-9) for feature in centred]
    return numbers[np.argsort(explained)[::-1][:STEP_FUNCTIONS]].tolist()


def _with_steps(features: Features, stepped: list[int]) -> Rows:
    """The rows that the linear model reads, with an extra code for the step of each number in `stepped`."""
    if not stepped:
        return features.rows
    return Rows(features.rows.numbers, np.hstack([features.rows.codes, features.binned[stepped].T // (256 // STEPS)]))


def _floors(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each common class, a fraction of the lowest probability at which it occurred.

    A softmax never reaches 0, so over a long history it would break a rule that the source always obeys. Cutting the
    probability off below this floor is expected to cost a class that occurred n times less than one part in n.
    """
    lowest = np.ones(len(probabilities))
    np.minimum.at(lowest, labels, probabilities[labels, np.arange(len(labels))])
    return _FLOOR * lowest * (np.bincount(labels, minlength=len(lowest)) >= _MIN_ROWS_FOR_FLOOR)
