"""Workbooks with stray cells, and with formulas. The tables are simulated."""

import openpyxl
import pandas as pd
import pytest
import xlsxwriter
from pandas.testing import assert_frame_equal

from tree_assets import read_table
from tree_assets.frames.columns import NOTES

TABLE = pd.DataFrame({"depth": range(3, 33), "site": ["quay"] * 3 + ["dock", "pier", "mole"] * 9})


@pytest.mark.parametrize("text", [" ", "checked"])
@pytest.mark.parametrize("cells", [["A1048576"], ["XFD1"], ["XFD9"], ["XFD1048576"], ["ZZ5000", "B90000", "XFD3"]])
def test_a_stray_cell_is_no_part_of_the_table(tmp_path, cells, text):
    with pd.ExcelWriter(tmp_path / "t.xlsx", engine="xlsxwriter") as book:
        book.book.add_worksheet("Notes").write("XFD1048576", "none yet")
        TABLE.to_excel(book, index=False)
        for cell in cells:
            book.sheets["Sheet1"].write(cell, text)
    frame = read_table(tmp_path / "t.xlsx")
    assert_frame_equal(frame, TABLE)
    assert any(f"Left out {len(cells)} of its cells" in note for note in frame.attrs[NOTES]) == (text != " ")


def test_rows_and_columns_far_apart_are_one_table(tmp_path):
    book = openpyxl.Workbook()
    rows = [5000, *range(5001, 5030), 900_000]
    for row, (depth, site) in zip(rows, [TABLE.columns, *TABLE.to_numpy()], strict=True):
        book.active[f"C{row}"], book.active[f"XFD{row}"] = depth, site
    book.active.merge_cells("XFD5001:XFD5003")
    book.save(tmp_path / "t.xlsx")
    assert_frame_equal(read_table(tmp_path / "t.xlsx"), TABLE)


@pytest.mark.parametrize("engine", ["openpyxl", "xlsxwriter"])
def test_formulas_that_were_never_calculated_are_named(tmp_path, engine):
    TABLE.assign(feet=[f"=A{row}*3" for row in range(2, 32)]).to_excel(tmp_path / "t.xlsx", index=False, engine=engine)
    frame = read_table(tmp_path / "t.xlsx")
    assert frame["feet"].isna().all()
    assert [note[:26] for note in frame.attrs[NOTES]] == ["Column 'feet' has formulas"]


def test_a_calculated_formula_gives_its_result(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["n", "square"])
        for n in range(3):
            sheet.write(n + 1, 0, n)
            sheet.write_formula(n + 1, 1, f"=A{n + 2}^2", None, n * n)
    frame = read_table(tmp_path / "t.xlsx")
    assert frame["square"].tolist() == [0, 1, 4] and not frame.attrs[NOTES]
