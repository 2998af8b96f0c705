"""Fitting one private table: which generators draw it, and what each of them is given."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from tree_assets.constraints.discovery.sample import FEW_VALUES, NEARLY_ALL
from tree_assets.constraints.enforcement.equation import Equation
from tree_assets.constraints.enforcement.repairs import Inequality
from tree_assets.core.errors import listed
from tree_assets.core.seeds import stream
from tree_assets.core.workers import Workers
from tree_assets.frames.dtypes import Dtype
from tree_assets.generators.autoregressive.generator import AutoregressiveGenerator
from tree_assets.generators.families import Families
from tree_assets.generators.invention import InventionGenerator
from tree_assets.generators.options import Settings
from tree_assets.generators.protocol import ContextColumn, TrainingRows
from tree_assets.learning.quantiles import winsorize
from tree_assets.relational.context import children
from tree_assets.relational.context.attributes import Attribute, count_name, learned_frame, plain_column
from tree_assets.relational.context.discovery import find_orders, find_parent_rules
from tree_assets.relational.context.further_counts import FurtherCounts
from tree_assets.relational.context.relations import InheritedColumn, Relation, Rule
from tree_assets.relational.context.routes import Route
from tree_assets.relational.context.spanning import Siblings, denials_of, found_relations
from tree_assets.relational.layout import SUBJECT, TableLayout
from tree_assets.relational.model import TableModel
from tree_assets.relational.polymorphic import undecided
from tree_assets.relational.references.eligibility import Eligibility, find_apart, is_hierarchy, with_scopes
from tree_assets.relational.references.model import Reference, fit_reference
from tree_assets.relational.references.profiles import MIN_PARENTS, Profile, fit_profiles
from tree_assets.relational.source.description import ForeignKey
from tree_assets.relational.source.keys import EMPTY, ORPHAN
from tree_assets.schema.codes import invented_codes
from tree_assets.schema.declared.comparison import Comparison
from tree_assets.schema.declared.conditional import Conditional
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.table import Schema

_MAX_CONTEXT = 48  # of the ancestors' attributes that the columns are drawn from, the nearest first
_MAX_ROW_ATTRIBUTES, _MAX_PARENT_ATTRIBUTES = 24, 16  # the same for a reference


def root_rows(layout: TableLayout) -> TrainingRows | None:
    """The rows for the root generator. A table has none if it has an owner, is tiny, or has too few columns."""
    if layout.owner or layout.is_tiny:
        return None
    schema, database = _without(layout.schema, layout.filled), layout.joins.database
    # Only the root generator can be steered, and only it can draw a unique number.
    needs_root = layout.name == database.subject or any(column.declared.unique for column in schema.modelled)
    if len(schema.modelled) < (1 if needs_root else 2):
        return None
    frame = layout.frame[schema.names].assign(**{SUBJECT: layout.joins.subjects(layout.name)}).iloc[layout.rows]
    target = database.tables[layout.name].target
    return TrainingRows(frame, replace(schema, entity=[SUBJECT]), target if target in schema.names else None)


def fit_related(layout: TableLayout, settings: Settings, workers: Workers) -> TableModel:
    """Fit every part of a table's model but its root generator."""
    joins, name, frame, names = layout.joins, layout.name, layout.frame, layout.schema.names
    keys, foreign = joins.database.keys_from(name), joins.database.foreign_columns(name)
    declared = (rule for rule in layout.declared if not (isinstance(rule, InheritedColumn) and rule.column in names))
    found: list[Relation] = [] if layout.is_tiny else [*layout.found_exclusions(), *layout.found_family_rules()]
    model = TableModel(
        name,
        layout.schema,
        {column: Dtype.of(frame[column]) for column in frame if column in foreign or column in names},
        len(frame),
        layout.unique_sets,
        [column for column in foreign if not frame[column].hasnans],
        [*declared, *layout.inherited, *layout.found_totals(), *found],
        [key for key in keys if joins.is_deferred(key)],
    )
    model = (_fit_tiny if layout.is_tiny else _fit_learned)(layout, model, settings, workers)
    return replace(model, relations=[*model.relations, *_found_by(model, layout.siblings)])


