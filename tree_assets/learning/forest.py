"""XGBoost's trees as flat arrays, and a traversal that is many times faster than XGBoost's.

All rows start in slot 0 of a tree. Each test moves some rows of one slot to a new one, which is the same few byte
operations for every row, so the processor does dozens of rows at once. The last slot that a row reaches is its leaf.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from tree_assets.core.compiled import compiled
from tree_assets.core.records import Array

MAX_LEAVES = 1 << 16
IMPOSSIBLE = -1e4  # the margin of a category that must not be drawn
_BLOCK = 2048  # rows that go down the trees together, within the processor's cache


@dataclass(frozen=True)
class Forest:
    """Trees over binned features, each of which adds to one output."""

    offsets: Array  # (outputs,): the base margins, to which the trees add
    trees: Array  # (trees, 3): its output, its count of tests and its count of leaves
    tests: Array  # (tests, 5): rows in `slot` whose byte in `plane`, under `mask`, is at least `least` go to `new`
    leaves: Array

    def __post_init__(self) -> None:
        """Validate the arrays, since the traversal checks no bounds and a saved forest may be untrusted."""
        output, tests, leaves = self.trees.T
        is_valid = self.trees.min(initial=0) >= 0 and self.tests.dtype == np.uint16 and self.leaves.dtype == np.float32
        is_valid = is_valid and (tests.sum(), 5, leaves.sum()) == (*self.tests.shape, *self.leaves.shape)
        is_valid = is_valid and np.all((output < len(self.offsets)) & (tests <= len(self.tests)))
        is_valid = is_valid and np.all((leaves > 0) & (leaves <= MAX_LEAVES))
        if not is_valid or np.any(self.tests[:, 4] >= np.repeat(leaves, tests)):
            raise ValueError("a forest's parts do not fit together")

    def excluding(self, outputs: Sequence[int] | np.ndarray) -> "Forest":
        """The forest with a probability of 0 for the categories of these outputs."""
        return replace(self, offsets=np.where(np.isin(np.arange(len(self.offsets)), outputs), IMPOSSIBLE, self.offsets))

    def predict(self, binned: np.ndarray, cardinalities: list[int]) -> np.ndarray:
        """Predict the margins, (outputs, rows), from binned features, (features, rows)."""
        margins = np.repeat(self.offsets.astype(np.float32)[:, None], binned.shape[1], axis=1)
        if len(self.trees):
            (used, *arrays), planes = self._for_kernel, _planes(tuple(cardinalities))
            if used.max(initial=0) >= len(planes) or len(binned) != len(cardinalities):
                raise ValueError("a forest reads a feature that does not exist")
            _walk(np.ascontiguousarray(binned, np.uint8), planes[used], *arrays, margins)
        return margins

    @cached_property
    def _for_kernel(self) -> tuple[np.ndarray, ...]:
        """The planes that any test reads, the trees, each test's place among those planes, the tests and the leaves."""
        used, places = np.unique(self.tests[:, 1], return_inverse=True)
        lane = np.uint8 if self.trees[:, 2].max() <= 256 else np.uint16
        return used, self.trees.copy(), places, self.tests.astype(lane), self.leaves.copy()


def constant(offsets: Sequence[float] | np.ndarray) -> Forest:
    """A forest without trees."""
    trees, tests = np.empty((0, 3), np.int64), np.empty((0, 5), np.uint16)
    return Forest(np.array(offsets, np.float32), trees, tests, np.empty(0, np.float32))


def concatenate(parts: Sequence[Forest]) -> Forest:
    """One forest whose outputs are those of all the parts, in order."""
    parts = [constant([]), *parts]
    firsts = np.cumsum([0, *(len(part.offsets) for part in parts)])
    return Forest(
        np.concatenate([part.offsets for part in parts]),
        np.vstack([part.trees + np.array([first, 0, 0]) for part, first in zip(parts, firsts, strict=False)]),
        np.vstack([part.tests for part in parts]),
        np.concatenate([part.leaves for part in parts]),
    )


