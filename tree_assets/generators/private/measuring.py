"""The questions that are put to the curator, in order, and the share of the budget that each gets."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from tree_assets.generators.private import domains
from tree_assets.generators.private.curator import Curator
from tree_assets.generators.private.domains import MEASURED, SURE, Survey
from tree_assets.generators.private.layout import MixtureLayout
from tree_assets.generators.private.marginals import measure_marginals
from tree_assets.generators.private.measurements import Attribute, Measurements, TableMeasurements
from tree_assets.generators.private.noise import Accountant, noise_scale
from tree_assets.generators.private.plan import ENTITIES, Plan, TablePlan
from tree_assets.generators.private.questions import Axis, Reading, Variable
from tree_assets.generators.private.references import measure_reference
from tree_assets.schema.options import ColumnOptions

# Shares of ρ. What they leave goes to the marginals of two and three columns.
_SIZES = 0.03  # the number of subjects, and each table's bound and weight
_FORMS = 0.12  # at most: a large table needs less
_DOMAINS, _MOST_DOMAINS = 0.25, 0.75  # The fewer the subjects, the less there is to learn beyond each column.
_AMPLE = 100  # the subjects times √ρ for each column, under which the domains' share grows
_FORM_NOISE = 0.01  # the fraction of the rows under which a vote's noise need not be
_BOUND_QUANTILE = 0.8  # of the subjects with any row, so many have all their rows count in full
_FOUND = 2.5  # the weight of an attribute whose bins must be found first
_POSITIONS = [0.0, 1, 2, 3, 5, 9, 17, 18]


class Question(NamedTuple):
    """The measuring of one attribute of a table, given its ρ. That is in proportion to its `weight`."""

    table: str
    weight: float
    ask: Callable[[float], Attribute]


def measure(
    plan: Plan, private: Mapping[str, pd.DataFrame], public: Mapping[str, pd.DataFrame], epsilon: float, delta: float
) -> Measurements:
    """Spend (ε, δ) on the `private` tables. They go to the curator, and nothing else reads them."""
    accountant = Accountant(epsilon, delta)
    with threadpool_limits(1):
        tables = interview(Curator(plan, private, accountant), accountant, plan, public)
    return Measurements(epsilon, delta, tables, accountant.charges)


def interview(
    curator: Curator, accountant: Accountant, plan: Plan, public: Mapping[str, pd.DataFrame]
) -> dict[str, TableMeasurements]:
    """Ask for the sizes, the kinds, the domains and the marginals."""
    rho, columns = accountant.rho, sum(len(table.columns) for table in plan.tables.values())
    delta = accountant.threshold_delta / (columns + 3 * len(plan.tables))
    surveys = {name: _survey(curator, plan, name, _SIZES * rho / len(plan.tables), delta) for name in plan.tables}
    rho_of_form = _FORMS * rho / max(columns, 1)
    questions = [q for table in plan.tables.values() for q in _questions(plan, table, surveys, public, rho_of_form)]
    # A table whose rows weigh less needs more budget for the same accuracy.
    weights = np.array([question.weight * surveys[question.table].total ** -0.5 for question in questions])
    attributes: dict[str, list[Attribute]] = {name: [] for name in plan.tables}
    signal = surveys[plan.subject.name].total * rho**0.5 / max(len(questions), 1)
    share = np.clip(_DOMAINS * (_AMPLE / signal) ** 0.4, _DOMAINS, _MOST_DOMAINS)
    for question, weight in zip(questions, weights / weights.sum(), strict=True):
        attributes[question.table].append(question.ask(share * rho * weight))
    tables = {
        name: TableMeasurements(survey.bound, survey.total, attributes[name] + _position(plan.tables[name], survey))
        for name, survey in surveys.items()
    }
    layouts = {name: MixtureLayout(plan, name, tables) for name in tables}
    needs = {name: _need(layout) for name, layout in layouts.items()}
    rho_of_need = 0.9999 * accountant.rho_left / (sum(needs.values()) or 1)
    for name, layout in layouts.items():
        table = plan.tables[name]
        target = _slot_of(layout, name, table.target)
        analysed = [{_slot_of(layout, *column) for column in columns} for columns in table.analysed]
        sets = dict.fromkeys(
            tuple(sorted(s for s in found if s is not None)) for found in analysed if None not in found
        )
        wanted = [positions for positions in sets if len(positions) > 1 and positions[0] < layout.drawn]
        marginals = measure_marginals(curator, layout, needs[name] * rho_of_need, target, wanted) if needs[name] else []
        tables[name] = replace(tables[name], marginals=marginals)
    return tables


def _survey(curator: Curator, plan: Plan, name: str, rho: float, delta: float) -> Survey:
    """Choose how many of a subject's rows count in full, and weigh the table."""
    bound, table = 1, plan.tables[name]
    if table.owner:
        edges = np.unique(np.r_[0, np.round(1.4 ** np.arange(28))])
        variable = Variable(Reading(plan.subject.name, "rows", child=name), edges=edges.tolist())
        about = f"the rows that a subject has{_in(name)}"
        counts = curator.histogram(plan.subject.name, [Axis.of(variable)], 1, rho := rho / 2, about)[2:]
        mass = np.cumsum(np.where(counts > SURE * noise_scale(rho), counts, 0))
        bound = int(edges[2 + np.searchsorted(mass, _BOUND_QUANTILE * mass[-1])] - 1)
    about = f"the weight of the rows{_in(name)}" if table.owner else "the number of subjects"
    total = curator.histogram(name, [], bound, rho, about)[0]
    return Survey(curator, name, bound, max(float(total), 1), delta)