def _fit_tiny(layout: TableLayout, model: TableModel, settings: Settings, workers: Workers) -> TableModel:
    structure, references, earlier = [], [], list[ForeignKey]()
    for key in dict.fromkeys([*layout.immediate, *model.deferred_foreign_keys]):
        parents = layout.joins.parents(key)
        if not layout.keeps_parents(key) and len(rows := np.flatnonzero(parents >= 0)):
            eligibility, sets = _eligibility(layout, key, earlier, [], []), _completed(layout, key, earlier, [])
            if not (eligibility.shared or eligibility.scope or eligibility.apart):  # Siblings stay siblings.
                sets, groups = [key.columns], pd.factorize(parents[rows])[0]
            else:
                groups = np.arange(len(rows))
            families = Families.singletons(rows)
            references.append(fit_reference(layout.joins, eligibility, families, ([], []), sets, layout.seed))
            parents = parents.copy()
            parents[rows] = groups
        structure.append((key, parents))
        earlier.append(key)
    frame, subjects = layout.frame, layout.joins.subjects(layout.name)
    schema = replace(layout.schema, entity=[SUBJECT])
    real = TrainingRows(frame.assign(**{SUBJECT: subjects}), schema, unique_sets=layout.unique_sets)
    columns = InventionGenerator.fit(real, settings, layout.seed, workers)
    codes = invented_codes(frame, schema.kept, subjects, layout.joins.min_count)
    note = (
        f"Table {layout.name!r} is too small to learn from. Its copy has the same number of rows and the same "
        "structure of keys, with invented values. If it is not private, set `public: true`."
        + f" Otherwise list the `values` of {listed(list(codes))}, which seem to hold codes."
        * bool(codes)
    )
    notes = [note] if model.rows else []
    return replace(
        model, schema=columns.schema, references=references, structure=structure, columns=columns, notes=notes
    )


def _fit_learned(layout: TableLayout, model: TableModel, settings: Settings, workers: Workers) -> TableModel:
    joins, name, owner = layout.joins, layout.name, layout.owner
    hidden = _attach_hidden(layout, name, joins.database.keys_to(name))
    above = [
        replace(attribute, path=(owner,), column=replace(attribute.column, name=f"{attribute.name} of its parent"))
        for attribute in (_attach_hidden(layout, owner.parent, [owner]) if owner else ())
        if owner
    ]
    profiles, root = list(_profiles(layout)), root_rows(layout)
    extra = [*above, *(profile.attribute for profile in profiles)]
    known = root.schema.names if root else [layout.numbering.column.name] if layout.numbering else []
    references, earlier = [], [owner] if owner else []
    for key in (key for key in (*layout.immediate, *layout.deferred) if key != owner):
        columns = layout.schema.names if key in layout.deferred else known
        references.append(_fit_reference(layout, key, earlier, columns, extra))
        earlier.append(key)
    subjects, counts = pd.factorize(joins.subjects(name)[layout.rows])[0], children.counts(joins, name)
    model = replace(
        model,
        references=references,
        owner=owner,
        ownerless=(int(np.sum(layout.parents == EMPTY)), int(np.sum(layout.parents == ORPHAN))) if owner else (0, 0),
        order_by=layout.order_by,
        is_ordered=layout.families.is_ordered,
        numbering=layout.numbering,
        family_states=layout.family_states,
        profiles=profiles,
        mirrored=_mirrored(layout, references),
        is_mandatory=bool(owner and joins.counts(owner).all()),
        max_children={
            column: float(winsorize(numbers[layout.rows].astype(float), subjects, joins.min_count).max())
            for column, numbers in counts.items()
        },
        further_counts=_fit_further_counts(layout, hidden, counts),
    )
    rows, context = _remaining_rows(layout, [*known, *layout.filled], hidden, extra)
    if not rows.schema.columns:
        return model
    return replace(model, columns=AutoregressiveGenerator.fit(rows, settings, layout.seed, workers), context=context)


