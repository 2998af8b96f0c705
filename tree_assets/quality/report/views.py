"""What the page concludes, and what it shows first."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from tree_assets.core.errors import counted
from tree_assets.quality.checks.verdict import Verdict
from tree_assets.quality.measures import Answer, Declared, Distribution, Fidelity, Pairs
from tree_assets.quality.report.charts import SubModels

ALL_SHOWN_UP_TO = 24  # columns; of a wider table, those that differ most come first and the rest are folded
SHOWN_OF_MANY = 12
FINDINGS_OPEN_UP_TO = 3  # Of more, only those that block, and those on privacy, are unfolded.
MAX_ASSOCIATED = 20
MAX_ANSWERS = 24  # in one forest plot
SCALES = {
    "linear": "The coefficients of a linear regression.",
    "logistic": "Log odds ratios.",
    "poisson": "Log rate ratios.",
    "cox": "Log hazard ratios.",
    "sql": "The copy's counts and sums are scaled to the real size. The upright line is the other groups' average.",
}

_TONES = {"passed": "passed", "blocked": "blocked", "does not apply": "skipped"}
_ANSWERS = {
    "passed": "Within the limit",
    "failed": "Over the limit",
    "undecided": "Too few rows to tell",
    "skipped": "Not tested",
}


@dataclass(frozen=True)
class Associations:
    """The association matrices of some columns."""

    names: list[str]
    real: np.ndarray
    synthetic: np.ndarray


def tone(verdict: Verdict) -> str:
    """The CSS class of a verdict's colour."""
    return "blocked" if verdict.blocks else _TONES.get(verdict.result, "warning")


def answer(verdict: Verdict) -> str:
    """The answer to a check's question."""
    if verdict.status == "passed" and verdict.figure == 0 and verdict.name in ("exact_copies", "identities"):
        return "None found"
    return _ANSWERS[verdict.status]


def findings(verdicts: Collection[Verdict]) -> list[Verdict]:
    """The verdicts that need attention: blocks, then those on privacy, then the rest."""
    found = [verdict for verdict in verdicts if verdict.needs_attention]
    return sorted(found, key=lambda verdict: (not verdict.blocks, verdict.check.topic != "Privacy"))


def findings_by_topic(verdicts: Collection[Verdict]) -> dict[str, list[Verdict]]:
    """The same, under headings such as Privacy and Usefulness."""
    found = findings(verdicts)
    return {first.check.topic: [each for each in found if each.check.topic == first.check.topic] for first in found}


def conclusion(verdicts: Collection[Verdict], has_copy: bool, has_predictions: bool) -> tuple[str, str, str]:
    """The banner's CSS class, its title and its first sentence."""
    found = findings(verdicts)
    privacy = [verdict for verdict in found if verdict.check.privacy]
    if any(verdict.blocks for verdict in found):
        return "blocked", "Do not share this copy" if has_copy else "This run was stopped", ""
    if any(verdict.unproven for verdict in found):
        cause = "A blocking privacy check could not decide, or did not run. Its owner chose to accept that risk."
        return "warning", "This copy was not shown to be safe to send", cause
    if any(verdict.status == "failed" and verdict.check.topic == "Privacy" for verdict in found):
        return "warning", "Review this copy before it is sent", "A privacy check gave a warning."
    colour = "warning" if found else "passed"
    if has_copy:
        has_limits = any(verdict.configured and verdict.check.privacy for verdict in verdicts)
        limits = ", with limits that the table's owner set" * has_limits
        passed = f"It passed every {'blocking ' * bool(privacy)}privacy check that applies to it{limits}."
        return colour, "This copy may be sent", f"{passed} {_left_open(privacy)}".strip()
    if any(verdict.name == "constant" and verdict.status == "failed" for verdict in found):
        return colour, "Do not rely on these predictions", ""
    return colour, "The predictions are ready" if has_predictions else "The source was checked", ""


def _left_open(privacy: Collection[Verdict]) -> str:
    """Count the privacy checks that neither passed nor failed."""
    if not privacy:
        return ""
    causes = sorted({"could not decide" if verdict.status == "undecided" else "did not run" for verdict in privacy})
    return f"{counted(len(privacy), 'other privacy check')}, which can only warn, {' or '.join(causes)}."


def best_guess(checks: Mapping[str, Verdict]) -> float | None:
    """How often the strongest of the attacks guesses who was in the source, if any was run."""
    figures = (checks[name].figure for name in ("membership", "subject_membership", "moments") if name in checks)
    return max((figure for figure in figures if figure is not None), default=None)


def has_weights(sub_models: SubModels) -> bool:
    """Whether any sub-model counted some rows for more than others."""
    return any(len(model["row_weights"]) > 1 for model in sub_models)


def cards(fidelity: Fidelity, matches: Mapping[str, float]) -> tuple[list[Distribution], list[Distribution]]:
    """Each column's chart: those to show, and those to fold away."""
    charts = fidelity.distributions
    if len(charts) <= ALL_SHOWN_UP_TO:
        return charts, []
    worst = sorted(charts, key=lambda chart: matches[chart.column])[:SHOWN_OF_MANY]
    return worst, [chart for chart in charts if chart not in worst]


def shown_terms(analysis: Declared) -> list[Answer]:
    """The terms of a declared analysis in their order. Of many, those with a fault and then those that differ most."""
    gaps = np.nan_to_num([abs(each.synthetic - each.real) / each.real_error for each in analysis.answers])
    ranked = np.lexsort([-gaps, np.array([not each.fault for each in analysis.answers])])
    return [analysis.answers[index] for index in np.sort(ranked[:MAX_ANSWERS])]


def strongest_associations(pairs: Pairs, distributions: list[Distribution]) -> Associations:
    """The columns that are most associated with another, on either side, in the table's order."""
    real, synthetic = pairs.real_associations, pairs.synthetic_associations
    strengths = (np.maximum(np.abs(real), np.abs(synthetic)) - np.eye(len(real))).max(axis=1)
    kept = np.sort(np.argsort(-strengths, kind="stable")[:MAX_ASSOCIATED])
    among = np.ix_(kept, kept)
    return Associations([distributions[index].column for index in kept], real[among], synthetic[among])
