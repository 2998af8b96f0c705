"""The columns that store each row's place in a tree: paths, depths, counts of children, and nested sets.

They are modelled as any other, and then written again from one tree, so that they agree.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from tree_assets.frames.columns import as_texts
from tree_assets.frames.dtypes import Dtype, is_text
from tree_assets.frames.naming import has_word, words_of
from tree_assets.schema.structures.forest import Forest, parents_in_nested_sets
from tree_assets.schema.structures.paths import NEARLY_ALL, PathForm, read_paths

Figure = Literal["depth", "children", "tree", "left", "right"]

PATH_NAMES = "path mpath ancestry lineage ltree"
_FIGURE_NAMES: dict[Figure, tuple[str, ...]] = {
    "depth": ("depth", "level", "lvl", "treedepth", "treelevel", "ancestrydepth", "mpttlevel"),
    "children": ("numchild", "numchildren", "childcount", "childrencount"),
    "tree": ("treeid",),
    "left": ("lft", "left", "treeleft", "nleft", "parentleft"),
    "right": ("rgt", "rght", "right", "treeright", "nright", "parentright"),
}
_MIN_TOGETHER = 3  # So many columns show a tree by their names alone, or where every row is a root.


@dataclass(frozen=True)
class Tree:
    """The columns of a table that follow from its tree."""

    key: tuple[str, str] | None  # the column that refers to a row's parent, and the one that it refers to
    levels: list[int]  # without a key, the number of rows at each depth
    figures: dict[Figure, tuple[str, int]]  # each with its column, and the number that it counts from
    paths: dict[str, PathForm]
    has_one_root: bool = False  # An application may ask for the one row without a parent, so the others get that one.

    @property
    def names(self) -> list[str]:
        return [*(name for name, _ in self.figures.values()), *self.paths]

    def written(self, frame: pd.DataFrame, rows: int, roots: int, rng: np.random.Generator) -> tuple[pd.DataFrame, int]:
        """Drawn rows with these columns, and the number of their roots. Earlier batches had `rows` and `roots`."""
        if self.key:
            frame = _under_one_root(frame, self.key) if self.has_one_root else frame
            forest = Forest(_parents(frame, self.key))
        else:  # The rows that were drawn as shallow ones stay so.
            depths = frame[self.figures["depth"][0]] if "depth" in self.figures else np.zeros(len(frame))
            forest = Forest.with_levels(self.levels, np.lexsort([rng.random(len(frame)), depths]), rng)
        is_by_tree = "tree" in self.figures
        left, right = (bound + 2 * rows * (not is_by_tree) for bound in forest.bounds(is_by_tree))
        found = {"depth": forest.depths, "children": forest.children, "tree": forest.trees + roots}
        found |= {"left": left, "right": right}
        columns = {
            name: pd.Series(found[figure] + first, frame.index) for figure, (name, first) in self.figures.items()
        }
        columns |= {name: form.paths(frame, forest, roots) for name, form in self.paths.items()}
        columns = {name: Dtype.of(frame[name]).restore(cells) for name, cells in columns.items()}
        return frame.assign(**columns), int((forest.parents < 0).sum())


def named_for_a_tree(names: Collection[str]) -> set[str]:
    """The columns that are named for a row's place in a tree, if several are. None of them is a key or a code."""
    known = set[str]().union(*_FIGURE_NAMES.values())
    found = {name for name in names if "".join(words_of(name)) in known or has_word(name, PATH_NAMES)}
    return found if len(found) >= _MIN_TOGETHER else set()


