"""Learning the shape of a column's documents. Whatever a shape holds of the source, enough subjects share."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any, Literal

import pandas as pd

from tree_assets.schema.kinds.inference import infer_kind
from tree_assets.schema.kinds.sensitive import holds_secrets, names_a_secret
from tree_assets.schema.options import ColumnOptions
from tree_assets.schema.structures.notations import find_notation, read
from tree_assets.schema.structures.shapes import (
    ABSENT,
    Embedded,
    Items,
    Node,
    Record,
    Scalar,
    Shape,
    entries_of,
    last_slot,
    type_of,
)

MAX_FIELDS = 48  # the columns that one column of documents may become
_MAX_SLOTS, _MAX_TUPLE, _MAX_DEPTH = 3, 8, 12
_MIN_ENTRIES = 0.3  # If this fraction of an object's keys are rare, they are data, and not options that few have set.
_MIN_TAG_GAIN = 0.15
_SCALARS: dict[str, Any] = {"string": "", "stray": "", "number": 0, "boolean": False}

Found = list[tuple[Any, int]]  # the values at one place of the documents, each with its row's subject


@dataclass(frozen=True)
class Part:
    """A column that holds one field of the documents, or the type or the length of one."""

    dtype: Literal["str", "Int64", "float64", "boolean"]
    options: ColumnOptions


def learn_shape(
    name: str,
    found: Found,
    min_count: int,
    is_personal: Callable[[str], bool],
    taken: Collection[str],
    declared: Collection[str],
) -> tuple[Node, dict[str, Part]]:
    """Learn a shape of at most `MAX_FIELDS` columns. Lists lose slots first, and then the emptiest fields go.

    Parameters
    ----------
    name : str
        The column, whose name begins those of its parts.
    found : list of (value, int)
        The documents, each with its row's subject.
    min_count : int
    is_personal : callable
        It tells the texts that may not be copied however common they are.
    taken : collection of str
        The names that no part may have.
    declared : collection of str
        The columns that the user has options for. They are the last to be given up.
    """
    for slots in range(_MAX_SLOTS, 0, -1):
        learner = _Learner(min_count, is_personal, taken, declared, slots)
        root = learner.node(found, name)
        if len(learner.parts) <= MAX_FIELDS:
            return root, learner.parts
    kept = sorted(learner.parts, key=lambda part: (part not in declared, -learner.filled[part]))[:MAX_FIELDS]
    learner = _Learner(min_count, is_personal, taken, declared, 1, kept)
    return learner.node(found, name), learner.parts


class _Learner:
    def __init__(
        self,
        min_count: int,
        is_personal: Callable[[str], bool],
        taken: Collection[str],
        declared: Collection[str],
        slots: int,
        kept: Collection[str] | None = None,
    ) -> None:
        self._min_count, self._is_personal, self._declared = min_count, is_personal, declared
        self._slots, self._kept, self._taken = slots, kept, set(taken)
        self.parts, self.filled = dict[str, Part](), dict[str, int]()

    def node(self, found: Found, path: str, depth: int = 0, is_secret: bool = False) -> Node:
        tag = self._tag([value for value, _ in found if isinstance(value, dict)])
        by_type = _grouped((type_of(value, tag), (value, subject)) for value, subject in found)
        if tag and not any(name.startswith("object") and self._may_copy(name, by_type[name]) for name in by_type):
            tag, by_type = None, _grouped((type_of(value), (value, subject)) for value, subject in found)
        commonest = sorted(by_type, key=lambda name: -len(by_type[name]))
        names = [name for name in commonest if self._may_copy(name, by_type[name])]
        if not set(names) - {"absent"}:  # Only the type is kept, since nothing in it is common.
            names += [name for name in commonest if name != "absent" and ":" not in name][:1]
        names = sorted(names, key=lambda name: (name in ("absent", "null"), name)) or ["absent"]
        is_optional = len(names) == 2 and names[0] in _SCALARS and names[1] in ("absent", "null")
        column, is_secret = None, is_secret or names_a_secret(path)
        if len(names) > 1 and not is_optional:
            part = Part("str", ColumnOptions(kind="category", values=[*names]))
            column = self._part(f"{path} (type)", len(found), part)
            names = names if column else [min(names, key=commonest.index)]
        shapes: dict[str, Shape | None] = dict.fromkeys(names)
        for name in (name for name in names if name not in ("absent", "null")):
            values = by_type[name] if self._is_common(by_type[name]) and depth < _MAX_DEPTH else []
            if name in _SCALARS:
                is_named = not depth or (name != "string" and len(set(names) & set(_SCALARS)) > 1)
                place = f"{path} ({name})" if is_named else path
                shapes[name] = self._scalar(name, values, place, is_secret, is_optional)
            else:
                shapes[name] = self._container(name, values, path, depth, is_secret, tag if ":" in name else None)
        if is_optional and not getattr(shapes[names[0]], "column", None):
            shapes = {(name := min(names, key=commonest.index)): shapes[name]}
        return Node(shapes, column, tag)

    def _container(self, name: str, found: Found, path: str, depth: int, is_secret: bool, tag: str | None) -> Shape:
        if name == "list":
            return self._items(found, path, depth, is_secret)
        if name == "json":
            notation = find_notation(pd.Series([text for text, _ in found], dtype="str"), "json") or "json"
            inner = [(read(text, "json"), subject) for text, subject in found or [("{}", -1)]]
            return Embedded(self.node(inner, path, depth + 1, is_secret), notation)
        return self._record(found, path + name.removeprefix("object"), depth, is_secret, tag)

    def _scalar(self, name: str, found: Found, path: str, is_secret: bool, is_optional: bool) -> Scalar:
        by_value, blank = _grouped((value, (value, subject)) for value, subject in found), _SCALARS[name]
        if not found:
            return Scalar(None, blank, name == "stray")
        is_whole = [isinstance(value, int) and abs(value) < 2**63 for value in by_value]
        dtype: Any = (
            ("Int64" if all(is_whole) else "float64") if name == "number" else "boolean" if name == "boolean" else "str"
        )
        usual = max(by_value, key=lambda value: len(by_value[value]))

        def may_copy_usual() -> bool:
            if not usual or not self._is_common(by_value[usual]):
                return not usual
            values = pd.Series([value for value, _ in found[:: len(found) // 200 + 1]], dtype=dtype)
            if (is_secret and dtype == "str") or holds_secrets(path, values) or self._is_personal(str(usual)):
                return False
            return infer_kind(path, values) in ("category", "boolean", "number")

        is_constant = len(by_value) == 1 and not is_optional and path not in self._declared and may_copy_usual()
        options = ColumnOptions(kind="id" if is_secret and dtype == "str" else None)
        column = None if is_constant else self._part(path, len(found), Part(dtype, options))
        default = usual if is_constant or (not column and may_copy_usual()) else blank
        return Scalar(
            column, str(default) if dtype == "str" else default, name == "stray", dtype == "float64" and any(is_whole)
        )

    def _items(self, found: Found, path: str, depth: int, is_secret: bool, brackets: str = "[]") -> Items:
        lengths = sorted(len(items) for items, _ in found) or [0]
        is_tuple = lengths[0] == lengths[-1] <= _MAX_TUPLE and self._slots == _MAX_SLOTS  # Each place has its meaning.
        most = lengths[0] if is_tuple else self._slots
        count = sum(self._is_common([pair for pair in found if len(pair[0]) > slot]) for slot in range(most))
        column = None
        if count and lengths[0] < lengths[-1]:
            column = self._part(f"{path} (length)", len(found), Part("Int64", ColumnOptions(kind="number", min=0)))
        slots = []
        for slot in range(count):
            lists = ((items, subject) for items, subject in found if len(items) > slot)
            at = [
                (items[last_slot(len(items), count) if slot == count - 1 else slot], subject)
                for items, subject in lists
            ]
            slots.append(self.node(at, f"{path}{brackets[0]}{slot}{brackets[1]}", depth + 1, is_secret))
        is_set = lengths[0] < lengths[-1] and all(len(set(map(repr, items))) == len(items) for items, _ in found)
        return Items(column, min(count, 1) if column else lengths[len(lengths) // 2], slots, is_set or brackets == "{}")

    def _record(self, found: Found, path: str, depth: int, is_secret: bool, tag: str | None) -> Record:
        by_key = _grouped((key, (value, subject)) for value, subject in found for key in value)
        fields = {}
        for key in (key for key in by_key if self._may_copy(key, by_key[key])):
            values = [(value.get(key, ABSENT), subject) for value, subject in found]
            is_tag = key == tag
            fields[key] = (
                Node({"string": Scalar(None, values[0][0])})
                if is_tag
                else self.node(values, f"{path}.{key}", depth + 1, is_secret)
            )
        others = sum(len(holders) for key, holders in by_key.items() if key not in fields)
        if others <= _MIN_ENTRIES * sum(map(len, by_key.values())):
            return Record(fields)
        entries = self._items(
            [(entries_of(value, fields), subject) for value, subject in found], path, depth, is_secret, "{}"
        )
        return Record(fields, entries if entries.slots else None)

    def _tag(self, objects: list[dict[str, Any]]) -> str | None:
        """The key whose value best predicts the objects' other keys and types, or the `type` of a `value`."""
        objects = objects[:: len(objects) // 500 + 1]
        counts = Counter(key for value in objects for key in value if isinstance(value[key], str))
        keys = [key for key, count in counts.items() if count >= 0.95 * len(objects) and not self._is_personal(key)]
        if "type" in keys and all("value" in value for value in objects):
            return "type"
        signatures, gains = list(map(_signature, objects)), {}
        for key in keys if len(set(signatures)) > 1 else ():
            groups = _grouped(zip((str(value.get(key)) for value in objects), signatures, strict=True)).values()
            is_tag = not names_a_secret(key) and all(str(value.get(key)).count(" ") < 2 for value in objects)
            right = sum(max(Counter(group).values()) for group in groups if len(group) >= max(self._min_count, 5))
            if is_tag and right >= 0.8 * len(objects):
                gains[key] = (right - max(Counter(signatures).values())) / len(objects)
        return max(gains, key=gains.__getitem__) if gains and max(gains.values()) >= _MIN_TAG_GAIN else None

    def _part(self, name: str, filled: int, part: Part) -> str | None:
        while name in self._taken:
            name += "'"
        self._taken.add(name)
        if self._kept is not None and name not in self._kept:
            return None
        self.parts[name], self.filled[name] = part, filled
        return name

    def _is_common(self, found: Found) -> bool:
        subjects = set[int]()
        return any(subjects.add(subject) or len(subjects) >= self._min_count for _, subject in found)  # type: ignore[func-returns-value]

    def _may_copy(self, text: str, holders: Found) -> bool:
        return self._is_common(holders) and not self._is_personal(text.removeprefix("object:"))


def _grouped(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, list[Any]]:
    groups = defaultdict(list)
    for key, member in pairs:
        groups[key].append(member)
    return groups


def _signature(value: Any, depth: int = 2) -> Any:
    """A value's keys and types, to this depth. A null counts as a string, since either may stand for no value."""
    if isinstance(value, dict) and depth:
        return frozenset((key, _signature(item, depth - 1)) for key, item in value.items())
    return "string" if value is None else type_of(value)
