"""Fitting a declared regression, with only the levels and terms that enough subjects support."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from tree_assets.analyses.declared import Analysis, Model
from tree_assets.analyses.formula import MAX_TERMS, Formula, parse_formula, parse_variable
from tree_assets.analyses.likelihoods import Hazard, Sample, breslow, equations, solve
from tree_assets.analyses.variables import (
    JoinedColumn,
    Paths,
    Tables,
    Variable,
    clustered_variances,
    evaluate,
    is_categorical,
    subjects_of,
    table_named,
)
from tree_assets.core.errors import TreeAssetsError, listed
from tree_assets.core.records import Array
from tree_assets.frames.categorical import factorized

INTERCEPT = "(intercept)"
_COLLINEAR = 1e-8  # the fraction of a column's norm that the earlier columns leave unexplained
_MIN_VARIANCE = 0.01  # of the model's own. The sandwich estimate is 0 for a group whose outcome never varies.

Factor = tuple[str, int | None]  # a variable, and the position of the level whose indicator is meant


@dataclass(frozen=True)
class Design:
    """How rows become the sample of a regression."""

    sources: dict[str, JoinedColumn]
    variables: dict[str, Variable]
    columns: list[list[Factor]]  # Each column of the design matrix is a product of factors.
    outcome: Variable
    times: Variable | None
    weights: Variable | None
    offsets: list[Variable]

    @property
    def description(self) -> str:
        """What a reader needs to interpret the coefficients: the event, and each category's reference level."""
        event = [f"The event is {self.outcome.text} = {self.outcome.levels[1]}."] if self.outcome.levels else []
        used = {factor for column in self.columns for factor in column}
        references = [
            f"{text} = {variable.levels[0]}"
            for text, variable in self.variables.items()
            if variable.levels and (text, 0) not in used
        ]
        return " ".join(event + [f"The reference is {', '.join(references)}."] * bool(references))

    @property
    def terms(self) -> list[str]:
        """The name of each column."""

        def name(text: str, level: int | None) -> str:
            return text if level is None else f"{text}[{(self.variables[text].levels or [])[level]}]"

        return [":".join(name(*factor) for factor in column) or INTERCEPT for column in self.columns]

    def sample(self, tables: Tables, table: str) -> tuple[Sample, np.ndarray]:
        """The complete rows, and their mask."""
        cells = {name: source.read(tables, table) for name, source in self.sources.items()}
        values = {text: variable.encode(cells) for text, variable in self.variables.items()}
        ones = np.ones(len(tables[table]))
        outcome, weights, times = (v.encode(cells) if v else ones for v in (self.outcome, self.weights, self.times))
        offset = sum((variable.encode(cells) for variable in self.offsets), 0 * ones)
        is_complete = np.isfinite([outcome, weights, offset, times, *values.values()]).all(axis=0) & (weights > 0)
        design = np.ones((len(ones), len(self.columns)), order="F")
        for index, column in enumerate(self.columns):
            for text, level in column:
                design[:, index] *= values[text] if level is None else values[text] == level
        return Sample(*(part[is_complete] for part in (design, outcome, weights, offset, times))), is_complete


@dataclass(frozen=True)
class Regression:
    """The estimating equations of a regression, as the real rows give them."""

    kind: Model
    design: Design
    inverse_information: Array
    centre: Array  # A Cox model has no intercept, so its design is centred to keep the risks finite.
    bias: Array  # the mean score of the real rows, which is not quite 0 with a coarsened hazard
    hazard: Hazard | None

    def influence(self, tables: Tables, table: str, coefficients: np.ndarray) -> np.ndarray:
        """How much each row moves each coefficient, to first order."""
        sample, is_complete = self.design.sample(tables, table)
        sample = sample._replace(design=sample.design - self.centre)
        scores = (
            self.hazard.scores(sample, coefficients) if self.hazard else equations(self.kind, sample, coefficients)[0]
        )
        influence = np.zeros((len(is_complete), len(coefficients)))
        influence[is_complete] = (scores - self.bias) @ self.inverse_information
        return influence

    def refit(self, tables: Tables, table: str) -> np.ndarray:
        """The coefficients in other rows, with NaN for a column that is constant or collinear there."""
        sample, coefficients = self.design.sample(tables, table)[0], np.full(len(self.centre), np.nan)
        sample = sample._replace(design=sample.design - self.centre)
        if len(sample.outcome) > len(coefficients):
            is_kept = ~_is_collinear(sample.design, self.kind)
            coefficients[is_kept] = solve(self.kind, sample.with_columns(is_kept))[0] if is_kept.any() else []
        return coefficients

    def contrasts(self, standard_errors: np.ndarray) -> np.ndarray:
        """The matrix that takes the coefficients to their effects. The intercept is no effect, so its row is NaN."""
        is_slope = np.array([bool(column) for column in self.design.columns])
        return np.where(is_slope[:, None], np.eye(len(is_slope)), np.nan)

    def reads(self, table: str) -> list[tuple[str, str]]:
        """The table and the name of each column whose values it needs."""
        return [(s.joins[-1].parent if s.joins else table, s.column) for s in self.design.sources.values()]


