"""Paths, depths and nested sets agree with the copy's trees, and ids in documents lead to its rows. Simulated rows."""

import json

import numpy as np
import pandas as pd
import pytest

from tests.relational.test_databases import CHEAP
from tests.relational.test_subjects import table
from tree_assets import DatabaseSynthesizer
from tree_assets.schema.structures.trees import find_tree

KEY = ("parent_id", "id")


def stored(ids, parents, slugs):
    """The columns of each framework, by a plain recursion."""
    children, rows = {key: [] for key in (None, *ids)}, {}
    for key, parent in zip(ids, parents, strict=True):
        children[None if pd.isna(parent) else parent].append(key)
    slug = dict(zip(ids, slugs, strict=True))

    def visit(chain, path, left, tree):
        right = left + 1
        for rank, child in enumerate(children[chain[-1]], 1):
            right = visit([*chain, child], path + np.base_repr(rank, 36).zfill(4), right, tree) + 1
        rows[chain[-1]] = {
            **{"path": path, "depth": len(chain), "numchild": len(children[chain[-1]])},
            **{"lft": left, "rght": right, "tree_id": tree, "level": len(chain) - 1},
            "ancestry": "/".join(map(str, chain[:-1])) or None,
            "parent_path": "".join(f"{key}/" for key in chain),
            "slug_path": ".".join(slug[key] for key in chain),
        }
        return right

    for tree, root in enumerate(children[None], 1):
        visit([root], np.base_repr(tree, 36).zfill(4), 1, tree)
    columns = {"id": ids, "parent_id": pd.array(parents, "Int64"), "slug": slugs}
    return pd.DataFrame([rows[key] for key in ids]).assign(**columns)


def nodes(count, seed, first=1):
    rng = np.random.default_rng(seed)
    parents = [first + rng.integers(row) if row > 2 else None for row in range(count)]
    return stored(list(range(first, first + count)), parents, [f"s{seed}n{row}" for row in range(count)])


@pytest.mark.parametrize(
    "names", ["lft rght tree_id level", "path depth numchild", "ancestry", "parent_path slug_path"]
)
def test_each_way_to_store_a_tree_is_written_from_the_drawn_parents(names):
    real, drawn, names = nodes(60, 0), nodes(90, 1, first=500), names.split()
    tree = find_tree(real, names, [], [KEY], ["id", "slug"])
    scrambled = drawn.assign(**{name: drawn[name].to_numpy()[::-1] for name in names})
    written, roots = tree.written(scrambled, 0, 0, np.random.default_rng(0))
    assert roots == 3 and written[names].equals(drawn[names])
    later = tree.written(scrambled, len(drawn), roots, np.random.default_rng(0))[0]
    assert all(set(later[name]).isdisjoint(written[name]) for name in {"path", "tree_id"} & set(names))


def test_a_few_rows_show_a_tree_and_a_single_root_stays_single():
    names = ["lft", "rght", "tree_id", "level"]
    assert set(find_tree(nodes(5, 0), names, [], [KEY], ["id"]).names) == set(names)
    tree = find_tree(stored([1, 2, 3], [None, 1, 1], list("abc")), [*names, "parent_id"], [], [KEY], ["id"])
    written, roots = tree.written(nodes(30, 1), 0, 0, np.random.default_rng(0))
    assert roots == written["parent_id"].isna().sum() == 1 and written["rght"].max() == 60


def test_columns_that_are_only_named_so_are_left_alone():
    rng = np.random.default_rng(0)
    frame = nodes(60, 0).assign(depth=rng.integers(1, 5, 60), path=[f"media/{n}.png" for n in range(60)])
    frame = frame.assign(left=rng.integers(0, 50, 60), right=rng.integers(50, 99, 60))
    assert not find_tree(frame, ["depth", "path", "left", "right"], [], [KEY], ["id", "slug"])


@pytest.fixture(scope="module")
def copy():
    rng, real = np.random.default_rng(0), nodes(80, 0)
    users = pd.DataFrame({"id": range(1, 61), "age": rng.integers(18, 80, 60)})
    events = pd.DataFrame({"id": range(120), "user_id": rng.integers(1, 61, 120)})
    events["data"] = [
        json.dumps({"actor": {"id": user}, "folder_id": int(rng.integers(1, 81)), "page_ids": [n % 80 + 1], "size": n})
        for n, user in enumerate(events["user_id"])
    ]
    frames = {"users": users, "events": events, "pages": real[["id", "path", "depth", "numchild"]]}
    frames["folders"] = real[["id", "parent_id", "lft", "rght", "tree_id", "level"]]
    tables = {"users": table(), "events": table(user_id="users"), "pages": table()}
    tables["folders"] = table(parent_id="folders")
    return DatabaseSynthesizer("users", tables=tables, **CHEAP).fit(frames).sample(scale=1.5)


def test_a_copys_trees_are_whole_with_or_without_a_key(copy):
    pages, folders, names = copy["pages"].set_index("path"), copy["folders"], ["lft", "rght", "tree_id", "level"]
    parents = pages.index.str[:-4]
    assert pages.index.is_unique and (parents.isin(pages.index) | (parents == "")).all() and pages["depth"].max() > 3
    assert (pages["depth"] == pages.index.str.len() // 4).all()
    assert (pages["numchild"] == parents.value_counts().reindex(pages.index, fill_value=0)).all()
    expected = stored(folders["id"].tolist(), folders["parent_id"].tolist(), ["x"] * len(folders))
    assert (folders[names] == expected[names]).all(axis=None) and folders["level"].max() > 1


def test_ids_in_documents_lead_to_rows_of_the_copy(copy):
    data = pd.json_normalize(copy["events"]["data"].map(json.loads))
    assert (data["actor.id"] == copy["events"]["user_id"]).all()
    assert data["folder_id"].isin(copy["folders"]["id"]).all() and data["folder_id"].nunique() > 20
    assert data["page_ids"].explode().isin(copy["pages"]["id"]).all()
    assert not data["size"].isin(copy["pages"]["id"]).all()
