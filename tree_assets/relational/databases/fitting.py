"""Fitting one private table, from its own rows and those of the tables around it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from tree_assets.core.seeds import stream
from tree_assets.core.workers import Workers
from tree_assets.diffusion import steps as diffusion
from tree_assets.diffusion.model import Model
from tree_assets.diffusion.options import Settings
from tree_assets.relational.databases import children
from tree_assets.relational.databases.attributes import Attribute, plain_column
from tree_assets.relational.databases.columns import SUBJECT, ColumnModel, fit_columns
from tree_assets.relational.databases.description import ForeignKey
from tree_assets.relational.databases.discovery import find_orders
from tree_assets.relational.databases.families import Families
from tree_assets.relational.databases.keys import EMPTY, ORPHAN
from tree_assets.relational.databases.layout import TableLayout
from tree_assets.relational.databases.model import TableModel
from tree_assets.relational.databases.references.eligibility import Eligibility, find_apart, find_scope, is_hierarchy
from tree_assets.relational.databases.references.model import Reference, fit_reference
from tree_assets.relational.databases.references.profiles import MIN_PARENTS, Profile, fit_profiles
from tree_assets.relational.databases.relations import Agreement, InheritedColumn, Relation, Rule
from tree_assets.relational.databases.tiny import TinyModel
from tree_assets.tables.constraints.comparison import Comparison
from tree_assets.tables.constraints.conditional import Conditional
from tree_assets.tables.constraints.enforcement.equation import Equation
from tree_assets.tables.constraints.enforcement.repairs import Inequality
from tree_assets.tables.dtypes import Dtype
from tree_assets.tables.schema import Schema

_MAX_GIVEN = 48  # of the ancestors' attributes that the columns are drawn from, the nearest first
_MAX_OWN, _MAX_THEIRS = 24, 16  # the same for a reference


def fit(layout: TableLayout, settings: Settings, workers: Workers, threads: int) -> TableModel:
    """Fit every part of a table's model."""
    joins, name, frame = layout.joins, layout.name, layout.frame
    keys, foreign = joins.database.keys_from(name), joins.database.foreign_columns(name)
    relations: list[Relation] = [
        *(
            own
            for own in layout.declared
            if not (isinstance(own, InheritedColumn) and own.column in layout.schema.names)
        ),
        *layout.copies,
        *layout.found_totals(),
    ]
    model = TableModel(
        name,
        layout.schema,
        {own: Dtype.of(frame[own]) for own in frame if own in foreign or own in layout.schema.names},
        len(frame),
        layout.unique_sets,
        [own for own in foreign if not frame[own].hasnans],
        relations,
        [key for key in keys if joins.is_deferred(key)],
    )
    model = _fit_tiny(layout, model) if layout.is_tiny else _fit_learned(layout, model, settings, workers, threads)
    return replace(model, relations=[*model.relations, *_found_by(model)])


def _fit_tiny(layout: TableLayout, model: TableModel) -> TableModel:
    structure, references, earlier = [], [], list[ForeignKey]()
    for key in dict.fromkeys([*layout.early, *model.late]):
        parents = layout.joins.parents(key)
        if not layout.keeps(key) and len(rows := np.flatnonzero(parents >= 0)):
            eligibility, sets = _eligibility(layout, key, earlier, [], []), _completed(layout, key, earlier, [])
            if not (eligibility.shared or eligibility.scope or eligibility.apart):  # Siblings stay siblings.
                sets, groups = [key.columns], pd.factorize(parents[rows])[0]
            else:
                groups = np.arange(len(rows))
            families = Families(rows, np.ones(len(rows), int), False)
            references.append(fit_reference(layout.joins, eligibility, families, ([], []), sets, layout.seed))
            parents = parents.copy()
            parents[rows] = groups
        structure.append((key, parents))
        earlier.append(key)
    note = (
        f"Table {layout.name!r} is too small to learn from. Its copy has the same number of rows and the same "
        "structure of keys, with invented values. If it is not private, set `public: true`."
    )
    tiny = TinyModel.fit(layout.frame, layout.schema, structure)
    return replace(model, schema=tiny.schema, references=references, tiny=tiny, notes=[note] if model.rows else [])