def _mirrored(layout: TableLayout, references: list[Reference]) -> Route | None:
    """The bridge whose rows each owner's children repeat one for one, as an order's lines do its basket's."""
    scopes = (scope for reference in references for scope in reference.eligibility.strict_scopes)
    for route in (scope.routes[0] for scope in scopes if scope.bridge_path and scope.row_path[0] == layout.owner):
        if np.mean(route.counts(layout.joins) == layout.joins.counts(route.row_path[0])) >= NEARLY_ALL:
            return route
    return None


def _attach_hidden(layout: TableLayout, table: str, keys: list[ForeignKey]) -> list[Attribute]:
    """Add to a table the counts of the children that it models, and the medians of those by these keys."""
    joins = layout.joins
    modelled = children.modelled_keys(joins, table)
    hidden = {count_name(key): joins.counts(key) for key in modelled}
    for key in (key for key in keys if key in modelled):
        hidden |= children.medians(joins, key)
    frame = joins.frames[table] = joins.frames[table].assign(**hidden)
    return [Attribute((), name, plain_column(name, frame[name], "number"), is_derived=True) for name in hidden]


def _fit_further_counts(
    layout: TableLayout, hidden: list[Attribute], counts: dict[str, np.ndarray]
) -> FurtherCounts | None:
    modelled = {attribute.name for attribute in hidden}
    if not (further := {name: numbers for name, numbers in counts.items() if name not in modelled}):
        return None
    attributes = [*(a for a in hidden if a.name in counts), *layout.namespace.predictors(())][:_MAX_CONTEXT]
    return FurtherCounts.fit(layout.joins, layout.name, layout.rows, attributes, further, layout.seed)


def _profiles(layout: TableLayout) -> Iterator[Profile]:
    joins, namespace, rows = layout.joins, layout.namespace, layout.rows
    subjects = pd.factorize(joins.subjects(layout.name)[rows])[0]
    above = namespace.predictors((layout.owner,)) if layout.owner else ()
    dates = [attribute for attribute in above if attribute.column.kind in ("date", "datetime")]
    attributes = [*dates[:1], *(column for column in namespace.predictors(()) if column.name not in layout.filled)]
    for key in layout.immediate:
        if joins.is_fixed(key.parent) and len(joins.frames[key.parent]) > MIN_PARENTS:
            for profile in fit_profiles(joins, key, rows, subjects, attributes):
                profile.attach(joins)
                yield profile


def _fit_reference(
    layout: TableLayout, key: ForeignKey, earlier: list[ForeignKey], known: list[str], extra: list[Attribute]
) -> Reference:
    """Fit a reference that is chosen after the `earlier` keys and the `known` columns."""
    of_row = [attribute for attribute in layout.namespace.predictors(()) if attribute.name in known]
    of_row += _predictors(layout, earlier, extra)
    of_parent = _predictors(layout, [key], extra)[:_MAX_PARENT_ATTRIBUTES]
    orders = list(find_orders(layout.namespace, of_row, of_parent))
    eligibility = _eligibility(layout, key, earlier, known, orders)
    if not (eligibility.shared or eligibility.strict_scopes):  # Most of what is found there would follow from those.
        rows = layout.rows[layout.joins.parents(key)[layout.rows] >= 0]
        found = find_parent_rules(layout.namespace, of_row[:_MAX_ROW_ATTRIBUTES], of_parent, rows, orders)
        repeated = set(layout.inherited_by(key))
        others = [rule for rule in found if repeated.isdisjoint(a.source for a in rule.attributes)]
        eligibility = replace(eligibility, rules=[*eligibility.rules, *others])
    attributes = of_row[:_MAX_ROW_ATTRIBUTES], [attribute.from_parent() for attribute in of_parent]
    sets, seed = _completed(layout, key, earlier, known), int(stream(layout.seed, key.text).integers(1 << 30))
    families = undecided(layout.families, key, earlier, layout.joins)
    # Where no row is left to learn from, the reference learns from all of them that it is empty.
    families = families if len(families.rows) else layout.families
    return fit_reference(layout.joins, eligibility, families, attributes, sets, seed)


