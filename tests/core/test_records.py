import json
import math
import zipfile
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from tree_assets.core.archive import load_model, save_model
from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.records import Array, Frame, read_record, write_record


@dataclass(frozen=True)
class Part:
    values: Array
    score: float


@dataclass(frozen=True)
class Whole:
    parts: list[Part]
    frame: Frame
    spare: Array | None = None


WHOLE = Whole(
    [Part(np.arange(3), math.nan), Part(np.ones(200_000), math.inf)],
    pd.DataFrame({"a": pd.array([1, None], dtype="Int64")}),
)


def assert_whole(found):
    assert found.parts[0].values.tolist() == [0, 1, 2]
    assert found.parts[1].values.sum() == 200_000
    assert math.isnan(found.parts[0].score) and found.parts[1].score == math.inf
    pd.testing.assert_frame_equal(found.frame, WHOLE.frame)
    assert found.spare is None


@pytest.fixture
def saved(tmp_path):
    save_model(tmp_path / "model.zip", "Whole", WHOLE)
    return tmp_path / "model.zip"


def test_a_record_comes_back_from_a_folder(tmp_path):
    write_record(WHOLE, tmp_path)
    assert_whole(read_record(Whole, tmp_path))


def test_a_record_comes_back_from_a_saved_model(saved):
    assert_whole(load_model(saved, "Whole", Whole))


def test_a_record_cannot_name_a_file_outside_its_folder(tmp_path):
    np.save(tmp_path / "other.npy", np.ones(1))
    (tmp_path / "record").mkdir()
    (tmp_path / "record/record.json").write_text('{"values": "../other.npy", "score": 1}')
    with pytest.raises(ValueError, match="name of a file"):
        read_record(Part, tmp_path / "record")


def test_any_damage_to_a_saved_model_is_a_clear_error_or_harmless(saved):
    data, refused = saved.read_bytes(), 0
    for place in np.random.default_rng(0).integers(len(data), size=150):
        saved.write_bytes(data[:place] + bytes([data[place] ^ 0xFF]) + data[place + 1 :])
        try:
            assert_whole(load_model(saved, "Whole", Whole))
        except TreeAssetsError:
            refused += 1
    assert refused > 75


def test_a_foreign_newer_or_absent_model_is_named_as_such(saved, tmp_path):
    with pytest.raises(TreeAssetsError, match="holds a Whole, not a Part"):
        load_model(saved, "Part", Part)
    with pytest.raises(TreeAssetsError, match="No such file"):
        load_model(tmp_path / "absent.zip", "Whole", Whole)
    with zipfile.ZipFile(saved, "w") as archive:
        archive.writestr("tree-assets.json", json.dumps({"kind": "Whole", "format": 99}))
    with pytest.raises(TreeAssetsError, match="Upgrade"):
        load_model(saved, "Whole", Whole)


def test_small_arrays_share_a_file_and_keep_their_dtype_shape_and_order(tmp_path):
    arrays = [np.arange(6).reshape(2, 3), np.empty((0, 5), np.uint16), np.array(7), np.ones(2, bool)]
    arrays += [np.arange(6.0).reshape(2, 3).T, np.arange(10)[::2], *np.eye(50)]
    write_record(Whole([Part(values, 0) for values in arrays], WHOLE.frame), tmp_path)
    assert len(list(tmp_path.glob("*.npy"))) == 5
    for part, values in zip(read_record(Whole, tmp_path).parts, arrays, strict=True):
        np.testing.assert_array_equal(part.values, values, strict=True)
        assert np.isfortran(part.values) == np.isfortran(values)


@pytest.mark.parametrize("place", ['["int64.npy", 2, [3]]', '["../int64.npy", 0, [3]]', '["int64.npy", 0]'])
def test_an_array_must_lie_within_its_file(tmp_path, place):
    write_record(WHOLE.parts[0], tmp_path)
    (tmp_path / "record.json").write_text(f'{{"values": {place}, "score": 1}}')
    with pytest.raises(ValueError, match="values"):
        read_record(Part, tmp_path)
