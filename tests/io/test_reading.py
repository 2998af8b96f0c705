"""Files as people save them give the clean file's table, or a message that names the cause."""

import gzip
import io
import json
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from pandas.testing import assert_frame_equal

from tree_assets import TreeAssetsError, read_table
from tree_assets.io import read

CLEAN = pd.DataFrame(
    {
        "city": ["Oslo", "Åre", "Bern", "Lyon"] * 5,
        "visits": np.arange(20) * 3,
        "price": np.arange(20) * 250.25 + 0.5,
        "day": pd.date_range("2021-03-04", periods=20, freq="3D").as_unit("us"),
    }
)
CSV = CLEAN.to_csv(index=False)
HEADER, BODY = CSV.split("\n", 1)


@pytest.fixture
def reading(tmp_path):
    def read_text(text, name="t.csv", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_table(tmp_path / name, **options)

    return read_text


def with_subtotals(label):
    def total(name, rows):
        return f"{label.format(name)},{rows['visits'].sum()},{rows['price'].sum()},\n"

    parts = {"North": CLEAN[:5], "South": CLEAN[5:13], "West": CLEAN[13:]}
    body = "".join(rows.to_csv(index=False, header=False) + total(name, rows) for name, rows in parts.items())
    return f"{HEADER}\n{body}{total('Grand', CLEAN)}"


def zipped(name, content):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(name, content)
    return file.getvalue()


SAVED = {
    "clean": CSV,
    "semicolons and decimal commas": CLEAN.to_csv(index=False, sep=";", decimal=","),
    "tabs": CLEAN.to_csv(index=False, sep="\t"),
    "pipes": CLEAN.to_csv(index=False, sep="|"),
    "a BOM and CRLF": "\ufeff" + CSV.replace("\n", "\r\n"),
    "a title": "Sales by city\nExported today\n\n" + CSV,
    "a padded title": "Sales by city,,,\n,,,\n" + CSV,
    "a declared separator": "sep=,\n" + CSV,
    "empty rows": f"\n{HEADER}\n\n{BODY},,,\n\n",
    "a row of units": f"{HEADER}\n,count,EUR,\n{BODY}",
    "a total": CSV + "Total,570,47557.5,\n",
    "a trailing separator": CSV.replace("\n", ",\n"),
    "a comment with commas": "# exported by Ann, on Monday, from the shop, by hand\n" + CSV,
    "a total with a long name": CSV + "Total Sales,570,47557.5,\n",
    "a total in German": CSV + "Gesamtergebnis,570,47557.5,\n",
    "a total without a label": CSV + ",570,47557.5,\n",
    "a total above": f"{HEADER}\nTotal,570,47557.5,\n{BODY}",
    "a total labelled among the dates": CSV + ",570,,Total to date\n",
    "subtotals": with_subtotals("{} Total"),
    "subtotals without a label": with_subtotals(""),
    "spaces": CSV.replace(",", ", "),
    "quotes": CLEAN.to_csv(index=False, quoting=1),
    "thousands": CLEAN.assign(price=CLEAN["price"].map("${:,.2f}".format)).to_csv(index=False),
    "day first": CLEAN.to_csv(index=False, date_format="%d.%m.%Y"),
    "month first": CLEAN.to_csv(index=False, date_format="%m/%d/%Y"),
    "month names": CLEAN.to_csv(index=False, date_format="%d %b %Y"),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_csv_however_it_was_saved(reading, way):
    assert_frame_equal(reading(SAVED[way]), CLEAN)


def test_every_format_gives_one_table(tmp_path, reading):
    assert_frame_equal(reading(gzip.compress(CSV.encode()), "t.CSV.gz"), CLEAN)
    assert_frame_equal(reading(CSV.encode("cp1252"), encoding="cp1252"), CLEAN)
    lines = (json.dumps(row, default=lambda day: str(day.date())) for row in CLEAN.to_dict("records"))
    assert_frame_equal(reading("\n".join(lines), "t.jsonl"), CLEAN)
    for encoding in ("utf-8", "utf-16-le"):
        assert_frame_equal(reading(f"\ufeff{CSV}".encode(encoding), encoding=encoding), CLEAN)
    records = CLEAN.astype({"day": str}).to_dict("records")
    for document in (records, {"count": 20, "data": records}):
        assert_frame_equal(reading(json.dumps(document, indent=1), "t.json"), CLEAN)
    assert_frame_equal(reading(zipped("t.csv", CSV), "export.2024.zip"), CLEAN)
    assert_frame_equal(reading(zipped("t.jsonl", "\n".join(map(json.dumps, records))), "t.zip"), CLEAN)
    assert_frame_equal(reading(zipped("t.parquet", CLEAN.to_parquet()), "t.zip"), CLEAN)
    assert_frame_equal(reading(gzip.compress(json.dumps(records).encode()), "export.2024.gz"), CLEAN)
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        CLEAN.head(12).to_excel(book, sheet_name="Old", index=False)
        CLEAN.to_excel(book, sheet_name="New", index=False, startrow=2, startcol=1)
    assert_frame_equal(read_table(tmp_path / "t.xlsx"), CLEAN.head(12))
    assert_frame_equal(read_table(tmp_path / "t.xlsx", sheet="New"), CLEAN)
    with pytest.raises(TreeAssetsError, match=r"no sheet 'new'. Did you mean 'New'"):
        read_table(tmp_path / "t.xlsx", sheet="new")


def test_a_folder_and_a_glob(tmp_path):
    for number, part in enumerate([CLEAN[:8], CLEAN[8:]]):
        part.to_parquet(tmp_path / f"{number}.parquet")
        part.to_csv(tmp_path / f"{number}.csv", index=False)
    for source in (tmp_path, tmp_path / "*.parquet", tmp_path / "*.csv"):
        assert_frame_equal(read_table(source), CLEAN)


def test_codes_keep_their_zeros_and_namibia_is_a_country(reading):
    frame = reading("zip,country,age,member\n00501,NA,NA,true\n02134,DE,41,\n10001,FR,,false\n")
    assert frame["zip"].tolist() == ["00501", "02134", "10001"]
    assert frame["country"].tolist() == ["NA", "DE", "FR"]
    assert (frame["age"].dtype, frame["age"].tolist()) == ("Int64", [pd.NA, 41, pd.NA])
    assert (frame["member"].dtype, frame["member"].tolist()) == ("boolean", [True, pd.NA, False])


def test_an_ambiguous_date_names_the_setting_that_settles_it(reading):
    text = "day,n\n03/04/2021,1\n05/06/2021,2\n"
    with pytest.raises(TreeAssetsError, match=r"'day' is ambiguous: '03/04/2021'.*`format`"):
        reading(text)
    assert reading(text, columns={"day": {"format": "%d/%m/%Y"}})["day"].dt.month.tolist() == [4, 6]


@pytest.mark.parametrize(
    ("text", "name", "cause"),
    [
        ("a,b,a\n1,2,3\n", "t.csv", "Two columns are named 'a'"),
        ("", "t.csv", "it is empty"),
        ("a,b\n1,2\n3,4\n5,6,7\n", "t.csv", "row 4 has 3 cells"),
        ("1.5,2.5\n3.5,4.5\n", "t.csv", "first row holds values"),
        ("a;b\n1,234;x\n2,345;y\n", "t.csv", "may mark thousands or decimals"),
        (CSV.encode("cp1252"), "t.csv", "not UTF-8 text.*`encoding`"),
        ("Datum;Umsatz\n1.3.2024;950\n22.3.2024;40.590\n", "t.csv", "point in '40.590' may mark thousands"),
        ("Ort,Umsatz\nBonn,950\nKiel,40.590\n", "t.csv", "point in '40.590' may mark thousands"),
        ("ends,n\n07/23/64,1\n08/30/41,2\n", "t.csv", "may be in 1964 or 2064.*%m/%d/%y until"),
        ('a,b,c\n1,"so,2\n3,x,4\n5,"no,6\n7,y,8\n', "t.csv", "quotation mark in line 2 is not closed"),
        (CSV.replace("Å", "A").encode("utf-16-le"), "t.csv", "not UTF-8 text.*--encoding"),
        ('{"a": 1}\n{"a": \n', "t.jsonl", "line 2 is not JSON"),
        (CSV, "t.parquet", "damaged"),
        (CSV, "t.xlsx", "not a workbook"),
        (gzip.compress(CSV.encode())[:-20], "t.csv.gz", "Cannot read"),
        (CSV, "t.pdf", "not a format"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(reading, text, name, cause):
    with pytest.raises(TreeAssetsError, match=cause):
        reading(text, name)


def test_a_file_that_changes_while_it_is_read(reading, monkeypatch):
    def read_and_append(path, *others, original=read.read_delimited):
        cells = original(path, *others)
        path.write_text(CSV + BODY)
        return cells

    monkeypatch.setattr(read, "read_delimited", read_and_append)
    with pytest.raises(TreeAssetsError, match="changed while it was read"):
        reading(CSV)


def test_parquet_views_of_text_are_read_as_text(tmp_path):
    pyarrow.parquet.write_table(pa.table({"x": pa.array(["a", None], pa.string_view())}), tmp_path / "t.parquet")
    assert read_table(tmp_path / "t.parquet")["x"].equals(pd.Series(["a", None], dtype="str"))
