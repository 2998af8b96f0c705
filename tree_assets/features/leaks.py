"""What a run says of the dates that features rely on, and of what could leak the future into them."""

from collections.abc import Collection, Mapping

import pandas as pd

from tree_assets.features.dating import Dating
from tree_assets.features.plan import Plan
from tree_assets.features.tables import OVERWRITTEN, TableColumns
from tree_assets.frames.naming import has_word
from tree_assets.relational.source.options import LONE

_STATES = "status state stage outcome result active closed cancelled canceled deleted refunded returned paid"


def dating_notes(plan: Plan, datings: Mapping[str, Dating]) -> list[str]:
    """Say which column dates each table, and which columns are taken to be filled in later."""
    options, used = plan.options, {hop.table for related in plan.related for hop in related.path}
    dated = [f"{table} by {date}" for table, date in plan.dates.items() if table in used - {options.table}]
    notes = [f"Rows are dated: {', '.join(dated)}. To change that, set `order_by`."] * bool(dated)
    for table, dating in datings.items():
        notes += [
            f"{', '.join(_qualified(table, column) for column in columns)}: known only from {event}."
            for event, columns in dating.events.items()
            if columns and table in used
        ]
    if options.lags and not any(options.target in columns for columns in datings[options.table].events.values()):
        when = "once the `horizon` has passed" if options.horizon else "to every later row"
        notes.append(f"An earlier row's {options.target!r} is taken to be known {when}. If not, raise `horizon`.")
    return notes


def leak_warnings(plan: Plan, tables: Mapping[str, TableColumns], values: pd.DataFrame) -> list[str]:
    """Name the undated tables that features read, and the columns that seem to be set after their row's date."""
    if not plan.time:
        return [
            "Without `time`, the features read every related row. If any came after the target was known, these "
            "figures are too good: name the column that says when each prediction is made."
        ] * any(hop.to != "parent" for related in plan.related for hop in related.path)
    undated, inheriting, changing = dict[str, None](), dict[str, None](), dict[str, None]()
    for related in (related for related in plan.related if related.path and not related.event):
        last, table = related.path[-1], tables[related.path[-1].table]
        if table.name not in plan.dates:
            is_inheriting = last.to != "parent" and any(map(plan.is_dated, related.many or [last]))
            (inheriting if is_inheriting else undated)[table.name] = None
            continue
        is_edited = any(has_word(date.name, OVERWRITTEN) for date in table.dates)
        for column in filter(None, (feature.column for feature in related.features if feature.statistic != "age")):
            is_outcome = table.name == plan.options.table and column in plan.options.outcomes
            if (is_edited or has_word(column, _STATES)) and not is_outcome:
                changing[_qualified(table.name, column)] = None
    own = (feature for related in plan.related if not related.path for feature in related.features)
    later = dict.fromkeys(str(feature.column) for feature in own if (values[feature.name] < 0).any())
    warnings: dict[str, Collection[str]] = {
        "These dates of the table itself are sometimes later than `time`, and could leak the future: {}. "
        "List any that are not known by then under `exclude`.": later,
        "These tables have no date to compare with `time`, so all their rows are read and could leak the future: {}. "
        "Where one has a date, name it with `order_by`. List any that leak under `exclude`.": undated,
        "These tables have no date, and take that of their parents. A row that was added later could leak the "
        "future: {}.": [name for name in inheriting if name not in undated],
        "These columns may have changed since their rows' dates, and could leak the future: {}. "
        "List any that do under `exclude`.": changing,
    }
    return [text.format(", ".join(names)) for text, names in warnings.items() if names]


def _qualified(table: str, column: str) -> str:
    return column if table == LONE else f"{table}.{column}"
