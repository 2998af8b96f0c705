"""Every check: what it holds true, whether it blocks, and what to do when it fails."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Check:
    """A check, apart from any one result of it."""

    name: str
    title: str
    subject: Literal["source", "copy", "predictions"]
    blocking: bool
    description: str
    remedy: str


_ALL = (
    Check(
        "source_rules",
        "Source rules",
        "source",
        True,
        "The source obeys its schema and rules.",
        "Correct the source or the rule, or set max_bad_rows to drop a few bad rows.",
    ),
    Check(
        "column_drift",
        "Changed columns",
        "source",
        False,
        "The source has the columns of the last good run.",
        "Review how each new column is treated: it may be personal. Set strict: true to block such runs.",
    ),
    Check(
        "row_drift",
        "Changed row count",
        "source",
        False,
        "The source has about as many rows as at the last good run.",
        "See whether the export was cut short or repeated. If such changes are usual, raise max_row_drift.",
    ),
    Check(
        "shape_drift",
        "Changed values",
        "source",
        False,
        "Each column of the source is distributed as at the last good run.",
        "Look for a changed unit, code or filter upstream. If such changes are usual, raise max_shape_drift.",
    ),
    Check(
        "copy_rules",
        "Rules in the copy",
        "copy",
        True,
        "Every row of the copy obeys the schema and rules.",
        "Loosen or remove the rule that is named, and report the case: the copy should obey it by construction.",
    ),
    Check(
        "exact_copies",
        "Repeated real rows",
        "copy",
        True,
        "The copy repeats training rows no more often than other real rows do.",
        "Make the model smaller (fewer components or trees). If such rows identify no one, raise max_exact_copies.",
    ),
    Check(
        "membership",
        "Membership attack",
        "copy",
        True,
        "The copy does not reveal which rows it was made from.",
        "Use the default preset, a smaller model (fewer components or trees), or more source rows.",
    ),
    Check(
        "identities",
        "Keys and personal values",
        "copy",
        True,
        "The copy holds no real key or personal value.",
        "Give the column that is named another kind, or kind: drop.",
    ),
    Check(
        "shapes",
        "Column shapes",
        "copy",
        False,
        "Each column of the copy is distributed like the real one.",
        "Check the column's kind. If most categories are rare, group them in the source. Or raise max_shape_error.",
    ),
    Check(
        "pairs",
        "Pairs of columns",
        "copy",
        False,
        "Pairs of columns go together as the real ones do.",
        "If the two columns are tied exactly, state that under rules. Or raise max_pair_error.",
    ),
    Check(
        "detection",
        "Detection",
        "copy",
        False,
        "A classifier finds it hard to tell the copy from real rows.",
        "Check the kinds of the columns that are named, and state their rules. Or raise max_detection_auc.",
    ),
    Check(
        "utility",
        "Usefulness for training",
        "copy",
        False,
        "A model trained on the copy predicts real rows nearly as well as one trained on real rows.",
        "Train models that matter on real rows, or give the synthesizer more trees. Or raise max_utility_loss.",
    ),
    Check(
        "baseline",
        "Ensemble against one model",
        "predictions",
        False,
        "The predictions are no worse than those of one plain LightGBM model.",
        "Set num_models: 1 to deliver the plain model, or turn off enable_sr or enable_fs.",
    ),
)
CHECKS = {check.name: check for check in _ALL}
