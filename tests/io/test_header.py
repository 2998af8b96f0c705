"""A row of data never becomes the header, and a header is never taken for data. The tables are simulated."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from tests.workspace import command, customers
from tree_assets import TreeAssetsError, read_table
from tree_assets.io.readers.layout import FileLayout

ROWS = 40


def people(seed=0):
    rng = np.random.default_rng(seed)
    names = ["".join(rng.choice(list("aeioulmnrst"), 7)).title() for _ in range(ROWS)]
    return pd.DataFrame(
        {
            "record": np.arange(ROWS) + 1,
            "patient": [f"Ann {name}" for name in names],
            "email": [f"{name}@mail.test" for name in names],
            "key": [f"P-{number:05}" for number in rng.permutation(ROWS)],
            "token": [rng.bytes(16).hex() for _ in names],
            "born": (pd.Timestamp("1950-01-01") + pd.to_timedelta(rng.integers(0, 9999, ROWS), "D")).astype(str),
            "street": [f"{number} {name} Road" for number, name in zip(rng.integers(1, 999, ROWS), names, strict=True)],
            "weight": rng.normal(70, 9, ROWS).round(1),
            "diagnosis": rng.choice(["flu", "asthma", "gout"], ROWS),
        }
    )


def save(frame, path, **options):
    (frame.to_excel if path.suffix == ".xlsx" else frame.to_csv)(path, index=False, **options)
    return path


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.integers(0, 20), st.lists(st.sampled_from(list(people())), min_size=1, unique=True).filter(["patient"].__ne__)
)
def test_any_choice_of_columns_is_read_with_its_header_and_refused_without(seed, names):
    rows = people(seed)[names].astype(str).to_numpy().tolist()
    assert FileLayout.of([names, *rows]).names == names
    assert FileLayout.of([[f"# {names[0]}", *names[1:]], *rows]).start == 1
    with pytest.raises(TreeAssetsError, match="no header"):
        FileLayout.of(rows)


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
def test_the_error_quotes_no_cell_and_its_remedy_gives_every_row(tmp_path, name):
    frame = people()
    expected = read_table(save(frame, tmp_path / name))
    assert_frame_equal(read_table(tmp_path / name, header=list(frame)), expected)
    path = save(frame, tmp_path / name, header=False, **{"startcol": 1} if name == "t.xlsx" else {})
    with pytest.raises(TreeAssetsError, match=r"`header: \[NAME") as refused:
        read_table(path)
    assert frame["patient"][0] not in str(refused.value)
    assert_frame_equal(read_table(path, header=list(frame)), expected)
    with pytest.raises(TreeAssetsError, match="has 9 columns, and `header` names 2"):
        read_table(path, header=["a", "b"])


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
@pytest.mark.parametrize("names", [["record", "patient", "weight"], ["patient", "diagnosis"]])
def test_a_header_that_starts_like_a_comment_is_kept(tmp_path, name, names):
    frame = people()[names].rename(columns={names[0]: f"# {names[0]}"})
    assert_frame_equal(read_table(save(frame, tmp_path / name)), frame)


@pytest.mark.parametrize(
    "names",
    [
        ["shop", "2019", "2020"],
        ["0", "1", "2"],
        ["400.5", "401.0", "401.5"],
        ["shop", "1/22/20", "1/23/20"],
        ["shop", "900", "2500"],
    ],
)
def test_numbers_and_dates_can_name_columns(tmp_path, names):
    frame = people()[["patient", "weight", "record"]].set_axis(names, axis=1)
    assert list(read_table(save(frame, tmp_path / "t.csv"))) == names


def test_a_name_that_recurs_below_is_still_a_name():
    rows = [[str(age), "email" * (age % 2), "post" * (age % 3 == 0)] for age in range(20, 40)]
    names = ["age", "email", "post"]
    assert FileLayout.of([names, *rows, names, *rows]).names == names


def test_the_headers_row_can_be_given(tmp_path):
    path = save(people()[["weight", "record"]].set_axis(["70", "7"], axis=1), tmp_path / "t.csv")
    with pytest.raises(TreeAssetsError, match="`header: 1`"):
        read_table(path)
    assert list(read_table(path, header=1)) == ["70", "7"]
    with pytest.raises(TreeAssetsError, match="row 99, which is empty"):
        read_table(path, header=99)


def test_a_run_without_a_header_shares_nothing_until_the_columns_are_named(fresh):
    save(customers(), fresh.source, header=False)
    result = fresh.run()
    assert result.exit_code == 2 and "--header" in result.output and not fresh.files()

    assert command("init", fresh.source, "--header", ",".join(customers()), "--config", "new.yaml").exit_code == 0
    assert "header: [age, spend, country, churned]" in (fresh.folder / "new.yaml").read_text()
    fresh.configure(source={"path": fresh.source.name, "header": list(customers())}, predict=False)
    assert fresh.run().exit_code == 0
    assert fresh.copy().shape == customers().shape and list(fresh.copy()) == list(customers())