def find_tree(
    frame: pd.DataFrame, free: Collection[str], bounded: Collection[str], keys: list[tuple[str, str]], labels: list[str]
) -> Tree | None:
    """Find the tree that the most columns follow from. Their names suggest it, and their values must agree.

    Parameters
    ----------
    frame : DataFrame
    free : collection of str
        The columns that may be written again.
    bounded : collection of str
        Those that have an upper limit, which a drawn tree's depths and counts could pass.
    keys : list of (str, str)
        The table's keys to itself, as in `Tree.key`.
    labels : list of str
        As for `read_paths`.
    """
    if not len(frame):
        return None
    whole = [name for name in free if frame[name].dtype.kind in "iu" and not frame[name].hasnans]
    named = {
        figure: frame[name].astype("int64")
        for figure, names in _FIGURE_NAMES.items()
        for name in whole
        if "".join(words_of(name)) in names and not (figure in ("depth", "children") and name in bounded)
    }
    texts = (name for name in free if has_word(name, PATH_NAMES) and is_text(frame[name]))
    paths = {name: read for name in texts if (read := read_paths(frame, name, [c for c in labels if c != name]))}
    if not (named or paths):
        return None
    candidates: list[tuple[tuple[str, str] | None, np.ndarray]] = [(key, _parents(frame, key)) for key in keys]
    candidates += [(None, parents) for _, parents in paths.values()]
    if "left" in named and "right" in named:
        trees = named["tree"].to_numpy() if "tree" in named else np.zeros(len(frame))
        candidates.append((None, parents_in_nested_sets(named["left"].to_numpy(), named["right"].to_numpy(), trees)))
    found: list[Tree] = []
    for key, parents in candidates:
        forest = Forest(parents)
        forms = {name: form for name, (form, own) in paths.items() if np.mean(own == forest.parents) >= NEARLY_ALL}
        levels = np.bincount(forest.depths).tolist()
        has_one_root = bool(key and key[0] in free and levels[0] == 1)
        tree = Tree(key, [] if key else levels, dict(_figures(named, forest)), forms, has_one_root)
        is_told = key or forms or "left" in tree.figures
        found += [tree] * bool(is_told and len(tree.names) >= (1 if forest.depths.any() else _MIN_TOGETHER))
    return max(found, key=lambda tree: len(tree.names), default=None)


def _figures(named: Mapping[Figure, pd.Series], forest: Forest) -> Iterator[tuple[Figure, tuple[str, int]]]:
    """Those of the columns that hold the figure that they are named for."""
    agreeing: list[tuple[Figure, int]] = []
    if "depth" in named:
        agreeing += [("depth", n) for n in (0, 1) if np.mean(named["depth"] == forest.depths + n) >= NEARLY_ALL]
    if "children" in named and np.mean(named["children"] == forest.children) >= NEARLY_ALL:
        agreeing.append(("children", 0))
    if "tree" in named and np.array_equal(pd.factorize(named["tree"])[0], pd.factorize(forest.trees)[0]):
        agreeing.append(("tree", 1))
    if "left" in named and "right" in named:
        (left, right), parents = (named["left"].to_numpy(), named["right"].to_numpy()), forest.parents
        is_inside = (parents < 0) | ((left[parents] < left) & (right < right[parents]))
        if np.mean(is_inside & ((right - left == 1) == (forest.children == 0))) >= NEARLY_ALL:
            agreeing += [("left", int(left.min() > 0)), ("right", int(left.min() > 0))]
    return ((figure, (str(named[figure].name), first)) for figure, first in agreeing)


def _under_one_root(frame: pd.DataFrame, key: tuple[str, str]) -> pd.DataFrame:
    forest = Forest(_parents(frame, key))
    root = np.argmax(np.where(forest.parents < 0, forest.children, -1))
    is_moved = (forest.parents < 0) & (np.arange(len(frame)) != root)
    return frame.assign(**{key[0]: frame[key[0]].mask(is_moved, frame[key[1]].iloc[root])})


def _parents(frame: pd.DataFrame, key: tuple[str, str]) -> np.ndarray:
    places = {text: row for row, text in enumerate(as_texts(frame[key[1]]).fillna("")) if text}
    return np.array([places.get(text, -1) for text in as_texts(frame[key[0]]).fillna("")], int)
