"""A simulated source with a value of each protected sort."""

import numpy as np
import pandas as pd

from tree_assets.quality.leaks.protected import ProtectedValues, SourceTable
from tree_assets.schema.options import TableOptions
from tree_assets.schema.table import infer_schema

NAME, EMAIL, RARE, SALARY, BORN = "Odalys Zorkowski", "odalys.z@mail.test", "Huntington", 51234.56, "1971-03-04"
TOKEN = "9f3c1a7e-5b2d-4c8f-a6e1-7d0b4f2a9c35"
KINDS = {"name": "name", "surname": "name", "email": "email", "login": "username", "token": "id", "note": "text"}


def people():
    rows = pd.DataFrame({"name": [f"Pa{'b' * n}a Quill" for n in range(60)]})
    rows = rows.assign(
        surname=["Smith", "Zorkowski", *["Quill"] * 58],
        email=[f"person{n}@mail.test" for n in range(60)],
        login=["sales", *(f"user.{n}" for n in range(59))],
        token=[TOKEN, *(f"{n:08}-aaaa-aaaa-aaaa-aaaaaaaaaaaa" for n in range(59))],
        note=["Her sister is on 555-201-3344 most days", *["none given"] * 59],
        illness=[RARE, *["flu", "none"] * 29, "flu"],
        team=["sales", "support"] * 30,
        salary=[SALARY, *np.arange(59) * 1000.0 + 20_000],
        born=pd.to_datetime([BORN, *["1980-06-15"] * 59]),
    )
    rows.loc[0, ["name", "email"]] = NAME, EMAIL
    return rows


def table(rows, subjects=None, kinds=KINDS, **others):
    columns = {name: {"kind": kind} for name, kind in kinds.items() if name in rows}
    schema = infer_schema(rows, TableOptions.parse({"columns": columns, "entity": []}))
    return SourceTable(schema, rows, np.arange(len(rows)) if subjects is None else subjects, **others)


def protected(**tables):
    return ProtectedValues({"people": table(people())} | tables, 5)
