"""Public histories and databases.

Each is a folder with `train/` and `holdout/`, which have a Parquet file for each table and half of the subjects each.
Beside them, `database.json` has the options from `databases.yaml`.
"""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd
import rdata
import yaml

from benchmarks.data.download import checked_out
from benchmarks.data.tables import PARTS
from benchmarks.related_methods import Tables, write_tables

Split = tuple[Tables, Tables]
_PERSON = "person"  # A recipe adds this column to each private table, to say whose each row is.


def public_database(name: str, folder: Path) -> Path:
    """The folder of one database."""
    if not (options := folder / name / "database.json").exists():
        options.parent.mkdir(parents=True, exist_ok=True)
        for tables, part in zip(_DATABASES[name](), PARTS, strict=True):
            write_tables(tables, options.with_name(part))
        options.write_text(json.dumps(yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text())[name]))
    return options.parent


def _bank() -> Split:
    files = [f"{name}.asc" for name in ("account", "card", "client", "disp", "district", "loan", "order")]
    with checked_out("arturhbs/DataExplore_CZECH@8c0a7ccc2ec34e59e51687320d62d95ee965467f", *files) as source:
        tables = {Path(file).stem: pd.read_csv(source / file, sep=";", na_values=["?", " "]) for file in files}

    def dates(digits: pd.Series) -> pd.Series:
        return pd.to_datetime("19" + digits.astype(str).str[:6], format="%Y%m%d")

    for name, column in (("account", "date"), ("card", "issued"), ("loan", "date")):
        tables[name][column] = dates(tables[name][column])
    # A Czech birth number is the date of birth, with 50 added to a woman's month.
    is_woman = (births := tables["client"].pop("birth_number")) % 10_000 > 5_000
    tables["client"]["sex"] = is_woman.map({True: "F", False: "M"})
    tables["client"]["birth_date"] = dates(births - 5_000 * is_woman)
    tables["district"] = tables["district"].rename(columns={"A1": "district_id"})
    for name in ("account", "disp", "loan", "order"):
        tables[name][_PERSON] = tables[name]["account_id"]
    for name, key in (("card", "disp_id"), ("client", "client_id")):
        tables[name] = tables[name].merge(tables["disp"][[key, _PERSON]])
    return _halved(tables)


def _baseball() -> Split:
    """With the split of TabularARGN's paper."""
    path = "data_train/baseball-{}-{}.parquet"
    commit = "mostly-ai/paper-tabular-argn@fca2d7b386b73a6751270a0051c10ef5a93e9a3a"
    with checked_out(commit, path.format("*", "*")) as source:
        train, test = (
            {name: pd.read_parquet(source / path.format(name, part)) for name in ("players", "fielding")}
            for part in ("train", "test")
        )
    for tables in (train, test):
        tables["players"] = tables["players"].astype(dict.fromkeys(["birthDate", "deathDate"], "datetime64[us]"))
    return train, test


def _purchases() -> Split:
    file = "lifetimes/datasets/CDNOW_master.txt"
    with checked_out("CamDavidsonPilon/lifetimes@4f2833f4518621343bb6983eb3e540c11f66ec6a", file) as source:
        names = ["users_id", "date", "cds", "amt"]
        rows = pd.read_csv(source / file, sep=r"\s+", header=0, names=names, parse_dates=["date"])
    return _halved({"purchases": rows.assign(**{_PERSON: rows["users_id"]})})


def _retail() -> Split:
    """One table of invoice lines, as customers, invoices, lines and products."""
    [rows] = _r_tables("cran/onlineretail@f67bacaf2a60fe67ae216164925e142244df65d0", "onlineretail").values()
    rows = rows.astype({"Quantity": int, "CustomerID": "Int64"})
    rows["InvoiceDate"] = pd.to_datetime(rows["InvoiceDate"], unit="s")
    rows["Cancelled"] = rows["InvoiceNo"].str.startswith("C")
    rows[_PERSON] = rows["CustomerID"].astype("str").fillna("guest " + rows["InvoiceNo"])

    def by(key: str, *columns: str) -> pd.DataFrame:
        return rows.groupby(key, as_index=False)[list(columns)].first()

    return _halved(
        {
            "customers": by("CustomerID", "Country", _PERSON),
            "products": by("StockCode", "Description"),
            "invoices": by("InvoiceNo", "CustomerID", "InvoiceDate", "Cancelled", _PERSON),
            "lines": rows[["InvoiceNo", "StockCode", "Quantity", "UnitPrice", _PERSON]],
        }
    )


def _students() -> Split:
    private = "student", "student_assessment", "student_registration"
    tables = _r_tables("jakubkuzilek/oulad@b51016442e8987c47edd4fe0f8dac791cc1406da", "assessment", "course", *private)
    courses = tables["assessment"][["id_assessment", "code_module", "code_presentation"]]
    tables["student_assessment"] = tables["student_assessment"].merge(courses)
    return _halved(tables | {name: tables[name].assign(**{_PERSON: tables[name]["id_student"]}) for name in private})


def _event_log(name: str, left_out: str, numbers: list[str]) -> Split:
    """A log of bupaR, without that package's own columns, and without those that match `left_out`."""
    [rows] = _r_tables("cran/eventdataR@b52eeb019bdd04fd84e03589b496d601a079112e", name).values()
    rows = rows.loc[:, ~rows.columns.str.fullmatch(rf"lifecycle|activity_instance_id|\.order|{left_out}")]
    rows = rows.astype(dict.fromkeys(numbers, float)).assign(timestamp=pd.to_datetime(rows["timestamp"], unit="s"))
    rows["case_id"] = rows["case_id"].fillna("NA")  # Cases are lettered, and R took this one for an empty cell.
    return _halved({"events": rows.assign(**{_PERSON: rows["case_id"]})})


def _r_tables(source: str, *names: str) -> Tables:
    with checked_out(source, *(f"data/{name}.rda" for name in names)) as folder:
        files = (rdata.read_rda(folder / f"data/{name}.rda", default_encoding="utf8") for name in names)
        tables = {str(name): rows.rename(columns=str) for file in files for name, rows in file.items()}
    return {
        name: rows.astype(dict.fromkeys(rows.select_dtypes(["string", "category"]), "str"))
        for name, rows in tables.items()
    }


def _halved(tables: Tables) -> Split:
    people = pd.concat(rows[_PERSON] for rows in tables.values() if _PERSON in rows).drop_duplicates()
    chosen = people.sample(frac=0.5, random_state=0)

    def half(rows: pd.DataFrame, is_chosen: bool) -> pd.DataFrame:
        own = rows[rows[_PERSON].isin(chosen) == is_chosen].drop(columns=_PERSON) if _PERSON in rows else rows
        return own.reset_index(drop=True)

    train, holdout = ({name: half(rows, is_chosen) for name, rows in tables.items()} for is_chosen in (True, False))
    return train, holdout


_DATABASES: dict[str, Callable[[], Split]] = {
    "bank": _bank,
    "baseball": _baseball,
    "billing": partial(_event_log, "hospital_billing", "resource|diagnosis", []),
    "fines": partial(_event_log, "traffic_fines", "", ["amount", "expense", "totalpaymentamount"]),
    "purchases": _purchases,
    "retail": _retail,
    "sepsis": partial(_event_log, "sepsis", "(di|hypo|inf|olig|sirs).*", ["lacticacid", "leucocytes"]),
    "students": _students,
}