def fit_regression(
    analysis: Analysis, tables: Tables, subjects: Mapping[str, np.ndarray] | None, paths: Paths | None, min_count: int
) -> tuple[str, int, list[str], np.ndarray, np.ndarray, list[str], Regression]:
    """Fit a formula, and return the fields of its `Estimates`."""
    formula = parse_formula(analysis.text)
    table = table_named(analysis.table or _outcome_table(formula, tables), tables)
    codes = subjects_of(table, tables, subjects)
    model, design, notes = _fit_design(analysis, formula, tables, table, paths, subjects, min_count)
    sample, is_complete = design.sample(tables, table)
    clusters = codes = codes[is_complete]
    if analysis.cluster:
        clusters = factorized(JoinedColumn.find(analysis.cluster, tables, table, paths).read(tables, table))[0][
            is_complete
        ]
    _refuse_unfit(model, sample, codes, clusters, min_count)
    centre = sample.design.mean(axis=0) * (model == "cox")
    sample = sample._replace(design=sample.design - centre)

    kept, dropped = _estimable_columns(model, sample, codes, min_count)
    notes += [f"Left out, as {why}: {listed([design.terms[j] for j in columns])}." for why, columns in dropped.items()]
    if not len(kept) or (len(design.columns) > 1 and not any(design.columns[j] for j in kept)):
        raise TreeAssetsError(" ".join(["No term can be estimated.", *notes]))
    design, sample = replace(design, columns=[design.columns[j] for j in kept]), sample.with_columns(kept)

    coefficients, inverse, _ = solve(model, sample)
    scores, hazard, bias = equations(model, sample, coefficients)[0], None, np.zeros(len(kept))
    errors = _standard_errors(model, sample, scores @ inverse, inverse, coefficients, clusters)
    if not (errors > 0).all():
        raise TreeAssetsError("A term does not vary among those at risk at any event. Remove it.")
    if model == "cox":
        is_event = sample.outcome > 0
        hazard = breslow(sample, coefficients)[0].coarsened(sample.times[is_event], codes[is_event], min_count)
        bias = hazard.scores(sample, coefficients).mean(axis=0)
    regression = Regression(model, design, inverse, centre[kept], bias, hazard)
    return table, len(is_complete), design.terms, coefficients, errors, notes, regression


def _outcome_table(formula: Formula, tables: Tables) -> str:
    names = set(parse_variable(formula.outcome).names)
    owners = [
        table
        for table, frame in tables.items()
        if len(tables) == 1 or names <= {name for column in frame for name in (str(column), f"{table}.{column}")}
    ]
    if len(owners) != 1:
        raise TreeAssetsError(f"{len(owners) or 'No'} tables have its outcome. Name the analysed one under `table`.")
    return owners[0]


def _fit_design(
    analysis: Analysis,
    formula: Formula,
    tables: Tables,
    table: str,
    paths: Paths | None,
    subjects: Mapping[str, np.ndarray] | None,
    min_count: int,
) -> tuple[Model, Design, list[str]]:
    # An option may be a column's name as it is, even one that a formula would have to quote.
    event, weights = (f"`{text}`" if text in tables[table] else text for text in (analysis.event, analysis.weights))
    predictors = list(dict.fromkeys(text for term in formula.terms for text in term))
    texts = [formula.outcome, *predictors, *formula.offsets, *filter(None, (event, weights))]
    if not all(parse_variable(text).names for text in texts):
        raise TreeAssetsError("The outcome, the event and the weights must each name a column.")
    sources = {
        name: JoinedColumn.find(name, tables, table, paths) for text in texts for name in parse_variable(text).names
    }
    cells = {name: source.read(tables, table) for name, source in sources.items()}
    values = {text: evaluate(text, cells) for text in texts}
    is_complete = np.all([column.notna() for column in values.values()], axis=0)
    notes = []

    def category(text: str) -> Variable:
        # A parent's value is that parent's, however many subjects refer to it.
        joined = (sources[name].holders(tables, table, subjects) for name in parse_variable(text).names)
        holders = [subjects_of(table, tables, subjects), *(codes for codes in joined if codes is not None)]
        variable = Variable.fit(text, values[text][is_complete], [codes[is_complete] for codes in holders], min_count)
        if len(variable.levels or []) < values[text][is_complete].nunique():
            notes.append(f"Rows with a value of {text!r} that fewer than {min_count} subjects have are left out.")
        return variable

    response = event or formula.outcome
    is_binary = values[response].nunique() == 2
    model: Model = analysis.model or ("logistic" if is_binary else "linear")
    outcome = Variable(response)
    if model in ("logistic", "cox") or is_categorical(response, values[response]):
        outcome = category(response)
        if not is_binary or len(outcome.levels or []) != 2:
            raise TreeAssetsError(
                f"{response!r} must have two values, each for at least {min_count} subjects. "
                'To make two of more, compare it with one, as in `status == "dead"`.'
            )
    variables = {text: category(text) if is_categorical(text, values[text]) else Variable(text) for text in predictors}
    times = Variable(formula.outcome) if event else None
    columns = _columns(formula, variables)[model == "cox" :]
    offsets = [Variable(text) for text in formula.offsets]
    return (
        model,
        Design(sources, variables, columns, outcome, times, Variable(weights) if weights else None, offsets),
        notes,
    )


