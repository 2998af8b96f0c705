"""The plan of a private copy, from what is declared. It reads no row, and refuses what the guarantee cannot cover."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import NoReturn

from tree_assets.analyses.declared import Analysis
from tree_assets.analyses.formula import parse_formula, parse_variable
from tree_assets.core.errors import TreeAssetsError, did_you_mean, listed
from tree_assets.core.options import Options
from tree_assets.generators.private.plan import ENTITIES, Plan, TablePlan
from tree_assets.generators.private.rules import can_enforce, column_names
from tree_assets.io.databases.catalog import OPAQUE, SqlColumn, SqlTable
from tree_assets.relational.source.description import Database, ForeignKey
from tree_assets.relational.source.options import LONE
from tree_assets.rules.parser import parse_rule
from tree_assets.schema.keys import Key
from tree_assets.schema.options import ColumnOptions, IgnoreOptions, UniqueOptions

# Only these have been examined. Any other option or kind is refused, so a new one cannot weaken the guarantee unseen.
_TABLE_OPTIONS = {
    "columns", "rules", "entity", "order_by", "strict", "primary_key", "foreign_keys", "target", "public", "empty",
}  # fmt: skip
_COLUMN_OPTIONS = {"kind", "format", "min", "max", "nullable", "unique", "values"}
_KEY_OPTIONS = {"columns", "table", "references"}
_KINDS = {
    None, "number", "decimal", "boolean", "category", "label", "date", "datetime", "duration",
    "id", "email", "name", "username", "phone", "address", "postcode", "text", "drop",
}  # fmt: skip
Names = Mapping[str, Sequence[str]]


def make_plan(
    database: Database, analyses: Sequence[Analysis], names: Names, definitions: Mapping[str, SqlTable]
) -> Plan:
    """Plan a private copy.

    Parameters
    ----------
    database : Database
        As the config and the source's schema declare it, with no key that was found from the values.
    analyses : sequence of Analysis
    names : mapping of str to sequence of str
        The columns of each table.
    definitions : mapping of str to SqlTable
        The tables as their schema declares them, where they have one. They must not have been corrected by the rows.
    """
    owners = owners_of(database)
    tables: dict[str, TablePlan] = {}
    if entity := database.is_lone and database.tables[LONE].entity:
        declared = database.tables[LONE].columns
        kinds = {
            name: kind if (kind := declared.get(name, ColumnOptions()).kind) != "drop" else None for name in entity
        }
        keys = {name: ColumnOptions(kind=kind or "id", nullable=False) for name, kind in kinds.items()}
        tables[ENTITIES] = TablePlan(ENTITIES, list(entity), keys)
    for name, owner in owners.items():
        tables[name] = _table(database, name, owner, names[name], definitions.get(name, SqlTable()), tables)
    plan = Plan(tables, {name: list(map(Key.of, database.keys_from(name))) for name in database.public})
    for table in tables.values():
        _refuse_unenforceable(plan, table)
    for analysis in analyses:
        for columns in _related_columns(analysis, plan, names):
            homes = [name for name in tables if {table for table, _ in columns} <= set(plan.lineage(name))]
            for home in homes[:1]:
                tables[home].analysed.append(columns)
    return plan


def owners_of(database: Database) -> dict[str, ForeignKey | None]:
    """The key by which each private table belongs to the subject, the subject's table first. Raise if one has none."""
    _refuse_unexamined(database)
    keys = {name: [k for k in database.keys_from(name) if k.parent in database.private] for name in database.private}
    roots = [name for name in database.private if not keys[name]]
    subject = database.subject if database.is_subject_declared or len(roots) != 1 else roots[0]
    if subject is None:
        _refuse("the table of those to protect must be named. Set `subject`.")
    lineages: dict[str, list[str]] = {}
    owners: dict[str, ForeignKey | None] = {}
    for name in sorted(database.private, key=lambda name: (name != subject, database.order.index(name))):
        owner = max(keys[name], key=lambda key: len(lineages.get(key.parent, ())), default=None)
        above = lineages.get(owner.parent, []) if owner else []
        parents = [key.parent for key in keys[name]]
        for key in (key for key in keys[name] if key.parent not in above or parents.count(key.parent) > 1):
            _refuse(
                f"each private row must belong to one row of {subject!r} alone, and the key {key.text} may tie it to "
                f"another's. Give {key.columns[0]!r} `kind: drop` and take the key out, or make its parent public."
            )
        if not owner and name != subject:
            _refuse(
                f"each private row must belong to a row of {subject!r}, and no declared key leads there from "
                f"{name!r}. Declare its `foreign_keys`, or make it `public` or `empty`, or leave it out."
            )
        if database.tables[name].order_by and not (owner or database.tables[name].entity):
            _refuse(
                f"`order_by` orders the rows within a subject, and here each row{f' of {name!r}' * bool(name)} is one. "
                f"Remove it{', or set `entity`' * database.is_lone}."
            )
        owners[name], lineages[name] = owner, [name, *above]
    return owners