def _fit_learned(
    layout: TableLayout, model: TableModel, settings: Settings, workers: Workers, threads: int
) -> TableModel:
    joins, name, owner = layout.joins, layout.name, layout.owner
    hidden = _attach_hidden(layout, name, joins.database.keys_to(name))
    inherited = [replace(own, path=(owner,)) for own in _attach_hidden(layout, owner.parent, [owner])] if owner else []
    inherited = [replace(own, column=replace(own.column, name=f"{own.name} of its parent")) for own in inherited]
    profiles = list(_profiles(layout))
    root = _fit_root(layout, settings, workers, threads)
    extra = [*inherited, *(own.attribute for own in profiles)]
    known = root.codec.schema.names if root else [layout.numbering.column.name] if layout.numbering else []
    references, earlier = [], [owner] if owner else []
    for key in (key for key in (*layout.early, *layout.late) if key != owner):
        references.append(
            _fit_reference(layout, key, earlier, layout.schema.names if key in layout.late else known, extra)
        )
        earlier.append(key)
    return replace(
        model,
        references=references,
        owner=owner,
        ownerless=(int(np.sum(layout.parents == EMPTY)), int(np.sum(layout.parents == ORPHAN))) if owner else (0, 0),
        is_ordered=layout.families.is_ordered,
        numbering=layout.numbering,
        profiles=profiles,
        root=root,
        columns=_fit_columns(layout, [*known, *layout.filled], hidden, extra, workers),
    )


def _attach_hidden(layout: TableLayout, table: str, keys: list[ForeignKey]) -> list[Attribute]:
    """Add to a table the counts of its children, and the medians of those by these keys."""
    joins = layout.joins
    hidden = children.counts(joins, table) | {
        name: own for key in keys for name, own in children.medians(joins, key).items()
    }
    frame = joins.frames[table] = joins.frames[table].assign(**hidden)
    return [Attribute((), name, plain_column(name, frame[name], "number"), is_derived=True) for name in hidden]


def _profiles(layout: TableLayout) -> Iterator[Profile]:
    joins, namespace, rows = layout.joins, layout.namespace, layout.rows
    subjects = pd.factorize(joins.subjects(layout.name)[rows])[0]
    above = (
        [own for own in namespace.readable((layout.owner,)) if own.column.kind in ("date", "datetime")]
        if layout.owner
        else []
    )
    attributes = [*above[:1], *(own for own in namespace.readable(()) if own.name not in layout.filled)]
    for key in layout.early:
        if joins.is_fixed(key.parent) and len(joins.frames[key.parent]) > MIN_PARENTS:
            for profile in fit_profiles(joins, key, rows, subjects, attributes):
                profile.attach(joins)
                yield profile


def _fit_root(layout: TableLayout, settings: Settings, workers: Workers, threads: int) -> Model | None:
    """The diffusion model of a table that has no owner, unless it has too few columns to need one."""
    schema = _without(layout.schema, layout.filled)
    if layout.owner or len(schema.modelled) < (1 if any(own.declared.unique for own in schema.modelled) else 2):
        return None
    frame = layout.frame[schema.names].assign(**{SUBJECT: layout.joins.subjects(layout.name)}).iloc[layout.rows]
    return diffusion.fit(frame, replace(schema, entity=[SUBJECT]), None, settings, layout.seed, workers, threads)


def _fit_reference(
    layout: TableLayout, key: ForeignKey, earlier: list[ForeignKey], known: list[str], extra: list[Attribute]
) -> Reference:
    """Fit a reference that is chosen after the `earlier` keys and the `known` columns."""
    own = [*(one for one in layout.namespace.readable(()) if one.name in known), *_readable(layout, earlier, extra)]
    theirs = _readable(layout, [key], extra)[:_MAX_THEIRS]
    eligibility = _eligibility(layout, key, earlier, known, list(find_orders(layout.namespace, own, theirs)))
    attributes = own[:_MAX_OWN], [one.from_parent() for one in theirs]
    sets, seed = _completed(layout, key, earlier, known), int(stream(layout.seed, key.text).integers(1 << 30))
    return fit_reference(layout.joins, eligibility, layout.families, attributes, sets, seed)


def _eligibility(
    layout: TableLayout, key: ForeignKey, earlier: list[ForeignKey], known: list[str], orders: list[Rule]
) -> Eligibility:
    joins = layout.joins

    def is_due(rule: Rule) -> bool:
        is_known = all(own.path[0] in (*earlier, key) if own.path else own.name in known for own in rule.attributes)
        return is_known and any(own.path[:1] == (key,) for own in rule.attributes)

    shared = [column for column in key.columns if any(column in own.columns for own in earlier)]
    rules = [*(own for own in layout.declared if isinstance(own, Rule) and is_due(own)), *orders]
    scope = find_scope(joins, Eligibility(key, shared), earlier, stream(layout.seed, "scope"))
    eligibility = Eligibility(key, shared, scope, find_apart(joins, key, earlier), rules)
    if key.child != key.parent or not is_hierarchy(joins.parents(key)):
        return eligibility
    dated = [own for own in orders if not own.attributes[0].path and len({one.source for one in own.attributes}) == 1]
    later = [own.attributes[0] for own in dated if ">=" in own.rule.text]
    numbered = [layout.namespace.attributes[layout.numbering.column.name]] if layout.numbering and scope else []
    # Where a parent is always later, as the next step is, that order already rules out a circle.
    return replace(eligibility, is_hierarchy=bool(later) or not dated, seniority=next(iter([*later, *numbered]), None))