def _columns(formula: Formula, variables: Mapping[str, Variable]) -> list[list[Factor]]:
    """Expand categories to indicators. As in R, the reference is left out if the term's margin is in the model."""
    margins, columns = set(map(frozenset, formula.terms)), []
    for term in formula.terms:
        choices: list[Any] = []
        for text in term:
            levels, has_margin = variables[text].levels, frozenset(term) - {text} in margins
            choices.append([None] if levels is None else range(has_margin, len(levels)))
        for chosen in product(*choices):
            columns.append(list(zip(term, chosen, strict=True)))
            if len(columns) > MAX_TERMS:
                raise TreeAssetsError(f"With an indicator for each category, it has more than {MAX_TERMS} terms.")
    return columns


def _refuse_unfit(model: Model, sample: Sample, subjects: np.ndarray, clusters: np.ndarray, min_count: int) -> None:
    if len(np.unique(subjects[sample.outcome != 0])) < min_count or len(subjects) <= sample.design.shape[1] + 1:
        raise TreeAssetsError("Too few subjects have an outcome and a value for each term.")
    if len(np.unique(clusters)) < max(min_count, 2):
        raise TreeAssetsError(f"Its standard errors need at least {max(min_count, 2)} clusters.")
    if model == "poisson" and sample.outcome.min() < 0:
        raise TreeAssetsError("The outcome of a Poisson model cannot be negative.")


def _estimable_columns(
    model: Model, sample: Sample, subjects: np.ndarray, min_count: int
) -> tuple[np.ndarray, dict[str, list[int]]]:
    """The columns that can be estimated, and the others by the reason why not. The latest column gives way first."""
    is_collinear = _is_collinear(sample.design, model)
    kept, dropped = np.flatnonzero(~is_collinear), {"constant or collinear": np.flatnonzero(is_collinear).tolist()}
    while len(kept):
        # The intercept stays, whatever the other columns do to it.
        is_slope = np.ptp(sample.design[:, kept], axis=0) > 0
        is_thin = is_slope & (_effective_subjects(sample.design[:, kept], subjects, min_count) <= min_count - 1)
        if is_thin.any():
            why, place = "too few subjects decide it", np.flatnonzero(is_thin)[-1]
        elif (drift := solve(model, sample.with_columns(kept))[2]).any():
            why, place = "it predicts the outcome perfectly", drift.argmax()
        else:
            break
        dropped.setdefault(why, []).append(kept[place])
        kept = np.delete(kept, place)
    return kept, {why: columns for why, columns in dropped.items() if columns}


def _is_collinear(design: np.ndarray, model: Model) -> np.ndarray:
    """Mask each column that the earlier ones determine. A Cox model's baseline hazard acts as an intercept."""
    full = np.column_stack([np.ones(len(design)), design]) if model == "cox" else design
    unexplained = np.abs(np.diag(np.linalg.qr(full, mode="r")))
    return (unexplained <= _COLLINEAR * np.linalg.norm(full, axis=0))[model == "cox" :]


def _effective_subjects(design: np.ndarray, subjects: np.ndarray, min_count: int) -> np.ndarray:
    """Kish's effective number of subjects behind each least-squares slope. For a small cell it is the cell's size.

    The few largest values are clipped first, since a long tail is no reason to leave a term out.
    """
    ordered, rank = np.sort(design, axis=0), min(min_count, len(design) // 2) - 1
    clipped = np.clip(design, ordered[rank], ordered[-1 - rank])
    varies = np.ptp(clipped, axis=0) > 0
    standardized = (clipped[:, varies] - clipped[:, varies].mean(axis=0)) / clipped[:, varies].std(axis=0)
    shares = pd.DataFrame(np.linalg.pinv(standardized).T ** 2).groupby(subjects).sum().to_numpy()
    sizes = np.zeros(design.shape[1])
    sizes[varies] = shares.sum(axis=0) ** 2 / (shares**2).sum(axis=0)
    return sizes


def _standard_errors(
    model: Model,
    sample: Sample,
    influence: np.ndarray,
    inverse_information: np.ndarray,
    coefficients: np.ndarray,
    clusters: np.ndarray,
) -> np.ndarray:
    """The sandwich estimate, with no small-sample correction."""
    dispersion = sample.weights.mean()
    if model == "linear":
        residuals = sample.outcome - sample.offset - sample.design @ coefficients
        if np.linalg.norm(residuals) <= _COLLINEAR * np.linalg.norm(sample.outcome):
            raise TreeAssetsError("The terms give the outcome exactly. Declare that under `rules`.")
        dispersion = np.mean(sample.weights * residuals**2)
    variances = clustered_variances(influence, clusters)
    return np.sqrt(np.maximum(variances, _MIN_VARIANCE * dispersion * np.diag(inverse_information)))
