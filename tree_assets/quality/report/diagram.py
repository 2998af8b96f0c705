"""The layout of the schema's diagram, by Sugiyama's method: parents stand to the left of their children."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from statistics import fmean
from unicodedata import east_asian_width

HEIGHT = 42  # of a table's box
_LEAST_WIDTH, _PADDING, _LETTER = 132, 18, 8  # The names are set in a font of one width, so that they are known to fit.
_GAP, _ROW_GAP, _LANE, _MARGIN = 34, 16, 4, 28
_SWEEPS = 4


@dataclass(frozen=True)
class Diagram:
    width: int
    height: int
    boxes: dict[str, tuple[float, float, float]]  # the left, the top and the width of each table
    lines: list[str]  # the SVG path of each foreign key, from the child to the parent


def lay_out(tables: Sequence[str], keys: Sequence[tuple[str, str]]) -> Diagram:
    """Place the tables, each of which comes after its parents unless they form a cycle. A key is (child, parent)."""
    layer = _layers(tables, keys)
    # A key that passes a layer gets a lane there, so that it crosses no box.
    routes: list[list[Hashable]] = [
        [child, *((parent, between) for between in range(layer[child] - 1, layer[parent], -1)), parent]
        for child, parent in keys
    ]
    columns: list[list[Hashable]] = [[] for _ in range(max(layer.values()) + 1)]
    for node in dict.fromkeys([*tables, *(node for route in routes for node in route)]):
        columns[node[1] if isinstance(node, tuple) else layer[str(node)]].append(node)
    links = [pair for route in routes for pair in pairwise(route) if pair[0] != pair[1]]
    middle = _stacked(columns)
    for column in [*columns, *reversed(columns)] * _SWEEPS:
        near = {node: [middle[pair[pair[0] == node]] for pair in links if node in pair] for node in column}
        column.sort(key=lambda node, near=near: fmean(near[node] or [middle[node]]))  # type: ignore[misc]
        middle = _stacked(columns)
    top = min(middle.values()) - HEIGHT / 2 - _ROW_GAP / 2
    widths = [max([_LEAST_WIDTH, *(_width(node) for node in nodes if isinstance(node, str))]) for nodes in columns]
    lefts = list(accumulate((width + _GAP for width in widths), initial=_MARGIN))
    places = {node: (lefts[x], middle[node] - top, widths[x]) for x, nodes in enumerate(columns) for node in nodes}
    return Diagram(
        width=lefts[-1] - _GAP + _MARGIN,
        height=round(max(middle.values()) - top + HEIGHT / 2 + _ROW_GAP / 2),
        boxes={name: (places[name][0], places[name][1] - HEIGHT / 2, places[name][2]) for name in tables},
        lines=[_path([places[node] for node in route]) for route in routes],
    )


def _width(name: str) -> int:
    return _PADDING + _LETTER * sum(2 if east_asian_width(letter) in "WF" else 1 for letter in name)


def _layers(tables: Sequence[str], keys: Sequence[tuple[str, str]]) -> dict[str, int]:
    """Each table's layer. A parent stands next to its nearest child, and a key that closes a cycle is ignored."""
    layer: dict[str, int] = {}
    forward = [(child, parent) for child, parent in keys if tables.index(parent) < tables.index(child)]
    for name in tables:
        layer[name] = max((layer[parent] + 1 for child, parent in forward if child == name), default=0)
    for name in reversed(tables):
        layer[name] = min((layer[child] - 1 for child, parent in forward if parent == name), default=layer[name])
    return layer


def _stacked(columns: list[list[Hashable]]) -> dict[Hashable, float]:
    """The middle of each box and lane, with every column centred on zero."""
    middle = {}
    for column in columns:
        heights = [_LANE + _ROW_GAP / 2 if isinstance(node, tuple) else HEIGHT + _ROW_GAP for node in column]
        for index, node in enumerate(column):
            middle[node] = sum(heights[:index]) + heights[index] / 2 - sum(heights) / 2
    return middle


def _path(points: Sequence[tuple[float, float, float]]) -> str:
    """A line through the middles of left edges. One that does not run leftward is an arc from the right edge."""
    (x, y, width), (end_x, end_y, _) = points[0], points[-1]
    if end_x == x:
        bulge = x + width + _MARGIN
        return f"M{x + width},{y - 12} C{bulge},{y - 22} {bulge},{end_y + 22} {x + width},{end_y + 12}"
    if end_x > x:
        half = (x + width + end_x) / 2
        return f"M{x + width},{y + 12} C{half},{y + 12} {half},{end_y + 12} {end_x},{end_y + 12}"
    curves = (
        f"H{left} C{left - _GAP / 2},{start} {left - _GAP / 2},{end} {left - _GAP + 6},{end} h-6"
        for (left, start, _), (_, end, _) in pairwise(points)
    )
    return f"M{x},{y} {' '.join(curves)}"