def _completed(
    layout: TableLayout, key: ForeignKey, earlier: list[ForeignKey], known: list[str]
) -> list[tuple[str, ...]]:
    """The unique sets whose last columns a key fills."""
    before = {*known, *(column for own in earlier for column in own.columns)}
    return [own for own in layout.unique_sets if set(own) - before and set(own) <= before | set(key.columns)]


def _readable(layout: TableLayout, keys: list[ForeignKey], extra: list[Attribute]) -> list[Attribute]:
    """The attributes that these keys lead to: the parents' own, then the `extra` ones, then the other ancestors'."""
    namespace = layout.namespace
    paths = [
        path for key in keys for path in namespace.paths.values() if path[0] == key and namespace.is_early(path[1:])
    ]
    found = [own for path in paths for own in namespace.readable(path)]
    empty = [namespace.keys[key.columns[-1]] for key in keys if (layout.joins.parents(key) < 0).any()]
    near = [*(own for own in found if len(own.path) == 1), *(own for own in (*extra, *empty) if own.path[0] in keys)]
    return list({own.name: own for own in (*near, *found)}.values())


def _fit_columns(
    layout: TableLayout, known: list[str], hidden: list[Attribute], extra: list[Attribute], workers: Workers
) -> ColumnModel | None:
    """The model of the columns that are not `known` once the keys are, and of the `hidden` ones."""
    namespace, own = layout.namespace, layout.schema
    columns = [*(column for column in own.kept if column.name not in known), *(one.column for one in hidden)]
    if not (drawn := {column.name for column in columns}):
        return None
    across = [
        one
        for one in layout.declared
        if isinstance(one, Rule) and all(namespace.is_early(a.path) for a in one.attributes)
    ]
    rules = [*(Conditional([], one) for one in own.comparisons), *own.conditionals, *(one.rule for one in across)]
    rules = [rule for rule in rules if not drawn.isdisjoint(rule.names)]
    given = [
        *(one for one in namespace.readable(()) if one.name in known and not layout.owner),
        *_readable(layout, layout.early, extra)[:_MAX_GIVEN],
        *(namespace.attributes[name] for rule in rules for name in rule.names if name not in drawn),
    ]
    plain = [rule.consequence for rule in rules if not rule.conditions and isinstance(rule.consequence, Comparison)]
    schema = replace(
        _without(own, known),
        columns=columns,
        comparisons=plain,
        conditionals=[rule for rule in rules if rule.conditions or not isinstance(rule.consequence, Comparison)],
        order_by=layout.order_by,
    )
    late = {column for key in layout.late for column in key.columns} - {c for key in layout.early for c in key.columns}
    sets = [one for one in layout.unique_sets if late.isdisjoint(one) and not drawn.isdisjoint(one)]
    given, names = list({one.name: one for one in given}.values()), [one.name for one in hidden]
    return fit_columns(layout.joins, layout.name, schema, given, names, layout.families, sets, layout.seed, workers)


def _without(schema: Schema, names: Iterable[str]) -> Schema:
    """The schema without some columns, and without the rules that name them."""
    names = set(names)
    rules = {
        kind: [rule for rule in getattr(schema, kind) if names.isdisjoint(rule.names)]
        for kind in ("comparisons", "conditionals", "combinations", "unique_sets")
    }
    return replace(schema, columns=[own for own in schema.kept if own.name not in names], **rules)  # type: ignore[arg-type]


def _found_by(model: TableModel) -> Iterator[Relation]:
    """The relations across tables that the parts of a model found, and keep."""
    for reference in model.references:
        eligibility = reference.eligibility
        yield from (rule for rule in eligibility.rules if not rule.declared)
        if (scope := eligibility.scope) and scope.is_strict:
            yield Agreement(model.name, scope.own, (reference.key, *scope.theirs))
    if model.columns:
        named = {own.name: Attribute((), own.name, own) for own in model.schema.kept}
        named |= {own.name: own for own in model.columns.given if not own.is_derived}
        for constraint in model.columns.codec.constraints:
            if (
                isinstance(constraint, Equation | Inequality)
                and not constraint.declared
                and set(constraint.names) <= set(named)
            ):
                attributes = [named[name] for name in constraint.names]
                if any(own.path for own in attributes):
                    yield Rule(model.name, Conditional([], constraint.rule), attributes)