def read_forest(model: bytearray | None, features: np.ndarray, cardinalities: list[int], outputs: int) -> Forest:
    """Convert XGBoost's JSON of a model that was trained on these `features`. None gives a forest without trees."""
    if model is None:
        return constant(np.zeros(outputs))
    parsed = json.loads(model)["learner"]["gradient_booster"]["model"]
    first_planes = np.cumsum([0, *map(_plane_count, cardinalities)])[features].tolist()
    trees, tests, leaves = [], [], []
    for output, tree in zip(parsed["tree_info"], parsed["trees"], strict=True):
        tree_tests, tree_leaves = _flatten(tree, first_planes)
        trees.append((output, len(tree_tests), len(tree_leaves)))
        tests += tree_tests
        leaves += tree_leaves
    return Forest(
        np.zeros(outputs, np.float32),
        np.array(trees, np.int64).reshape(-1, 3),
        np.array(tests, np.uint16).reshape(-1, 5),
        np.array(leaves, np.float32),
    )


def _flatten(tree: dict[str, Any], first_planes: list[int]) -> tuple[list[tuple[int, ...]], list[float]]:
    """Convert one tree to tests and leaves. A left child keeps its parent's slot, and a right child gets a new one."""
    spans = zip(tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"], strict=True)
    going_right = {node: tree["categories"][start : start + size] for node, start, size in spans}
    tests: list[tuple[int, ...]] = []
    leaves: list[float] = []
    slots = [0]  # the topmost node of each slot
    for slot, node in enumerate(slots):
        while tree["left_children"][node] >= 0:
            plane, new = first_planes[tree["split_indices"][node]], len(slots)
            if node in going_right:
                bits = sum(1 << category for category in going_right[node]).to_bytes(32, "little").rstrip(b"\0")
                tests += [(slot, plane + part, mask, 1, new) for part, mask in enumerate(bits) if mask]
            elif (least := max(-int(-tree["split_conditions"][node] // 1), 0)) < 256:
                tests.append((slot, plane, 255, least, new))
            slots.append(tree["right_children"][node])
            node = tree["left_children"][node]
        leaves.append(tree["split_conditions"][node])
    return tests, leaves


def _plane_count(size: int) -> int:
    return -(-size // 8) or 1


@lru_cache(maxsize=256)
def _planes(cardinalities: tuple[int, ...]) -> np.ndarray:
    """Each byte plane's feature, and which eight of its categories are the bits. A number is one plane, marked -1."""
    planes = [(i, part if size else -1) for i, size in enumerate(cardinalities) for part in range(_plane_count(size))]
    return np.array(planes, np.int64).reshape(-1, 2)


@compiled()
def _walk(
    binned: np.ndarray,
    sources: np.ndarray,
    trees: np.ndarray,
    test_planes: np.ndarray,
    tests: np.ndarray,
    leaves: np.ndarray,
    margins: np.ndarray,
) -> None:
    for start in range(0, binned.shape[1], _BLOCK):
        count = min(_BLOCK, binned.shape[1] - start)
        planes, slots = np.empty((len(sources), count), np.uint8), np.empty(count, tests.dtype)
        for place in range(len(sources)):
            plane, bins, part = planes[place], binned[sources[place, 0], start : start + count], sources[place, 1]
            for row in range(count):
                plane[row] = bins[row] if part < 0 else (bins[row] >> 3 == part) << (bins[row] & 7)
        first_test = first_leaf = 0
        for tree in range(len(trees)):
            slots[:] = 0
            for test in range(first_test, first_test + trees[tree, 1]):
                plane = planes[test_planes[test]]
                slot = tests[test, 0]
                mask = np.uint8(tests[test, 2])
                least = np.uint8(tests[test, 3])
                new = tests[test, 4]
                for row in range(count):
                    slots[row] = new if (slots[row] == slot) & (np.uint8(plane[row] & mask) >= least) else slots[row]
            values, total = leaves[first_leaf:], margins[trees[tree, 0], start : start + count]
            for row in range(count):
                total[row] += values[slots[row]]
            first_test += trees[tree, 1]
            first_leaf += trees[tree, 2]
