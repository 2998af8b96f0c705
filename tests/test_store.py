import stat

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tree_assets import TreeAssetsError
from tree_assets.store import FORMAT_VERSION, Store, files_in


def keep(store, key, data=b"rows"):
    with store.scratch() as folder:
        (folder / "data").write_bytes(data)
        return store.keep(folder, key)


def test_an_entry_is_found_by_a_later_run(tmp_path):
    entry, is_new = keep(Store(tmp_path, "t"), "key")
    assert is_new
    assert Store(tmp_path, "t").find("key") == entry
    assert Store(tmp_path, "other").find("key") is None


def test_without_a_key_the_contents_name_the_entry(tmp_path):
    store = Store(tmp_path, "t")
    assert [keep(store, None, data)[1] for data in (b"a", b"a", b"b")] == [True, False, True]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(which=st.integers(0, 1), place=st.integers(0, 999), damage=st.sampled_from(["flip", "cut", "remove"]))
def test_any_damage_is_noticed_and_mended(tmp_path_factory, which, place, damage):
    root = tmp_path_factory.mktemp("store")
    entry, _ = keep(Store(root, "t"), "key")
    path = files_in(entry.folder)[which]
    data = bytearray(path.read_bytes())
    data[place % len(data)] ^= 1
    path.write_bytes(data if damage == "flip" else data[: place % len(data)])
    if damage == "remove":
        path.unlink()

    assert Store(root, "t").find("key") is None
    assert keep(Store(root, "t"), "key") == (entry, True)


@pytest.mark.parametrize(("format", "found"), [(1, True), (FORMAT_VERSION + 1, False)])
def test_an_entry_of_an_earlier_format_is_found_but_not_one_of_a_later(tmp_path, format, found):
    manifest = keep(Store(tmp_path, "t"), "key")[0].folder / "entry.json"
    manifest.write_text(manifest.read_text().replace(f'"format":{FORMAT_VERSION}', f'"format":{format}'))
    entry = Store(tmp_path, "t").find("key")
    assert (entry and entry.format) == (format if found else None)


def test_work_that_fails_leaves_nothing(tmp_path):
    with pytest.raises(ZeroDivisionError), Store(tmp_path, "t").scratch() as folder:
        (folder / "half").write_bytes(b"x")
        _ = 1 / 0
    assert not files_in(tmp_path)


def test_clean_keeps_what_a_wanted_name_needs(tmp_path):
    store = Store(tmp_path, "t")
    old, new, unwanted = (keep(store, key)[0] for key in ("old", "new", "unwanted"))
    store.remember("asset", {"step": [old]})
    store.remember("asset", {"step": [new]})
    store.remember("gone", {"step": [unwanted]})

    assert store.clean()[0] == 1
    assert store.clean(["asset"])[0] == 1
    assert [entry.folder.exists() for entry in (old, new, unwanted)] == [False, True, False]


def test_only_the_owner_can_open_it(tmp_path):
    tmp_path.chmod(0o755)
    for root in (tmp_path, tmp_path / "tables" / "new"):
        Store(root, "t").prepare()
        assert stat.S_IMODE(root.stat().st_mode) == 0o700


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    tmp_path.chmod(0o755)
    (tmp_path / "thesis.txt").touch()
    with pytest.raises(TreeAssetsError, match="holds other files"):
        Store(tmp_path, "t").prepare()
    assert stat.S_IMODE(tmp_path.stat().st_mode) == 0o755
