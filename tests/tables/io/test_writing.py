import openpyxl
import pandas as pd
import pytest

from tree_assets import read_table
from tree_assets.tables.io.write import write_table
from tree_assets.tables.schema import infer_schema

FRAME = pd.DataFrame(
    {
        "=A1": ["=SUM(A1)", "https://example.org", "00501"],
        "count": pd.array([1, None, 3], "Int64"),
        "day": pd.to_datetime(["2021-03-14", "2021-03-15", None]).as_unit("us"),
    }
)


@pytest.mark.parametrize("suffix", ["parquet", "csv", "xlsx"])
def test_what_is_written_reads_back(tmp_path, suffix):
    assert write_table([FRAME[:1], FRAME[1:]], tmp_path / f"t.{suffix}") == 3
    pd.testing.assert_frame_equal(read_table(tmp_path / f"t.{suffix}"), FRAME)


def test_text_is_no_formula_or_link_in_a_workbook(tmp_path):
    write_table([FRAME], tmp_path / "t.xlsx")
    cells = openpyxl.load_workbook(tmp_path / "t.xlsx").active["A"]
    assert [(cell.data_type, cell.hyperlink) for cell in cells] == [("s", None)] * 4


def test_a_csv_is_formatted_like_its_source(tmp_path):
    text = "zip;price;day;paid\n00501;1.234,50 €;14.03.2021;TRUE\n02134;7,25 €;01.04.2021;FALSE\n"
    (tmp_path / "in.csv").write_text(text, encoding="utf-8")
    frame = read_table(tmp_path / "in.csv")
    write_table([frame], tmp_path / "out.csv", infer_schema(frame))
    assert (tmp_path / "out.csv").read_text(encoding="utf-8") == text


def test_a_failure_leaves_the_old_file(tmp_path):
    write_table([FRAME], tmp_path / "t.parquet")
    with pytest.raises(ValueError, match="Expected a pandas DataFrame"):
        write_table([FRAME[:1], [1]], tmp_path / "t.parquet")
    assert [len(read_table(path)) for path in tmp_path.iterdir()] == [3]
