import csv
import zipfile
from datetime import date, time
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tree_assets import TreeAssetsError, read_table
from tree_assets.io.write import write_table
from tree_assets.schema.table import infer_schema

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


def test_text_is_no_formula_in_a_csv(tmp_path):
    texts = ["@SUM(A1)", "=1+1", "+A1", "-2+3+cmd|' /C calc'!A0", "'=x", "+47 22 33 44 55", "-", "A+"]
    frame = pd.DataFrame({"=1+1": texts, "change": [-1.5e-9] * 8})
    write_table([frame], tmp_path / "t.csv")
    header, *rows = csv.reader((tmp_path / "t.csv").read_text().splitlines())
    assert header == ["'=1+1", "change"]
    assert rows == [["'" * (row < 5) + text, "-1.5e-09"] for row, text in enumerate(texts)]
    pd.testing.assert_frame_equal(read_table(tmp_path / "t.csv"), frame)


def test_a_workbook_keeps_a_zone_and_every_digit_or_says_what_it_cannot_hold(tmp_path, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 1000)  # in place of 2 GiB
    frame = pd.DataFrame({"seen": [pd.Timestamp("2021-03-14 09:30+01:00")], "sum": [Decimal("12345678901234.567")]})
    write_table([frame], tmp_path / "t.xlsx")
    cells = openpyxl.load_workbook(tmp_path / "t.xlsx").active[2]
    assert [cell.value for cell in cells] == ["2021-03-14 09:30:00+01:00", "12345678901234.567"]
    with pytest.raises(TreeAssetsError, match="'essay' has a text of over 32,767"):
        write_table([pd.DataFrame({"essay": ["x" * 32_768]})], tmp_path / "t.xlsx")


def test_lists_records_uuids_and_bytes_are_copied_in_their_type(fresh):
    rng, rows = np.random.default_rng(0), range(120)
    record = {"day": date(2021, 3, 4), "fee": Decimal("1.50"), "blob": b"\xff", "at": time(9, 30)}
    columns = {
        "tags": [["a", "b"][: row % 3] if row % 7 else None for row in rows],
        "record": [record | {"size": row % 2} for row in rows],
        "pairs": pa.array([[("k", row % 3)] for row in rows], pa.map_(pa.string(), pa.int64())),
        "token": pa.array([rng.bytes(16) for _ in rows], pa.uuid()),
        "flag": [bytes([200, row % 3]) for row in rows],
        "photo": [rng.bytes(row % 9 + 20) if row % 5 else None for row in rows],
        "embedding": rng.random((120, 3)).tolist(),
        "age": rng.integers(18, 80, 120),
    }
    pq.write_table(pa.table(columns), "t.parquet")
    result = fresh.configure(source="t.parquet", target=None, predict=False, checks={"max_exact_copies": 1}).run()
    assert result.exit_code == 0, result.output
    source, copy = pq.read_table("t.parquet"), pq.read_table(fresh.output / "share" / "synthetic.parquet")
    for name in ("tags", "record", "pairs", "flag"):
        assert copy[name].type == source[name].type
        assert set(map(str, copy[name].to_pylist())) == set(map(str, source[name].to_pylist()))
    assert copy["embedding"].type == source["embedding"].type and {
        len(row) for row in copy["embedding"].to_pylist()
    } == {3}
    for name in ("token", "photo"):
        assert copy[name].type == source[name].type
        assert not set(copy[name].drop_null().to_pylist()) & set(source[name].to_pylist())
    assert len(fresh.copy()) == 120  # pandas opens it too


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