def _questions(
    plan: Plan, table: TablePlan, surveys: Mapping[str, Survey], public: Mapping[str, pd.DataFrame], rho: float
) -> Iterator[Question]:
    """List the attributes that a table brings. It finds the kind of each column, with at most `rho` each."""
    for key in table.references:
        ask = partial(measure_reference, surveys[table.name], plan, key, public)
        yield Question(table.name, _listed_weight(len(public[key.parent])), ask)
    if owner := table.owner:
        is_one = any(set(unique) <= set(owner.columns) for unique in table.unique_sets)
        declared = ColumnOptions(min=int(owner.parent == ENTITIES), max=1 if is_one else None, nullable=False)
        reading, name = Reading(owner.parent, "children", child=table.name), f"the number of rows{_in(table.name)}"
        ask = partial(surveys[owner.parent].numbers, name, reading, "number", declared)
        yield Question(owner.parent, _listed_weight(2) if is_one else 2 * _FOUND, ask)
    for column in table.columns:
        yield from _column_questions(table, column, surveys, rho)


def _column_questions(table: TablePlan, column: str, surveys: Mapping[str, Survey], rho: float) -> Iterator[Question]:
    """A column is one attribute, unless it orders siblings. Then its first value and its steps are drawn instead."""
    declared = table.columns[column]
    survey = surveys[table.name]
    owner = table.owner
    is_order = column == table.order_by
    name = column if table.name in ("", ENTITIES) else f"{table.name}.{column}"
    if owner and owner.parent == ENTITIES and not is_order:
        survey = surveys[ENTITIES] if _is_fixed(surveys[ENTITIES], table.name, column, rho := rho / 2) else survey
    rho = min(rho, 0.5 / (_FORM_NOISE * survey.total) ** 2)
    forms = survey.forms(column, declared.format, rho, name) if domains.needs_forms(declared) else {}
    kind = domains.kind_of(column, declared, forms, column in table.texts, is_order or column == table.target)
    kind = "number" if is_order and kind not in MEASURED else kind
    if kind in MEASURED:
        reading, measure_it = domains.number_reading(survey.table, column, kind, declared, forms), survey.numbers
    else:
        reading, measure_it = Reading(survey.table, "text", (column,)), survey.categories

    def ask(rho: float) -> Attribute:
        form = max(forms, key=forms.__getitem__, default="")
        return replace(measure_it(name, reading, kind, declared, rho), form=form, is_drawn=not is_order)

    is_found = kind in (*MEASURED, "category", "label") and not declared.values
    yield Question(survey.table, _FOUND if is_found else _listed_weight(len(declared.values or ())), ask)
    if owner and is_order:
        start, parent = replace(reading, table=owner.parent, what="start", child=table.name), surveys[owner.parent]
        first = declared.model_copy(update={"nullable": None})  # A parent may have no child.
        yield Question(owner.parent, _FOUND, partial(parent.numbers, f"the first {name}", start, kind, first))
        yield Question(table.name, _FOUND, partial(_gaps, survey, f"the step in {name}", replace(reading, what="gap")))


def _listed_weight(labels: int) -> float:
    """The weight of an attribute whose bins are known. It needs one histogram, in which more bins gather more noise."""
    return min(max(labels, 1) ** 0.5 / 4, 2 * _FOUND)


def _gaps(survey: Survey, name: str, reading: Reading, rho: float) -> Attribute:
    zero = {"date": "1970-01-01", "datetime": "1970-01-01", "duration": "0:00"}.get(reading.unit, "0")
    return survey.numbers(name, reading, "number", ColumnOptions(min=zero, nullable=True), rho)


def _is_fixed(entities: Survey, table: str, column: str, rho: float) -> bool:
    """Whether a column never changes within a history, as far as the noise lets one tell."""
    variable = Variable(Reading(ENTITIES, "changes", (column,), table), ["false", "true"])
    _, same, changes, _ = entities.curator.histogram(ENTITIES, [Axis.of(variable)], 1, rho, f"whether {column} changes")
    return bool(same > SURE * noise_scale(rho) and changes < min(3 * noise_scale(rho) + same / 100, same / 4))


def _position(table: TablePlan, survey: Survey) -> list[Attribute]:
    """A child's place among its siblings. Its bins are fixed, so it costs nothing."""
    if not table.owner or survey.bound == 1:
        return []
    variable = Variable(Reading(table.name, "position"), edges=_POSITIONS)
    shares = np.r_[0, np.where(np.array(_POSITIONS[:-1]) < survey.bound, 1.0, 0.1)]
    groupings = [[0, 0, 1, 2, 3, 4, 5, 6]] * 2 + [[0, 0, 1, 2, 2, 3, 3, 3], [0, 0, 1, 1, 1, 1, 1, 1]]
    name = f"the row's place{_in(table.name)}"
    return [Attribute(name, "number", variable, [], [], (shares / shares.sum()).tolist(), groupings, is_drawn=False)]


def _need(layout: MixtureLayout) -> float:
    """A table's claim on the budget for marginals."""
    varying = [layout.axis(position, 0).size > 1 for position in range(len(layout.slots))]
    return sum(varying[: layout.drawn]) * min(sum(varying) - 1, 8) * layout.measured.total**-0.5


def _slot_of(layout: MixtureLayout, table: str, column: str | None) -> int | None:
    """The position of a column's attribute in a row's context. Of histories, a fixed column's is the entity's."""
    for position, (slot, attribute) in enumerate(zip(layout.slots, layout.attributes, strict=True)):
        reading = attribute.variable.reading
        is_column = reading.columns == (column,) and reading.what in ("text", "number", "gap")
        if is_column and slot.table in (table, ENTITIES) and not slot.is_previous:
            return position
    return None


def _in(table: str) -> str:
    return f" in {table}" if table else ""
