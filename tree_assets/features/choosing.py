"""Choosing the features of some related rows, and naming each in words. It reads only the rows that are seen."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from duckdb import DuckDBPyConnection

from tree_assets.features.dating import Dating
from tree_assets.features.plan import Feature, Plan, Related, Statistic
from tree_assets.features.queries import aggregate, gather
from tree_assets.features.tables import TableColumns, alias, counts_years
from tree_assets.frames.naming import words_of
from tree_assets.schema.kinds.times import Date, Datetime

_DAYS = {
    1 / 24: "hour",
    1: "day",
    7: "7 days",
    30: "30 days",
    90: "90 days",
    180: "180 days",
    365: "year",
    1095: "3 years",
}
_UNITS = [step * 10**power for power in range(9) for step in (1, 3)]
_NAMED_UNITS = "second minute hour day week month quarter season period wave"
_MIN_SHARE = 0.1  # A window must hold a row for this share of the keys that have any, and miss one for as many.
_COLUMN_WINDOWS = 4  # at most, for the statistics of a column
_MAX_CATEGORIES = 6
_RECENT_DATES = (3, 7, 20)
_TARGET_LAGS = (2, 3, 4, 7, 12)  # in dates. They span a year of quarters, a week of days, and a year of months.
_WORDS: dict[Statistic, str] = {"sum": "total", "min": "lowest", "max": "highest"}


@dataclass(frozen=True)
class Candidates:
    """Some related rows, with the columns that are known when they are."""

    plan: Plan
    related: Related
    rows: str  # their name
    numbers: list[str]
    categories: list[str]

    @classmethod
    def of(cls, plan: Plan, related: Related, rows: str, table: TableColumns, dating: Dating) -> "Candidates":
        events = {column: event for event, columns in dating.events.items() for column in columns}
        numbers, categories = (
            [column.name for column in columns if events.get(column.name) == related.event]
            for columns in (table.numbers, table.categories)
        )
        return cls(plan, related, rows, numbers, categories)

    def of_one(self) -> list[Feature]:
        """List the columns of an ancestor or of an only child. Its dates become ages."""
        path, event = self.related.path, self.related.event
        date = event or self.plan.dates.get(path[-1].table)
        return [
            *[Feature(f"has {self.rows}", "count")] * (not event),
            *([Feature(f"{unit_of(self.plan)} since {date} of {self.rows}", "age", date)] if date else ()),
            *(Feature(f"{column} of {self.rows}", "value", column) for column in self.numbers),
            *(Feature(f"{column} of {self.rows}", "category", column) for column in self.categories),
        ]

    def of_many(self, connection: DuckDBPyConnection) -> list[Feature]:
        """Gather the rows, and list their statistics, over the windows and categories that they fill."""
        path, event, unit = self.related.path, self.related.event, unit_of(self.plan)
        rows = f"{self.rows} with {event}" if event else self.rows
        labels = {column: column for column in self.numbers}
        if event and path[-1].table in self.plan.dates:
            labels[event] = f"{unit} until {event}"
        read = [Feature(column, "value", column) for column in (*labels, *self.categories)]
        gather(connection, self.plan, replace(self.related, features=read))
        is_dated = bool(event) or any(map(self.plan.is_dated, self.related.many))
        # The parents of some rows are as many and as recent as those rows, which another path counts.
        is_counted = bool(event) or path[-1].to != "parent"
        windows = self._windows(connection) if is_dated and is_counted else {}
        features = list(self._of_rows(rows, is_dated, windows)) if is_counted else []
        windows = dict(list(windows.items())[:: math.ceil(len(windows) / _COLUMN_WINDOWS) or 1])
        for column, label in labels.items():
            features += self._of_number(column, f"{label} of {rows}", is_dated, windows)
        for column in self.categories:
            features += self._of_category(connection, column, rows, is_dated, windows)
        return features

    def _of_rows(self, rows: str, is_dated: bool, windows: dict[float, str]) -> Iterator[Feature]:
        yield Feature(f"number of {rows}", "count")
        if is_dated:
            yield Feature(f"{unit_of(self.plan)} since the last of the {rows}", "since_last")
            yield Feature(f"{unit_of(self.plan)} since the first of the {rows}", "since_first")
        for window, words in windows.items():
            yield Feature(f"{rows} {words}", "count", window=window)
            yield Feature(f"change in {rows} {words}", "change", window=window)

    def _of_number(self, column: str, cells: str, is_dated: bool, windows: dict[float, str]) -> Iterator[Feature]:
        yield from [Feature(f"latest {cells}", "lag", column)] * is_dated
        yield Feature(f"mean {cells}", "mean", column)
        if self.related.path[-1].to == "parent":
            return
        yield from (Feature(f"{word} {cells}", statistic, column) for statistic, word in _WORDS.items())
        yield from [Feature(f"trend in {cells}", "trend", column)] * is_dated
        yield from (Feature(f"total {cells} {words}", "sum", column, window) for window, words in windows.items())
        if self._is_outcome(column):
            yield from (Feature(f"mean {cells}, on the last {n} dates", "recent", column, n) for n in _RECENT_DATES)
            yield from self._lags(column, cells, "lag")

    def _is_outcome(self, column: str) -> bool:
        return self.related.path[-1].to == "siblings" and column in self.plan.options.outcomes

    def _lags(self, column: str, cells: str, statistic: Statistic) -> list[Feature]:
        lags = _TARGET_LAGS if column == self.plan.options.target else ()
        return [Feature(f"{cells}, {back} dates back", statistic, column, back) for back in lags]

    def _of_category(
        self, connection: DuckDBPyConnection, column: str, rows: str, is_dated: bool, windows: dict[float, str]
    ) -> Iterator[Feature]:
        """A feature's name is saved with the predictor, so it holds only a category that enough keys have."""
        is_series = not self.related.path[0].left
        common = connection.sql(f"""
            select {alias(column)} as category from seen where category is not null group by category
            having count({"*" if is_series else "distinct anchor"}) >= {self.plan.options.min_count}
            order by count(*) desc, category limit {_MAX_CATEGORIES}
        """).fetchall()
        if is_dated:
            yield Feature(f"latest {column} of {rows}", "last_category", column)
        if self._is_outcome(column):
            yield from self._lags(column, f"{column} of {rows}", "last_category")
        for (category,) in sorted(common)[len(common) == 2 :]:  # Of two shares, one says all.
            name = f"share of {rows} whose {column} is {category}"
            yield Feature(name, "share", column, None, category)
            for window, words in list(windows.items())[len(windows) // 2 :][:1]:
                yield Feature(f"{name}, {words}", "share", column, window, category)
            for count in _RECENT_DATES if self._is_outcome(column) else ():
                yield Feature(f"{name}, on the last {count} dates", "recent", column, count, category)

    def _windows(self, connection: DuckDBPyConnection) -> dict[float, str]:
        """Choose the windows that tell the asked rows apart, from the shortest."""
        time, unit = self.plan.time, unit_of(self.plan)
        span = connection.sql("select (select max(cutoff) from anchors) - min(moment) from seen").fetchall()[0][0] or 0
        if time is None or isinstance(time, Date | Datetime):
            lengths = _DAYS
        else:
            lengths = {length: f"{length:,} {unit}" if length > 1 else unit.removesuffix("s") for length in _UNITS}
        words = {float(window): f"in the last {length}" for window, length in lengths.items() if window < span}
        ages = aggregate(connection, [Feature("last", "since_last"), Feature("first", "since_first")]).dropna()
        return {
            window: text
            for window, text in words.items()
            if min((ages["last"] <= window).mean(), (ages["first"] > window).mean()) >= _MIN_SHARE
        }


def unit_of(plan: Plan) -> str:
    """Name the units in which time is counted."""
    if plan.time is None or isinstance(plan.time, Date | Datetime):
        return "days"
    named = (f"{word}s" for word in words_of(plan.time.name) if word in _NAMED_UNITS.split())
    return "years" if counts_years(plan.time) else next(named, "steps")
