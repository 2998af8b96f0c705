"""What a private copy does with each column, in words. It follows from the plan and the measurements."""

from tree_assets.generators.private.invention import invented_kind
from tree_assets.generators.private.measurements import Attribute, Measurements
from tree_assets.generators.private.plan import ENTITIES, Plan
from tree_assets.generators.private.values import Decoder


def kinds(plan: Plan, measurements: Measurements, table: str) -> dict[str, str]:
    """The kind of each column of a table, less its foreign keys. A public table has none."""
    return {name: attribute.kind for name, attribute in _columns(plan, measurements, table).items()}


def treatments(plan: Plan, measurements: Measurements) -> dict[str, str]:
    """A line on each column, which in a database is named with its table."""
    lines = {}
    for table in (table for table in plan.tables.values() if table.name != ENTITIES):
        columns = _columns(plan, measurements, table.name)
        keys = [*filter(None, [table.owner]), *table.inherited, *table.references]
        parents = {column: key.parent for key in keys for column in key.columns}
        for name in (*table.names, *(column.name for column in table.left_out)):
            line = f"a key to {parents[name]}" if name in parents else "left out"
            line = _treatment(name, columns[name]) if name in columns else line
            lines[f"{table.name}.{name}" if table.name else name] = line
    return lines


def _columns(plan: Plan, measurements: Measurements, table: str) -> dict[str, Attribute]:
    return {
        reading.columns[0]: attribute
        for home in (name for name in (ENTITIES, table) if name in plan.tables)
        for attribute in measurements.tables[home].attributes
        if (reading := attribute.variable.reading).what in ("text", "number")
        if home == ENTITIES or reading.columns[0] in plan.tables[table].columns
    }


def _treatment(name: str, attribute: Attribute) -> str:
    decoder, labels = Decoder(attribute), attribute.variable.labels or []
    fixed = "; the same throughout a history" * (decoder.reading.table == ENTITIES)
    if not attribute.counts:
        return "not learned, since too few subjects have a value to find its range. Declare its `min` and `max`"
    if decoder.is_number:
        return f"modelled as a {attribute.kind}, in {attribute.variable.size - 1} bins{fixed}"
    if not labels and attribute.kind in ("category", "label"):
        hint = ". Declare its `values`, or its `kind` and `format`, to keep it" * (invented_kind(name) == "text")
        return f"invented, since no value of it is common enough to be found{hint}"
    if not labels:
        return f"invented, as {attribute.kind}"
    others = "invented" if decoder.shares[-1] else "left out"
    origin = f"the {len(labels)} that were found; the others are {others}" if attribute.is_open else "declared"
    return f"modelled as {'true or false' if attribute.kind == 'boolean' else f'categories: {origin}'}{fixed}"