def _eligibility(
    layout: TableLayout, key: ForeignKey, earlier: list[ForeignKey], known: list[str], orders: list[Rule]
) -> Eligibility:
    joins = layout.joins

    def is_due(rule: Rule) -> bool:
        is_known = all(a.path[0] in (*earlier, key) if a.path else a.name in known for a in rule.attributes)
        return is_known and any(attribute.path[:1] == (key,) for attribute in rule.attributes)

    shared = [column for column in key.columns if any(column in other.columns for other in earlier)]
    rules = [*(rule for rule in layout.declared if isinstance(rule, Rule) and is_due(rule)), *orders]
    # A number of many values would find no equal. It is handed down once the parents are chosen.
    alike = [name for name in layout.inherited_by(key) if key.child == key.parent and _repeats_in_copy(layout, name)]
    eligibility = Eligibility(key, shared, None, find_apart(joins, key, earlier), rules, alike=alike)
    eligibility = with_scopes(joins, eligibility, earlier, stream(layout.seed, "scope"))
    if key.child != key.parent or not is_hierarchy(joins.parents(key)):
        return eligibility
    dated = [rule for rule in orders if not rule.attributes[0].path and len({a.source for a in rule.attributes}) == 1]
    later = [order.attributes[0] for order in dated if ">=" in order.rule.text]
    numbered = (
        [layout.namespace.attributes[layout.numbering.column.name]] if layout.numbering and eligibility.scope else []
    )
    # Where a parent is always later, as the next step is, that order already rules out a circle.
    return replace(eligibility, is_hierarchy=bool(later) or not dated, seniority=next(iter([*later, *numbered]), None))


def _repeats_in_copy(layout: TableLayout, name: str) -> bool:
    return not isinstance(layout.schema.column(name), Measured) or layout.frame[name].nunique() <= FEW_VALUES


def _completed(
    layout: TableLayout, key: ForeignKey, earlier: list[ForeignKey], known: list[str]
) -> list[tuple[str, ...]]:
    """The unique sets that are complete once this key is drawn, and not before."""
    before = {*known, *(column for other in earlier for column in other.columns)}
    return [names for names in layout.unique_sets if set(names) - before and set(names) <= before | set(key.columns)]


def _predictors(layout: TableLayout, keys: list[ForeignKey], extra: list[Attribute]) -> list[Attribute]:
    """The attributes that these keys lead to: the parents', then the `extra` ones, then the other ancestors'."""
    namespace = layout.namespace
    paths = [
        path for key in keys for path in namespace.paths.values() if path[0] == key and namespace.is_immediate(path[1:])
    ]
    found = [attribute for path in paths for attribute in namespace.predictors(path)]
    empty = [namespace.keys[key.columns[-1]] for key in keys if (layout.joins.parents(key) < 0).any()]
    near = [attribute for attribute in found if len(attribute.path) == 1]
    near += [attribute for attribute in (*extra, *empty) if attribute.path[0] in keys]
    return list({attribute.name: attribute for attribute in (*near, *found)}.values())