def _table(
    database: Database,
    name: str,
    owner: ForeignKey | None,
    names: Sequence[str],
    definition: SqlTable,
    earlier: Mapping[str, TablePlan],
) -> TablePlan:
    options, sql = database.tables[name], {column.name: column for column in definition.columns}
    held = Key(tuple(options.entity), ENTITIES, tuple(options.entity)) if options.entity else None
    held = Key.of(owner) if owner else held
    others = [key for key in database.keys_from(name) if key != owner]
    inherited = [Key.of(key) for key in others if key.parent in earlier]
    taken = {column for key in (*filter(None, [held]), *inherited) for column in key.columns}
    references = [Key.of(key) for key in others if key.parent not in earlier and not taken.issuperset(key.columns)]
    for key in references:
        if not taken.isdisjoint(key.columns):
            _refuse(f"the key of {name!r} to {key.parent!r} cannot share a column with another key. Take one out.")
        taken.update(key.columns)
    unique = list(dict.fromkeys([*database.unique_sets(name), *map(tuple, definition.unique)]))
    columns, dropped = {}, set()
    for column in names:
        declared = options.columns.get(column, ColumnOptions())
        is_key = column in taken or any(column in columns for columns in database.unique_sets(name))
        if declared.kind == "drop" or (
            column in sql and sql[column].family in OPAQUE and not (declared.kind or is_key)
        ):
            dropped.add(column)
        elif column not in taken:
            is_required = column in options.primary_key or (column in sql and not sql[column].nullable)
            implied = {"unique": (column,) in unique} | ({"nullable": False} if is_required else {})
            columns[column] = declared.model_copy(update=implied)
    for column in (column for column in options.order_by[:1] if column in names and column not in columns):
        _refuse(f"`order_by` cannot name {column!r}, which is a key or is left out. Name a date or a number.")
    return TablePlan(
        name,
        [column for column in names if column not in dropped],
        columns,
        held,
        inherited,
        references,
        order_by=next((column for column in options.order_by[:1] if column in columns), None),
        target=options.target,
        unique_sets=[columns for columns in unique if dropped.isdisjoint(columns)],
        rules=[*(rule for rule in options.rules if isinstance(rule, str)), *database.rules.get(name, ())],
        texts={column: sql[column].length or 0 for column in columns if column in sql and sql[column].family == "text"},
        left_out=[SqlColumn(c.name, c.family, c.nullable) for c in definition.columns if c.name in dropped],
    )


def _refuse_unenforceable(plan: Plan, table: TablePlan) -> None:
    known = {f"{name}.{column}" for name in plan.lineage(table.name) for column in plan.tables[name].columns}
    for rule in table.rules:
        if not (can_enforce(tree := parse_rule(rule)) and set(column_names(tree)) <= known.union(table.columns)):
            _refuse(
                f"the rule {rule!r} cannot hold. A rule may name the columns of a row and of the rows that it belongs "
                "to, but no key, no total and no other row. Remove it."
            )


def _related_columns(analysis: Analysis, plan: Plan, names: Names) -> Iterator[list[tuple[str, str]]]:
    """The sets of two or three columns whose histograms decide an analysis, the most telling first."""

    def found(name: str) -> tuple[str, str]:
        tables = sorted(names, key=lambda table: (table != analysis.table, table not in plan.tables))
        known = {
            alias.casefold(): (table, column)
            for table in reversed(tables)
            for column in names[table]
            for alias in (column, f"{table}.{column}")
        }
        for alias in (alias for alias in (name.casefold(), name.rpartition(".")[2].casefold()) if alias in known):
            return known[alias]
        raise TreeAssetsError(f"The analysis {analysis.text!r} names no column {name!r}.{did_you_mean(name, known)}")

    if analysis.sql:
        groups = _query_columns(analysis.sql)
    else:
        formula = parse_formula(analysis.text)
        outcomes = [name for text in (formula.outcome, analysis.event) if text for name in parse_variable(text).names]
        terms = [[name for text in term for name in parse_variable(text).names] for term in formula.terms]
        predictors = dict.fromkeys(name for term in terms for name in term)
        groups = [*([*outcomes, *term] for term in terms), *map(list, combinations(predictors, 2))]
    for group in groups:
        columns = [column for column in dict.fromkeys(map(found, group)) if column[0] in plan.tables]
        yield from [columns] if len(columns) in (2, 3) else map(list, combinations(columns, 2))


def _query_columns(sql: str) -> list[list[str]]:
    """For each aggregate of a query, its columns with those that group and filter the rows."""
    from sqlglot import exp

    from tree_assets.analyses.query import parse_query

    query = parse_query(sql)
    tables = {source.alias_or_name: source.name for source, _ in query.sources}
    splitting = [*query.keys, *filter(None, [query.select.args.get("where")])]
    return [
        [f"{tables.get(c.table, '')}.{c.name}" for part in (aggregate, *splitting) for c in part.find_all(exp.Column)]
        for aggregate in query.aggregates
    ]


def _refuse_unexamined(database: Database) -> None:
    if database.queries:
        _refuse("an `assert` rule cannot hold. Remove it.")
    for name, table in database.tables.items():
        _refuse_other_options(name, table, _TABLE_OPTIONS)
        for rule in (rule for rule in table.rules if not isinstance(rule, str | UniqueOptions | IgnoreOptions)):
            shown = rule.model_dump(exclude_defaults=True) if isinstance(rule, Options) else rule
            _refuse(f"the rule {shown} cannot hold. Remove it.")
        for declared in table.foreign_keys:
            _refuse_other_options(name, declared, _KEY_OPTIONS)
        for column, options in () if table.public else table.columns.items():
            _refuse_other_options(f"{name}.{column}" if name else column, options, _COLUMN_OPTIONS)
            if options.kind not in _KINDS:
                _refuse(f"column {column!r} cannot be of kind {options.kind}. Give it `kind: drop` or `kind: text`.")


def _refuse_other_options(name: str, options: Options, allowed: set[str]) -> None:
    fields = type(options).model_fields
    usual = {key: field.get_default(call_default_factory=True) for key, field in fields.items() if key not in allowed}
    if others := [key for key, default in usual.items() if getattr(options, key) != default]:
        _refuse(f"{listed(others)} cannot be set{f' for {name!r}' * bool(name)}. Remove it.")


def _refuse(reason: str) -> NoReturn:
    raise TreeAssetsError(f"With `epsilon`, {reason}")
