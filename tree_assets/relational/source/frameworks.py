"""Recognising the tables that a framework keeps for itself. All that is known of them is in `frameworks.yaml`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from importlib.resources import files
from typing import Any, Literal

import yaml

from tree_assets.io.databases.catalog import SqlTable
from tree_assets.relational.source.keys import Frames


@dataclass(frozen=True)
class Treatment:
    """What to do with a framework's table, and why."""

    option: Literal["public", "empty", "private"]
    reason: str
    columns: dict[str, Any]  # the options of those that have any

    @property
    def options(self) -> dict[str, Any]:
        """The table's options, as the config has them."""
        options = {self.option: self.option != "private", "columns": self.columns}
        return {name: value for name, value in options.items() if value}


def framework_tables(tables: Mapping[str, SqlTable], frames: Frames) -> dict[str, Treatment]:
    """The treatment of each table that is a framework's, unless the keys of other tables rule it out.

    A table is not kept if it refers to a private one, and not emptied if an application's rows must refer to it.
    """
    found = dict(_recognised({name: list(frame) for name, frame in frames.items()}))
    while True:
        options = {name: treatment.option for name, treatment in found.items()}
        barred, emptied = set[str](), dict[str, Treatment]()
        for name, table in tables.items():
            required = {column.name for column in table.columns if not column.nullable}
            for key in table.foreign_keys:
                if options.get(name) == "public" != options.get(key.table):
                    barred.add(name)
                elif options.get(key.table) == "empty" != options.get(name) and required & set(key.columns):
                    if len(frames[name]):
                        barred.add(key.table)
                    else:
                        emptied[name] = found[key.table]
        if not (barred or emptied):
            return found
        found = {name: found[name] for name in found if name not in barred} if barred else found | emptied


def _recognised(columns: Mapping[str, list[str]]) -> Iterator[tuple[str, Treatment]]:
    known = yaml.safe_load(files(__package__).joinpath("frameworks.yaml").read_text(encoding="utf-8"))
    entries = [
        (pattern, listed, known["roles"][role]["treatment"], f"{framework}'s {known['roles'][role]['reason']}")
        for framework, roles in known["frameworks"].items()
        for role, patterns in roles.items()
        for pattern, listed in patterns.items()
    ]
    for name, present in columns.items():
        bare_name, folded = name.lower().rpartition(".")[2], {column.lower(): column for column in present}
        for pattern, listed, option, reason in entries:
            if fnmatchcase(bare_name, pattern) and all(
                isinstance(column, dict) or column in folded for column in listed
            ):
                told = {key: value for column in listed if isinstance(column, dict) for key, value in column.items()}
                yield name, Treatment(option, reason, {folded[key]: told[key] for key in told if key in folded})
                break
