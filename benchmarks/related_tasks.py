"""Five prediction tasks on public databases. Each has a folder of training subjects, and one of other subjects.

Where a task is asked on several dates, the test subjects are also asked later than every training row's outcome.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

Frames = dict[str, pd.DataFrame]


@dataclass(frozen=True)
class Task:
    """A database with a column `target` in one table, and the options of its tables."""

    frames: Frames
    tables: dict[str, dict[str, Any]]
    table: str
    time: str

    @property
    def has_classes(self) -> bool:
        return self.frames[self.table]["target"].dtype == bool


def load_task(folder: Path, name: str, is_test: bool) -> Task:
    frames = {
        path.stem: pd.read_parquet(path) for path in (folder / name / ("holdout" if is_test else "train")).iterdir()
    }
    tables = json.loads((folder / name / "database.json").read_text())["tables"]
    return TASKS[name](frames, tables, is_test)


def _bank(frames: Frames, tables: dict[str, Any], _: bool) -> Task:
    """On the day that a loan is granted: will it go bad?"""
    frames["loan"]["target"] = frames["loan"].pop("status").isin(["B", "D"])
    tables["card"]["order_by"], tables["account"]["order_by"] = "issued", "date"
    return Task(frames, tables, "loan", "date")


def _students(frames: Frames, tables: dict[str, Any], _: bool) -> Task:
    """On day 60 of a course: will a student who is still registered withdraw?"""
    key, registered = tables["student"]["primary_key"], frames["student_registration"]
    staying = registered[registered["date_unregistration"].fillna(60) >= 60][key]
    for name in ("student", "student_registration", "student_assessment"):
        frames[name] = frames[name].merge(staying)
    frames["student"]["target"] = frames["student"].pop("final_result") == "Withdrawn"
    frames["student"]["date_asked"] = 60
    tables["student_registration"]["order_by"] = "date_registration"
    return Task(frames, tables, "student", "date_asked")


def _retail(frames: Frames, tables: dict[str, Any], is_test: bool) -> Task:
    """Will a customer buy again in the next quarter?"""
    dates = pd.to_datetime(["2011-09-09"] if is_test else ["2011-03-09", "2011-06-09"])
    sales = frames["invoices"].query("not Cancelled").assign(amount=1)
    asked = _next_period(sales, "CustomerID", "InvoiceDate", "amount", dates, pd.DateOffset(months=3))
    return _asking(frames, tables, asked.assign(target=asked["target"] > 0), "customers")


def _purchases(frames: Frames, _: dict[str, Any], is_test: bool) -> Task:
    """How much will a customer spend in the next quarter?"""
    dates = pd.to_datetime(["1998-04-01"] if is_test else ["1997-07-01", "1997-10-01", "1998-01-01"])
    frames["users"] = frames["purchases"][["users_id"]].drop_duplicates()
    keys = [{"columns": "users_id", "table": "users"}]
    tables = {"users": {"primary_key": "users_id"}, "purchases": {"foreign_keys": keys, "order_by": "date"}}
    asked = _next_period(frames["purchases"], "users_id", "date", "amt", dates, pd.DateOffset(months=3))
    return _asking(frames, tables, asked, "users")


def _baseball(frames: Frames, tables: dict[str, Any], is_test: bool) -> Task:
    """In how many games will one of last season's players field in the next?"""
    years, seasons = pd.Index(range(2010, 2020) if is_test else range(1990, 2010)), frames["fielding"]
    asked = _next_period(seasons, "playerID", "yearID", "G", years, 1)
    asked = asked.merge(seasons[["playerID"]].assign(yearID=seasons["yearID"] + 1).drop_duplicates())
    return _asking(frames, tables, asked, "players")


def _next_period(events: pd.DataFrame, key: str, date: str, amount: str, starts: pd.Index, length: Any) -> pd.DataFrame:
    """A row for each start and each key that was seen before it, with the key's total in the period that follows."""
    parts = []
    for start in starts:
        seen = events.loc[events[date] < start, key].dropna().unique()
        totals = events[events[date].between(start, start + length, inclusive="left")].groupby(key)[amount].sum()
        parts.append(pd.DataFrame({key: seen, date: start, "target": totals.reindex(seen, fill_value=0).to_numpy()}))
    return pd.concat(parts, ignore_index=True)


def _asking(frames: Frames, tables: dict[str, Any], asked: pd.DataFrame, parent: str) -> Task:
    key, time = asked.columns[:2]
    keys = {"foreign_keys": [{"columns": key, "table": parent}]}
    return Task(frames | {"asked": asked}, tables | {"asked": keys}, "asked", time)


TASKS: dict[str, Callable[[Frames, dict[str, Any], bool], Task]] = {
    "bank": _bank,
    "students": _students,
    "retail": _retail,
    "purchases": _purchases,
    "baseball": _baseball,
}
