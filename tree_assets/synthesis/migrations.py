"""Migrations of saved synthesizers and stored models: one function from each released format to the next.

Format 3 gave tables, histories and databases one record, in which each table's columns are drawn by generators.
"""

from tree_assets.core.records import Json, Migration, renamed
from tree_assets.generators.diffusion.migrations import MODEL_MIGRATIONS
from tree_assets.relational.source.options import LONE


def _lone_from_format_2(saved: Json) -> Json:
    transitions, target, labels = saved.get("transitions"), saved["target"], saved["labels"]
    schema = (transitions or saved["model"])["codec"]["schema"]
    table = {
        "name": LONE,
        "schema": schema,
        "dtypes": {column["name"]: column["dtype"] for column in schema["columns"] if column["kind"] != "drop"},
        "rows": saved["rows"],
        "root": {"kind": "diffusion", "model": saved["model"]},
    }
    if transitions:
        table |= _histories_from_format_2(transitions, saved["rows"])
    tables = {LONE: saved["table"] | {"target": None if target is None else str(target)}}
    database: Json = {"tables": tables, "foreign_keys": [], "subject": None, "is_subject_declared": False, "rules": {}}
    return {
        "described": {"tables": tables},
        "options": saved["options"],
        "model": {"database": database, "tables": {LONE: table}, "public": {}},
        "with_stand_ins": saved.get("with_stand_ins", []),
        "labels": labels if target is None or isinstance(target, str) else labels | {str(target): target},
    }


def _histories_from_format_2(transitions: Json, entities: int) -> Json:
    models = [transitions["rows"]] if transitions["rows"] else []
    drawn = [link["field"] for model in models for link in model["links"]]
    tracked = {"fields": drawn, "counted": transitions["counted"], "deadline": transitions["deadline"], "residuals": []}
    generator = {"kind": "autoregressive", "tracked": tracked, "models": models, "unique_sets": []}
    histories = {name: transitions.get(name) for name in ("fixed", "mean_length", "max_length")}
    return {
        "rows": round(entities * transitions["mean_length"]),
        "order_by": transitions["codec"]["schema"]["order_by"],
        "is_ordered": True,
        "columns": generator
        | {name: transitions[name] for name in ("codec", "order", "distinct")}
        | {"inherits_first": True},
        "histories": histories | {"entities": entities},
    }


def _reference_from_format_2(reference: Json) -> Json:
    eligibility, preference = reference["eligibility"], reference["preference"]
    scope = eligibility["scope"] and renamed(eligibility["scope"], row_path="own", parent_path="theirs")
    preference = renamed(preference, row_attributes="own", parent_attributes="theirs")
    preference = renamed(preference, row_encoder="own_encoder", parent_encoder="their_encoder")
    return reference | {"eligibility": eligibility | {"scope": scope}, "preference": preference}


def _table_from_format_2(table: Json) -> Json:
    table = table | {"references": list(map(_reference_from_format_2, table["references"]))}
    table = renamed(table, deferred_foreign_keys="late") | {
        "root": table["root"] and {"kind": "diffusion", "model": table["root"]}
    }
    if tiny := table["tiny"]:
        return table | {"structure": tiny["structure"], "columns": tiny | {"kind": "invention"}}
    if not (columns := table["columns"]):
        return table
    highest: dict[str, float] = {}
    for link in (link for model in columns["models"] for link in model["links"] if "limits" in link["conditional"]):
        if (name := columns["codec"]["column_fields"][link["field"]]["column"]).startswith("(rows of "):
            highest[name] = max(highest.get(name, 0), link["conditional"]["limits"][1])
    return table | {
        "columns": columns | {"kind": "autoregressive"},
        "context": columns["given"],
        "order_by": columns["codec"]["schema"]["order_by"],
        "max_children": highest,
    }


def _database_from_format_2(model: Json) -> Json:
    return model | {"tables": {name: _table_from_format_2(table) for name, table in model["tables"].items()}}


# Format 1 had no databases, so `dict` stands for their first migration.
TABLE_MIGRATIONS: list[Migration] = [dict, _table_from_format_2]
DATABASE_MIGRATIONS: list[Migration] = [dict, _database_from_format_2]
SAVED_MIGRATIONS: dict[str, list[Migration]] = {
    "Synthesizer": [lambda saved: saved | {"model": MODEL_MIGRATIONS[0](saved["model"])}, _lone_from_format_2],
    "DatabaseSynthesizer": [dict, lambda saved: saved | {"model": _database_from_format_2(saved["model"])}],
}