def _remaining_rows(
    layout: TableLayout, known: list[str], hidden: list[Attribute], extra: list[Attribute]
) -> tuple[TrainingRows, list[Attribute]]:
    """The `hidden` columns and those that are not `known` once the keys are, and the attributes of their context."""
    joins, namespace, schema = layout.joins, layout.namespace, layout.schema
    columns = [*(column for column in schema.kept if column.name not in known), *(a.column for a in hidden)]
    drawn = {column.name for column in columns}
    across = [
        relation.rule
        for relation in layout.declared
        if isinstance(relation, Rule) and all(namespace.is_immediate(a.path) for a in relation.attributes)
    ]
    rules = [*(Conditional([], comparison) for comparison in schema.comparisons), *schema.conditionals, *across]
    rules = [rule for rule in rules if not drawn.isdisjoint(rule.names)]
    denials = [
        denial
        for denial in denials_of(
            layout.declared, lambda: namespace.attributes, list(layout.owner.columns) if layout.owner else []
        )
        if not drawn.isdisjoint(denial.row_names)
        and all(namespace.is_immediate(namespace.attributes[c.name].path) for c in denial.columns)
    ]
    context = [
        *(attribute for attribute in namespace.predictors(()) if attribute.name in known and not layout.owner),
        *_predictors(layout, layout.immediate, extra)[:_MAX_CONTEXT],
        *(namespace.attributes[name] for rule in rules for name in rule.names if name not in drawn),
        *(namespace.attributes[c.name] for denial in denials for c in denial.columns if c.name not in drawn),
    ]
    context = list({attribute.name: attribute for attribute in context}.values())
    plain = [rule.consequence for rule in rules if not rule.conditions and isinstance(rule.consequence, Comparison)]
    schema = replace(
        _without(schema, known),
        columns=columns,
        comparisons=plain,
        conditionals=[rule for rule in rules if rule.conditions or not isinstance(rule.consequence, Comparison)],
        entity=[SUBJECT],
        order_by=layout.order_by,
    )
    deferred = {c for key in layout.deferred for c in key.columns} - {
        c for key in layout.immediate for c in key.columns
    }
    frame = pd.concat([learned_frame(context, joins, layout.name), joins.frames[layout.name][schema.names]], axis=1)
    rows = TrainingRows(
        frame.assign(**{SUBJECT: joins.subjects(layout.name)}),
        schema,
        joins.database.tables[layout.name].target,
        layout.families,
        [ContextColumn(a.column, not a.is_derived or bool(a.year_of), a.path[:1] != (layout.owner,)) for a in context],
        [attribute.name for attribute in hidden],
        [names for names in layout.unique_sets if deferred.isdisjoint(names) and not drawn.isdisjoint(names)],
        denials=denials,
        auxiliary=[a.name for a in hidden if a.name not in map(count_name, joins.database.keys_to(layout.name))],
    )
    return rows, context


def _without(schema: Schema, names: Iterable[str]) -> Schema:
    """The schema without some columns, and without the rules that name them."""
    names = set(names)
    rules = {
        kind: [rule for rule in getattr(schema, kind) if names.isdisjoint(rule.names)]
        for kind in ("comparisons", "conditionals", "combinations", "unique_sets")
    }
    return replace(schema, columns=[column for column in schema.kept if column.name not in names], **rules)  # type: ignore[arg-type]


def _found_by(model: TableModel, siblings: Callable[[], Siblings]) -> Iterator[Relation]:
    """The relations across tables that the parts of a model found, and keep."""
    for reference in model.references:
        eligibility = reference.eligibility
        yield from (rule for rule in eligibility.rules if not rule.declared)
        yield from (scope.agreement(reference.key) for scope in eligibility.strict_scopes)
    named = {column.name: Attribute((), column.name, column) for column in model.schema.kept}
    named |= {attribute.name: attribute for attribute in model.context if not attribute.is_derived}
    if isinstance(model.columns, AutoregressiveGenerator):
        hidden = {column.name: Attribute((), column.name, column) for column in model.columns.schema.kept}
        yield from found_relations(model.name, model.columns.denials, hidden | named, siblings)
    for constraint in (constraint for codec in model.codecs for constraint in codec.constraints):
        is_formula = constraint.kind == "implication" and len(constraint.rule.consequence.columns) > 1
        is_found = (is_formula or isinstance(constraint, Equation | Inequality)) and not constraint.declared
        is_found &= constraint.is_invariant and not getattr(constraint, "offsets", None)
        if is_found and set(constraint.names) <= set(named):
            attributes = [named[name] for name in constraint.names]
            if any(attribute.path for attribute in attributes):
                rule = constraint.rule  # type: ignore[union-attr]
                yield Rule(model.name, rule if isinstance(rule, Conditional) else Conditional([], rule), attributes)
