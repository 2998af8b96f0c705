"""Files that a simpler reader gets wrong without a word. The tables are simulated."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
from deltalake import write_deltalake
from pandas.testing import assert_frame_equal

from tree_assets import TreeAssetsError, read_table
from tree_assets.frames.columns import NOTES
from tree_assets.io.write import write_table
from tree_assets.schema.table import infer_schema


@pytest.fixture
def reading(tmp_path):
    def read_lines(*lines, **options):
        (tmp_path / "t.csv").write_text("\n".join(lines) + "\n", encoding="utf-8")
        return read_table(tmp_path / "t.csv", **options)

    return read_lines


def workbook(path, rows, *merged):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(path)
    return read_table(path)


@pytest.mark.parametrize("title", [[], ["Lab 2, May, 2024"], ["Lab", ""]])
def test_the_separator_is_that_of_the_header(reading, title):
    frame = reading(*title, "Temp;Druck", *(f"2{n},81;9{n},91" for n in range(9)), "Quelle: Labor 2, Halle, Bonn")
    assert frame.shape == (9, 2) and frame.iloc[0].to_dict() == {"Temp": 20.81, "Druck": 90.91}
    frame = reading(*title, "name\taddress", *(f"N{n}\t{n} High St, Leeds, UK" for n in range(9)))
    assert frame.shape == (9, 2) and frame["address"][0] == "0 High St, Leeds, UK"
    frame = reading(*title, "n,tags", *(f"{n},a;b|c;d" for n in range(9)))
    assert frame.shape == (9, 2) and frame["tags"][0] == "a;b|c;d"


def test_a_point_marks_thousands_where_another_column_or_the_format_says_so(reading):
    assert reading("Preis;Umsatz", "1,5;950", "2,25;40.590")["Umsatz"].tolist() == [950, 40590]
    settled = reading("Ort;Umsatz", "Bonn;950", "Kiel;40.590", columns={"Umsatz": {"format": "1.234,5"}})
    assert settled["Umsatz"].tolist() == [950, 40590]
    assert reading("a,b", "x,950", "y,40.591")["b"].tolist() == [950, 40.591]


def test_a_number_in_a_workbook_is_never_read_again_as_text(tmp_path):
    frame = workbook(tmp_path / "t.xlsx", [["a", "b", "c"], [1.001, 1.001, 1.5], ["0,50", 2.002, "x"], [3, 3, "y"]])
    assert frame.to_dict("list") == {"a": [1.001, 0.5, 3], "b": [1.001, 2.002, 3], "c": ["1.5", "x", "y"]}


def test_years_of_two_digits(reading, tmp_path):
    def years(name, *endings, **options):
        return reading(name, *(f"07/23/{end}" for end in endings), columns={name: options})[name].dt.year.tolist()

    assert years("date_of_birth", "64", "41", "99", "05") == [1964, 1941, 1999, 2005]
    assert years("hired", "64", "68", "71", "05") == [1964, 1968, 1971, 2005]
    assert years("expires", "99", "24", "31") == [1999, 2024, 2031]
    assert years("ends", "64", "41", format="%m/%d/%y until 2050") == [1964, 2041]
    frame = reading("born", "07/23/64", "08/30/41")
    write_table([frame], tmp_path / "out.csv", infer_schema(frame))
    assert (tmp_path / "out.csv").read_text() == (tmp_path / "t.csv").read_text()


@pytest.mark.parametrize("odd", [['"so', '"no'], ['"', '"'], ['"Weird Al" said', 'a 5" disk'], ['"open', "plain"]])
def test_a_tsv_keeps_every_row_and_its_stray_quotes(reading, odd):
    texts = [f"note {chr(97 + n % 26)}" for n in range(40)]
    texts[10], texts[25] = odd
    frame = reading("n\ttext\tm", *(f"{n}\t{text}\t{n % 3}" for n, text in enumerate(texts)))
    assert frame["text"].tolist() == texts


@pytest.mark.parametrize("separator", ",\t")
def test_a_quoted_cell_may_hold_lines(reading, separator):
    frame = pd.DataFrame({"n": [1, 2, 3], "address": ['1 "High" St\nLeeds, UK', "2 Low St\nYork, UK", "x"]})
    assert_frame_equal(reading(frame.to_csv(index=False, sep=separator)), frame)


def test_rows_that_only_look_like_totals_stay(reading):
    films = ["film,year,gross", "Ghost,1990,505", "Total Recall,1990,261", "Heat,1995,187", "Total Eclipse,1995,"]
    assert len(reading(*films)) == 4
    rng = np.random.default_rng(0)
    tests = [f"{name},{rng.integers(1, 4)}" for name in ["HDL", "LDL", "Total cholesterol"] * 40]
    assert len(reading("test,level", *tests)) == 120
    frame = reading("shop,sales", "a,10", "b,20", "c,40", ",70")
    assert len(frame) == 4 and "Kept row 4" in frame.attrs[NOTES][0]
    frame = reading("shop,sales,cost", "a,10,1", "b,20,2", "c,40,4", ",70,7")
    assert len(frame) == 3 and "Left out 1 of its rows" in frame.attrs[NOTES][0]


@pytest.mark.parametrize("lower", [["Q1", "Q2"], [2020, 2021]])
def test_a_header_of_two_rows_and_merged_cells(tmp_path, reading, lower):
    rows = [["Region", "Shop", "Sales", None, "Costs", None], [None, None, *lower, *lower]]
    rows += [["North" if n < 3 else "South", f"s{n}", n + 0.5, n * n, 9 - n, 7] for n in range(8)]
    names = ["Region", "Shop", *(f"{upper} {part}" for upper in ("Sales", "Costs") for part in lower)]
    expected = pd.DataFrame(rows[2:], columns=names)
    assert_frame_equal(workbook(tmp_path / "t.xlsx", rows, "A1:A2", "B1:B2", "C1:D1", "E1:F1", "A3:A5"), expected)
    assert_frame_equal(reading(pd.DataFrame(rows, dtype=object).to_csv(index=False, header=False)), expected)


SHOPS = pd.DataFrame({"n": [1, 2, 3], "zip": ["00501", "00501", "10001"], "year": np.int32([2023, 2024, 2024])})


def test_a_partition_keeps_its_zeros(tmp_path):
    SHOPS.to_parquet(tmp_path, partition_cols=["zip", "year"])
    for source in (tmp_path, tmp_path / "**" / "*.parquet"):
        assert_frame_equal(read_table(source), SHOPS)


def test_a_delta_table_gives_its_live_rows(tmp_path):
    write_deltalake(tmp_path, SHOPS.assign(n=[7, 8, 9]), partition_by=["zip"])
    write_deltalake(tmp_path, SHOPS, mode="overwrite", partition_by=["zip"])
    assert_frame_equal(read_table(tmp_path).sort_values("n", ignore_index=True), SHOPS)
    for part in ("zip=00501", "*/*.parquet"):
        with pytest.raises(TreeAssetsError, match="Give the Delta table's own folder"):
            read_table(tmp_path / part)
    next(tmp_path.glob("_delta_log/*1.json")).write_text("{")
    with pytest.raises(TreeAssetsError, match="damaged"):
        read_table(tmp_path)
