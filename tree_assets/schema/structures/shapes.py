"""The shape of a column's documents, as a tree that splits a document into cells and builds one from cells.

A `Node` is one place in the documents, with a shape for each type that is found there. A shape names the columns that
hold its content, and holds no more of the source than keys, tags and constants that many subjects share.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal
from zlib import crc32

from pydantic import Field

from tree_assets.schema.structures.notations import Notation, Stray, read, write

ABSENT: Any = type("Absent", (), {})()  # the value of a key that an object lacks, and of an empty cell
KEY, VALUE = "(entry)", "(value)"  # the fields of an object's entry whose key is data, such as an email address
_MAX_TRIES = 8  # to find an item that a set lacks
_STRIDE = 7919  # This is a prime, so that the items of one list come from different rows.

Cells = dict[str, Any]


class Drawn:
    """The drawn cells of a batch, by column. An empty one is None."""

    def __init__(self, columns: Mapping[str, list[Any]], rows: int) -> None:
        self.columns, self._rows, self._donors = columns, rows, dict[tuple[str | None, int], list[int]]()

    def required(self, column: str | None, row: int, default: Any) -> Any:
        """A cell that its document cannot do without. If the model left it empty, another drawn row lends its own."""
        if column is None:
            return default
        cells = self.columns[column]
        cell = cells[row] if cells[row] is not None else cells[self.donor(column, row)]
        return default if cell is None else cell

    def donor(self, column: str | None, row: int, turn: int = 1, least: int = 0) -> int:
        """A row whose cell in this column is not empty, and at least `least`. Without any, it is `row`."""
        if (column, least) not in self._donors:
            cells = enumerate(self.columns[column] if column else [least] * self._rows)
            self._donors[column, least] = [i for i, cell in cells if cell is not None and (not least or cell >= least)]
        donors = self._donors[column, least]
        return donors[(row + turn * _STRIDE) % len(donors)] if donors else row


def type_of(value: Any, tag: str | None = None) -> str:
    """The name of a value's type. That of an object with the key `tag` includes its value, as in `object:heading`."""
    if isinstance(value, dict):
        return f"object:{value[tag]}" if isinstance(value.get(tag), str) else "object"
    if isinstance(value, Stray):
        return "stray"
    if isinstance(value, str):
        return "json" if value[:1] in ("[", "{") and not isinstance(read(value, "json"), Stray) else "string"
    if value is None or value is ABSENT:
        return "null" if value is None else "absent"
    return "list" if isinstance(value, list) else "boolean" if isinstance(value, bool) else "number"


def last_slot(length: int, slots: int) -> int:
    """The position of the item that stands for all those of a list beyond the other slots."""
    return slots - 1 + crc32(str(length).encode()) % (length - slots + 1)


@dataclass(frozen=True)
class Scalar:
    """A string, number or boolean. Without a column it is always `default`."""

    column: str | None
    default: bool | int | float | str
    is_stray: bool = False
    has_bare_integers: bool = False  # whether a whole number among fractions is written without a decimal point
    shape: Literal["scalar"] = "scalar"

    def split(self, value: Any, cells: Cells) -> None:
        if self.column:
            cells[self.column] = value

    def build(self, drawn: Drawn, row: int) -> Any:
        value = drawn.required(self.column, row, self.default)
        return Stray(value) if self.is_stray else int(value) if self.has_bare_integers and not value % 1 else value

    def texts(self) -> Iterator[str]:
        yield from [self.default] if isinstance(self.default, str) else ()


@dataclass(frozen=True)
class Items:
    """A list. Its first items have slots. The last slot has one of the rest, and other drawn rows lend the others."""

    column: str | None  # of its length
    default: int
    slots: list["Node"]
    is_set: bool  # whether no item repeats
    shape: Literal["list"] = "list"

    def split(self, value: list[Any], cells: Cells) -> None:
        if self.column:
            cells[self.column] = len(value)
        for position, slot in enumerate(self.slots[: len(value)]):
            slot.split(value[last_slot(len(value), position + 1) if slot is self.slots[-1] else position], cells)

    def build(self, drawn: Drawn, row: int) -> list[Any]:
        length, slots = int(drawn.required(self.column, row, self.default)), len(self.slots)
        items, seen = [], set[str]()
        for position in range(length if slots else 0):
            is_drawn = position < slots - 1 or position == last_slot(length, slots)
            for attempt in range(_MAX_TRIES):
                turn = position + 1 + attempt * length
                source = (
                    row if is_drawn and not attempt else drawn.donor(self.column, row, turn, min(position + 1, slots))
                )
                item = self.slots[min(position, slots - 1)].build(drawn, source)
                identity = repr(item.get(KEY, item) if isinstance(item, dict) else item)
                if not (self.is_set and identity in seen):
                    items.append(item)
                    seen.add(identity)
                    break
        return items

    def texts(self) -> Iterator[str]:
        return (text for slot in self.slots for text in slot.texts())


