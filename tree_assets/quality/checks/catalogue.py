"""Every check: what it asks, when it fails, and what to do then. Its words are for someone who knows no statistics."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Check:
    """A check, apart from any one result of it."""

    name: str
    title: str
    subject: Literal["source", "public", "database", "copy", "predictions", "scored", "walk_forward"]
    question: str  # a failure answers it with yes
    finding: str  # what a failure is told as. With `{figure}` in it, it holds for any result, and the limit follows it.
    figure: str  # what its figure means
    remedy: str
    blocking: bool = False
    privacy: bool = False
    blocks_if_set: bool = False  # as every privacy check does
    setting: str = ""  # the config key of its threshold
    unit: Literal["fraction", "count", "score"] = "fraction"
    tolerance: float = 0.0  # what a good result may show; the default threshold adds the margin of sampling error
    ceiling: float = 1.0  # a clearly bad figure, which the whole 95% interval must lie below for the check to pass
    is_drift: bool = False  # it is about two given sets of rows, so a figure within the tolerance needs no interval

    @property
    def topic(self) -> str:
        """The heading that its findings stand under."""
        return "Privacy" if self.privacy or self.subject == "public" else _TOPICS.get(self.subject, "Usefulness")

    @property
    def part(self) -> str:
        """The part of a run that it is counted with: the "source", the "copy" or the "predictions"."""
        parts = {"public": "source", "database": "copy", "scored": "predictions", "walk_forward": "predictions"}
        return parts.get(self.subject, self.subject)

    def is_blocking(self, configured: bool) -> bool:
        """Whether a failure stops the run. Some do only once the user has set their threshold."""
        return self.blocking or (configured and (self.privacy or self.blocks_if_set))


_TOPICS = {"source": "The source", **dict.fromkeys(["predictions", "scored", "walk_forward"], "Predictions")}
_SMALLER_MODEL = (
    "Give it more source rows, give `kind: drop` to columns that set a row apart, or ask for a simpler model with "
    "`synthesize: {components: 2}`"
)
_GAP = (
    "The figure is the attacker's advantage: that rate for the records that the copy was made from, minus the rate for "
    "records that were held out. 0% is ideal."
)
_MISPLACED = (
    "the percentage of rows that would have to change for the two distributions to match. Numbers are compared in "
    "ranges, and uncommon categories as one. 0% is ideal."
)

_ALL = (
    Check(
        "source_rules",
        "Source rules",
        "source",
        question="Does the source break its schema or rules?",
        finding="the source breaks its schema or rules",
        figure="The percentage of rows that break them.",
        remedy="Correct the source or the rule, or set `max_bad_rows` to drop a few bad rows.",
        blocking=True,
        setting="max_bad_rows",
    ),
    Check(
        "column_drift",
        "Changed columns",
        "source",
        question="Have the source's columns changed since its last good version?",
        finding="the source's columns have changed since the last good run",
        figure="The number of columns that are new, gone or of another kind.",
        remedy="Review how each new column is treated: it may be personal. Set `strict: true` to block such runs.",
        unit="count",
    ),
    Check(
        "row_drift",
        "Changed row count",
        "source",
        question="Has the source's row count changed much since its last good version?",
        finding="the source's row count has changed by {figure}",
        figure="The change, as a percentage of the larger count.",
        remedy="See whether the export was cut short or repeated.",
        setting="max_row_drift",
    ),
    Check(
        "shape_drift",
        "Changed values",
        "source",
        question="Have a column's values changed much since the source's last good version?",
        finding="a column's distribution has shifted by {figure} since the last good run",
        figure=f"In the worst column, {_MISPLACED}",
        remedy="Look for a changed unit, code or filter upstream.",
        setting="max_shape_drift",
        tolerance=0.1,
        ceiling=0.25,
        is_drift=True,
    ),
    Check(
        "public_secrets",
        "Secrets in public tables",
        "public",
        question="Does a public table hold passwords, tokens or other secrets?",
        finding="a public table holds secrets",
        figure="The number of columns that do.",
        remedy="Give each such column `kind: drop`, or do not make its table public.",
        blocking=True,
        unit="count",
    ),
    Check(
        "public_personal",
        "Personal columns in public tables",
        "public",
        question="Does a public table hold names, addresses, email addresses or phone numbers?",
        finding="a public table seems to hold personal data",
        figure="The number of columns that seem to.",
        remedy="If they are about people, give each `kind: drop`, or do not make its table public.",
        unit="count",
    ),
    Check(
        "keys",
        "Keys",
        "database",
        question="Does a foreign key of the copy name no row, or a unique key repeat?",
        finding="some keys of the copy are broken",
        figure="The number of such rows. If the source has keys that name no row, the copy may have as many.",
        remedy="Check the keys and the kinds of their columns. This should never happen, so please report it.",
        blocking=True,
        unit="count",
    ),
    Check(
        "subject_membership",
        "Membership attack across tables",
        "database",
        question="Do someone's rows in all tables together reveal that they were in the database?",
        finding="an attacker guesses who was in the database {figure} of the time",
        figure="How often an attacker picks, of two real subjects, the one that the copy was made from. 50% is ideal.",
        remedy=f"{_SMALLER_MODEL}. Check that `subject` names the table of people.",
        blocking=True,
        privacy=True,
        setting="max_membership_auc",
        tolerance=0.53,
        ceiling=0.6,
    ),
    Check(
        "cardinality",
        "Children per parent",
        "database",
        question="Do the copy's parents have more or fewer children than the real ones?",
        finding="the numbers of children per parent differ from the real ones by {figure}",
        figure="For the worst foreign key, the percentage of parents that would have to change. 0% is ideal.",
        remedy="If anyone may see the parent table, as with a catalogue, give it `public: true`.",
        setting="max_cardinality_error",
        tolerance=0.05,
        ceiling=0.3,
    ),
    Check(
        "relations",
        "Relations across tables",
        "database",
        question="Is a column related to a column of its parent table differently than in the real rows?",
        finding="a pair of columns in two tables differs from the real pair by {figure}",
        figure=f"In the worst pair, {_MISPLACED}",
        remedy="If the two are tied exactly, state that under the database's rules.",
        setting="max_relation_error",
        tolerance=0.08,
        ceiling=0.3,
    ),
    Check(
        "invented_tables",
        "Invented tables",
        "database",
        question="Is a table about too few subjects to learn from, so that its values had to be invented?",
        finding="some tables are too small to learn from, and an application may not accept their invented values",
        figure="The number of such tables.",
        remedy="Set `public: true` for each that is not about people. In the others, list the `values` of any codes.",
        setting="max_invented_tables",
        unit="count",
    ),
    Check(
        "copy_rules",
        "Rules in the copy",
        "copy",
        question="Does any row of the copy break the schema or rules?",
        finding="some rows of the copy break the schema or rules",
        figure="The number of times that a row breaks one.",
        remedy="Loosen or remove the rule that is named. This should never happen, so please report it.",
        blocking=True,
        unit="count",
    ),
    Check(
        "exact_copies",
        "Repeated real rows",
        "copy",
        question="Does the copy repeat real rows more often than chance would?",
        finding="{figure} of the copy's rows repeat the learned values of a real row",
        figure="The percentage of the copy's rows that equal a row that it was made from, in the learned columns.",
        remedy=f"{_SMALLER_MODEL}.",
        blocking=True,
        privacy=True,
        setting="max_exact_copies",
    ),
    Check(
        "membership",
        "Membership attack",
        "copy",
        question="Does the copy reveal who was in the table?",
        finding="an attacker guesses who was in the table {figure} of the time",
        figure="How often an attacker picks, of two real records, the one that the copy was made from. 50% is ideal.",
        remedy=f"{_SMALLER_MODEL}. If one person has many rows, set `entity`.",
        blocking=True,
        privacy=True,
        setting="max_membership_auc",
        tolerance=0.53,
        ceiling=0.6,
    ),
    Check(
        "moments",
        "Moment attack",
        "copy",
        question="Do the copy's averages and correlations reveal who was in the table?",
        finding="an attacker who compares averages guesses who was in the table {figure} of the time",
        figure="How often an attacker picks, of two real records, the one that the copy was made from. 50% is ideal.",
        remedy="Give it more source rows, or drop columns. Averages tell most about a wide table of few rows.",
        blocking=True,
        privacy=True,
        setting="max_moment_auc",
        tolerance=0.6,
        ceiling=0.65,
    ),
    Check(
        "identities",
        "Personal, secret and rare values",
        "copy",
        question="Does the copy, its schema or this report hold a personal, secret or rare value of the source?",
        finding="personal, secret or rare values of the source would be published",
        figure="The number of places that do, such as cells.",
        remedy="Give the column that is named a kind that is invented, such as name or text, or `kind: drop`. "
        "If the values are no secret, list them under its `values`.",
        blocking=True,
        privacy=True,
        unit="count",
    ),
    Check(
        "exact_values",
        "Look-up of exact values",
        "copy",
        question="Can someone be found by looking up a value that is theirs alone?",
        finding="looking up a unique value gives an attacker an advantage of {figure}",
        figure=f"In the worst column, how often such a value is in the copy. {_GAP}",
        remedy="If one person has many rows, set `entity`. Or round the column that is named, or give it `kind: drop`.",
        blocking=True,
        privacy=True,
        setting="max_exact_values",
        tolerance=0.03,
        ceiling=0.25,
    ),
    Check(
        "singling_out",
        "Singling out",
        "copy",
        question="Does the copy help to single out one person?",
        finding="an attacker who tries to single out one person has an advantage of {figure}",
        figure=f"How often a description taken from the copy fits one real record and no other. {_GAP}",
        remedy=f"{_SMALLER_MODEL}.",
        privacy=True,
        setting="max_singling_out",
        tolerance=0.05,
        ceiling=0.25,
    ),
    Check(
        "linkability",
        "Linkability",
        "copy",
        question="Does the copy help to link two files about one person?",
        finding="an attacker who tries to link two files has an advantage of {figure}",
        figure=f"How often the copy joins two halves of a real record. {_GAP}",
        remedy=f"{_SMALLER_MODEL}.",
        privacy=True,
        setting="max_linkability",
        tolerance=0.05,
        ceiling=0.25,
    ),
    Check(
        "inference",
        "Attribute inference",
        "copy",
        question="Does the copy give away one person's secret, beyond the general pattern?",
        finding="an attacker who guesses a secret column has an advantage of {figure}",
        figure=f"In the worst column, how often an attacker who knows all the others guesses it. {_GAP}",
        remedy=f"Drop or coarsen the column that is named. Or {_SMALLER_MODEL[0].lower()}{_SMALLER_MODEL[1:]}.",
        privacy=True,
        setting="max_inference",
        tolerance=0.05,
        ceiling=0.25,
    ),
    Check(
        "answers",
        "Answers to analyses",
        "copy",
        question="Does an analysis of the copy lose, reverse or invent a finding of the real rows?",
        finding="some analyses give another answer on the copy than on the real rows",
        figure="The number of such findings, beyond what chance explains.",
        remedy="List the analyses that matter under `analyses`, so that the copy is made to keep them. If a listed one "
        "fails, check its columns' kinds and make the copy as long as the source, or else run it on the real rows.",
        blocks_if_set=True,
        unit="count",
    ),
    Check(
        "shapes",
        "Column shapes",
        "copy",
        question="Is a column distributed differently than in the real rows?",
        finding="a column's distribution differs from the real one by {figure}",
        figure=f"In the worst column, {_MISPLACED}",
        remedy="Check the column's kind. If most categories are rare, group them.",
        setting="max_shape_error",
        tolerance=0.05,
        ceiling=0.25,
    ),
    Check(
        "pairs",
        "Pairs of columns",
        "copy",
        question="Are two columns related differently than in the real rows?",
        finding="a pair of columns differs from the real pair by {figure}",
        figure=f"In the worst pair, {_MISPLACED}",
        remedy="If the two columns are tied exactly, state that under `rules`.",
        setting="max_pair_error",
        tolerance=0.08,
        ceiling=0.3,
    ),
    Check(
        "detection",
        "Detection",
        "copy",
        question="Is the copy easy to tell from real rows?",
        finding="a classifier tells the copy from real rows {figure} of the time",
        figure="How often a program that has studied both picks the real one of two rows. 50% or less is a coin toss.",
        remedy="Check the kinds of the columns that are named, and state their rules.",
        setting="max_detection_auc",
        tolerance=0.75,
        ceiling=0.9,
    ),
    Check(
        "utility",
        "Usefulness for training",
        "copy",
        question="Does a model that learns from the copy predict worse than one that learns from real rows?",
        finding="a model scores {figure} less if it is trained on the copy",
        figure="The score that is lost, on a scale where 1 is a perfect prediction. 0 is ideal.",
        remedy="Train models that matter on real rows, or give the synthesizer more trees.",
        setting="max_utility_loss",
        unit="score",
        tolerance=0.05,
        ceiling=0.25,
    ),
    Check(
        "invariants",
        "Patterns of the real rows",
        "copy",
        question="Does the copy break something that the real rows obey?",
        finding="the share of rows that break a pattern is {figure} higher in the copy than in the source",
        figure="For the worst pattern, the percentage of the copy's rows that break it, minus that of the real rows.",
        remedy="Declare the pattern under `rules`, so that every row obeys it.",
        setting="max_broken_invariants",
        tolerance=0.02,
        ceiling=0.25,
    ),
    Check(
        "histories",
        "Histories",
        "copy",
        question="Do the copy's histories unfold differently than the real ones?",
        finding="the histories differ from the real ones by {figure}, on a scale from 0 to 1",
        figure="The largest distance in their lengths, their gaps, or how a column follows the row before. 0 is ideal.",
        remedy="Check `order_by`, and the kind of the column that is named.",
        setting="max_history_error",
        unit="score",
        tolerance=0.1,
        ceiling=0.3,
    ),
    Check(
        "baseline",
        "Ensemble against one model",
        "predictions",
        question="Are the predictions worse than those of one plain LightGBM model, stopped early?",
        finding="the predictions are clearly worse than those of one plain LightGBM model",
        figure="How much worse the first measure is. Below 0 is better.",
        remedy="Leave out epochs, preset and lightgbm_params, so that the ensemble is sized from the data.",
        unit="score",
    ),
    Check(
        "constant",
        "Ensemble against a constant",
        "predictions",
        question="Are the predictions no better than giving every row the same answer?",
        finding="the predictions are not clearly better than giving every row the same answer",
        figure="How much higher the loss is than the constant's. It must be clearly below 0.",
        remedy="Do not rely on these predictions. Add rows, or columns that bear on the target.",
        unit="score",
    ),
    Check(
        "last_value",
        "Ensemble against the last value",
        "predictions",
        question="Are the predictions no better than assuming that nothing changes?",
        finding="the predictions are not clearly better than the last known value",
        figure="How much higher the loss is than the last value's. It must be clearly below 0.",
        remedy="Give the model the last value, as a column or with `lags: true`. If it has that, it adds little to it.",
        unit="score",
    ),
    Check(
        "walk_forward_last_value",
        "Walk-forward against the last value",
        "walk_forward",
        question="Are the folds' predictions no better than assuming that nothing changes?",
        finding="the folds' predictions are not clearly better than the last known value",
        figure="How much higher the loss is than the last value's. It must be clearly below 0.",
        remedy="Give the model the last value, as a column or with `lags: true`. If it has that, it adds little to it.",
        unit="score",
    ),
    Check(
        "coverage",
        "Coverage of the intervals",
        "predictions",
        question="Do the prediction intervals miss the target more often than they should?",
        finding="the prediction intervals miss the target in {figure} of the test rows",
        figure="The percentage of test rows whose target lies outside their interval.",
        remedy="The test rows differ from the training rows, as later dates may. Raise `interval`, or retrain sooner.",
    ),
    Check(
        "published_model",
        "Against the published predictor",
        "predictions",
        question="Is the retrained predictor clearly worse than the published one, on test rows that neither saw?",
        finding="the new predictor's loss differs from the published one's by {figure}",
        figure="How much higher its loss is, as a percentage of the published one's. Below 0 is better.",
        remedy="Look at what changed in the source or the config. `tree-assets restore` puts an earlier one back.",
        blocks_if_set=True,
        setting="max_loss_increase",
    ),
    Check(
        "scored_rules",
        "Rules in the rows to score",
        "scored",
        question="Do the rows of apply_to break the source's schema or rules?",
        finding="some of the rows to score break the source's schema or rules",
        figure="The percentage of rows that break them.",
        remedy="Correct those rows: each was scored all the same, unless it has no exposure.",
    ),
    Check(
        "scored_range",
        "Range of the rows to score",
        "scored",
        question="Do the rows of apply_to hold numbers far outside those of the training rows?",
        finding="{figure} of the rows to score have a number far outside the training rows' range",
        figure="The percentage of rows that do.",
        remedy="Look for a changed unit, or a code for a missing value.",
        setting="max_scored_range",
    ),
    Check(
        "unseen_categories",
        "New categories",
        "scored",
        question="Do the rows of apply_to hold categories that no training row has?",
        finding="{figure} of the rows to score have a category that no training row has",
        figure="In the worst column, the percentage of rows that do.",
        remedy="Check their spelling, or add such rows to the source.",
        setting="max_unseen_categories",
    ),
    Check(
        "scored_drift",
        "Drift in the rows to score",
        "scored",
        question="Are the rows of apply_to distributed differently than the training rows?",
        finding="a column of the rows to score differs from the training rows by {figure}",
        figure=f"In the worst column, {_MISPLACED}",
        remedy="Look for a changed unit, code or filter, or retrain on rows like these.",
        setting="max_scored_drift",
        tolerance=0.1,
        ceiling=0.25,
        is_drift=True,
    ),
)
CHECKS = {check.name: check for check in _ALL}


def checks_of(subject: str | None) -> list[Check]:
    """List the checks that an asset with this subject reports.

    The "database" has those of a lone table's "copy" as well. Each "table" in it has those that judge a table. A
    "private" copy has only some that warn.
    """
    if subject == "private":
        return [CHECKS[name] for name in ("answers", "shapes", "pairs", "detection", "histories")]
    if subject == "table":
        return [check for check in checks_of("copy") if check.name not in ("identities", "answers")]
    return [check for check in _ALL if check.subject == subject or (subject, check.subject) == ("database", "copy")]
