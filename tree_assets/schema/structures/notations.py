"""Reading and writing structured values: JSON, PostgreSQL's arrays, points and ranges, and DuckDB's lists."""

import json
import math
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, Literal

import pandas as pd

from tree_assets.frames.columns import sample_of
from tree_assets.frames.dtypes import is_text, unboxed

Notation = Literal["json", "compact json", "array", "list", "point", "range"]

_MIN_READABLE = 0.8
_NUMBER = r"-?(0|[1-9][0-9]{0,17})(\.[0-9]+)?([eE][+-]?[0-9]{1,2})?"
_BOUND = r'(-?[0-9][^,"]*|"[0-9][^"]*"|-?infinity|)'
_RANGE = re.compile(rf"([\[(]){_BOUND},{_BOUND}([\])])")
_BOUNDS = ("[)", "[]", "(]", "()")


class Stray(str):
    """A cell that is not in its column's notation, such as a blank among documents."""

    __slots__ = ()


def find_notation(cells: pd.Series, kind: str | None = None) -> Notation | None:
    """The notation of a column that is declared to be of this kind or, by default, that nearly all its cells are in."""
    if cells.dtype.kind in "biufmM" or not is_text(texts := unboxed(sample_of(cells.dropna())).dropna()):
        return None
    texts = texts[texts.str.strip() != ""].head(200)
    json_notation: Notation = "json" if texts.str.contains('": |, ').mean() > 0.1 else "compact json"
    if kind == "json":
        return json_notation if len(texts) else None
    if not len(texts) or (not kind and texts.str.match(r"\s*[\[{(]|empty$|null$").mean() < _MIN_READABLE):
        return None
    of_kind: dict[str | None, list[Notation]] = {"array": ["array", "list", "point"], "range": ["range"]}
    candidates = of_kind.get(kind, [json_notation, "array", "range"])
    fractions = {
        notation: sum(not isinstance(read(text, notation), Stray) or text == "empty" for text in texts) / len(texts)
        for notation in candidates
    }
    best = max(fractions, key=fractions.__getitem__)
    has_containers = any(isinstance(read(text, best), dict | list) for text in texts)
    return best if has_containers and fractions[best] >= _MIN_READABLE else None


def kind_of(notation: Notation) -> Literal["json", "array", "range"]:
    """The kind that users give a column in this notation."""
    return "range" if notation == "range" else "array" if notation in ("array", "list", "point") else "json"


def read(text: str, notation: Notation) -> Any:
    """The value that a text spells, as `json.loads` would give it, or else the text as a `Stray`."""
    try:
        return _READERS[notation](text)
    except (ValueError, RecursionError):
        return Stray(text)


def write(value: Any, notation: Notation) -> str:
    """The inverse of `read`."""
    return str(value) if isinstance(value, Stray) else _WRITERS[notation](value)


def _read_json(text: str) -> Any:
    def finite(number: str) -> float | None:
        return float(number) if math.isfinite(float(number)) else None

    value = json.loads(text, parse_constant=finite, parse_float=finite)
    if re.search(r"\\u[dD]", text):  # Half of a surrogate pair cannot be stored.
        return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    return value


def _bare(word: str) -> Any:
    return json.loads(word) if re.fullmatch(_NUMBER, word) else word


def _read_array(text: str, brackets: str, quote: str, words: dict[str, bool | None]) -> list[Any]:
    special = re.escape(f"{brackets}{quote},")
    tokens = re.findall(rf"(?s){quote}(?:[^{quote}\\]|\\.)*+{quote}|[{special}]|[^{special}]+", text)
    stack: list[list[Any]] = [[]]
    is_item_due = True
    for token in filter(None, map(str.strip, tokens)):
        if token == brackets[1] and len(stack) > 1:
            stack.pop()
        elif token == brackets[0] and is_item_due:
            stack[-1].append([])
            stack.append(stack[-1][-1])
        elif len(stack) == 1 or is_item_due == (token == ",") or token in (quote, brackets[0]):
            raise ValueError(text)
        elif token[0] == quote:
            stack[-1].append(re.sub(r"(?s)\\(.)", r"\1", token[1:-1]))
        elif token != ",":
            stack[-1].append(words.get(token, _bare(token)))
        is_item_due = token in (brackets[0], ",")
    if len(stack) > 1 or len(stack[0]) != 1:
        raise ValueError(text)
    return stack[0][0]


def _write_array(value: Any, brackets: str, quote: str, words: dict[str, bool | None]) -> str:
    if isinstance(value, list):
        return brackets[0] + ",".join(_write_array(item, brackets, quote, words) for item in value) + brackets[1]
    if value is None or isinstance(value, bool):
        return next(word for word, meaning in words.items() if meaning is value)
    if not isinstance(value, str):
        return str(value)
    is_plain = re.fullmatch(r"[\w.@/:+-]+", value) and value not in words and value.lower() != "null"
    return value if is_plain and _bare(value) is value else quote + re.sub(rf"[\\{quote}]", r"\\\g<0>", value) + quote


def _read_point(text: str) -> list[float]:
    if not re.fullmatch(rf"\({_NUMBER},{_NUMBER}\)", text):
        raise ValueError(text)
    return list(map(float, text[1:-1].split(",")))


def _read_range(text: str) -> dict[str, Any]:
    if not (match := _RANGE.fullmatch(text)):
        raise ValueError(text)
    lower, upper = (_bare(bound.strip('"')) if bound[-1:] not in "y" else None for bound in match.group(2, 3))
    if isinstance(lower, int | float) and isinstance(upper, int | float) and lower > upper:
        raise ValueError(text)
    return {"lower": lower, "upper": upper, "bounds": match[1] + match[4]}


def _write_range(value: dict[str, Any]) -> str:
    ends = [None if (end := value.get(name)) == "" else end for name in ("lower", "upper")]
    with suppress(TypeError):  # An open end has no order.
        ends = sorted(ends)  # type: ignore[type-var]
    lower, upper = ("" if end is None else f'"{end}"' if " " in str(end) else end for end in ends)
    bounds = value["bounds"] if value.get("bounds") in _BOUNDS else _BOUNDS[0]
    return f"{bounds[0]}{lower},{upper}{bounds[1]}"


_ARRAY: dict[str, Any] = {"brackets": "{}", "quote": '"', "words": {"NULL": None, "t": True, "f": False}}
_LIST: dict[str, Any] = {"brackets": "[]", "quote": "'", "words": {"NULL": None, "true": True, "false": False}}
_READERS: dict[Notation, Callable[[str], Any]] = {
    "json": _read_json,
    "compact json": _read_json,
    "array": partial(_read_array, **_ARRAY),
    "list": partial(_read_array, **_LIST),
    "point": _read_point,
    "range": _read_range,
}
_WRITERS: dict[Notation, Callable[[Any], str]] = {
    "json": partial(json.dumps, ensure_ascii=False),
    "compact json": partial(json.dumps, ensure_ascii=False, separators=(",", ":")),
    "array": partial(_write_array, **_ARRAY),
    "list": partial(_write_array, **_LIST),
    "point": lambda value: "({},{})".format(*[*value, 0, 0][:2]),
    "range": _write_range,
}