@dataclass(frozen=True)
class Record:
    """An object. Keys that are not among its `fields` are left out, or are data in its `entries`."""

    fields: dict[str, "Node"]
    entries: Items | None = None
    shape: Literal["object"] = "object"

    def split(self, value: dict[str, Any], cells: Cells) -> None:
        for key, node in self.fields.items():
            node.split(value.get(key, ABSENT), cells)
        if self.entries:
            self.entries.split(entries_of(value, self.fields), cells)

    def build(self, drawn: Drawn, row: int) -> dict[str, Any]:
        built = {key: value for key, node in self.fields.items() if (value := node.build(drawn, row)) is not ABSENT}
        for entry in self.entries.build(drawn, row) if self.entries else ():
            built.setdefault(str(entry.get(KEY, "")), entry.get(VALUE))
        return built

    def texts(self) -> Iterator[str]:
        yield from (key for key in self.fields if key not in (KEY, VALUE))
        yield from (text for node in self.fields.values() for text in node.texts())
        yield from self.entries.texts() if self.entries else ()


@dataclass(frozen=True)
class Embedded:
    """A string that holds JSON."""

    node: "Node"
    notation: Notation
    shape: Literal["json"] = "json"

    def split(self, value: str, cells: Cells) -> None:
        self.node.split(read(value, self.notation), cells)

    def build(self, drawn: Drawn, row: int) -> str:
        return write(self.node.build(drawn, row), self.notation)

    def texts(self) -> Iterator[str]:
        return self.node.texts()


Shape = Annotated[Scalar | Items | Record | Embedded, Field(discriminator="shape")]


@dataclass(frozen=True)
class Node:
    """One place in the documents.

    Attributes
    ----------
    shapes : dict
        The shape of each type that `type_of` names, and None for `null` and `absent`.
    column : str or None
        It holds the type. There is none for a single type, nor for a scalar whose empty cell stands for the other.
    tag : str or None
        The key whose value tells an object's shape, as `type` does in `{"type": "image", "value": 7}`.
    """

    shapes: dict[str, Shape | None]
    column: str | None = None
    tag: str | None = None

    def split(self, value: Any, cells: Cells) -> None:
        """Add a value's content to the cells of its row. One of a rare type adds nothing."""
        if (name := type_of(value, self.tag)) in self.shapes:
            if self.column:
                cells[self.column] = name
            if shape := self.shapes[name]:
                shape.split(value, cells)

    def build(self, drawn: Drawn, row: int) -> Any:
        """The value at this place in a drawn row."""
        name, *others = self.shapes
        if self.column:
            name = found if (found := drawn.required(self.column, row, name)) in self.shapes else name
        elif others and drawn.columns[getattr(self.shapes[name], "column", "")][row] is None:
            name = others[0]
        return shape.build(drawn, row) if (shape := self.shapes[name]) else None if name == "null" else ABSENT

    def texts(self) -> Iterator[str]:
        """The keys, tags and constants that it copies from the source."""
        return (text for shape in self.shapes.values() if shape for text in shape.texts())


def entries_of(value: dict[str, Any], fields: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The entries of an object that are not among these fields."""
    return [{KEY: key, VALUE: item} for key, item in value.items() if key not in fields]


def strings_in(value: Any) -> Iterator[str]:
    """Every key and string of a value, also those of JSON inside a string."""
    pending = [value]
    while pending:
        value = pending.pop()
        if isinstance(value, dict | list):
            pending += [*value, *value.values()] if isinstance(value, dict) else value
        elif type_of(value) == "json":
            pending.append(read(value, "json"))
        elif isinstance(value, str):
            yield str(value)
