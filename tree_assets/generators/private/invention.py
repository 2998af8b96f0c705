"""Invented keys, names and text. They follow from a column's name and the seed, and avoid no real value."""

from functools import cache
from uuid import UUID

import numpy as np
from faker import Faker

from tree_assets.core.seeds import stream
from tree_assets.frames.naming import NAME_PARTS, PEOPLE, ends_with, has_word, hints_at_a_key, names_a_key, words_of
from tree_assets.generators.private.plan import TablePlan
from tree_assets.schema.options import Kind

_POOL = 500
_NAMED: dict[Kind, str] = {
    "email": "email mail",
    "phone": "phone telephone tel mobile fax",
    "address": "address addr street",
    "username": "username login",
    "postcode": "zip zipcode postcode",
}


def invented_kind(column: str) -> Kind:
    """What to invent for a column, by its name."""
    for kind, words in _NAMED.items():
        if ends_with(column, words):
            return kind
    is_name = ends_with(column, "name") and (len(words_of(column)) == 1 or has_word(column, f"{NAME_PARTS} {PEOPLE}"))
    if is_name or has_word(column, "surname firstname lastname fullname"):
        return "name"
    return "id" if names_a_key(column) or hints_at_a_key(column) else "text"


class Inventor:
    """Invents the values of a batch of rows. Each row has a serial number, which keeps its keys and logins unique."""

    def __init__(self, serials: np.ndarray, seed: int, table: TablePlan) -> None:
        self._serials, self._label = serials.tolist(), (seed, table.name, int(serials[0]) if len(serials) else 0)
        self._unique = {column for unique in table.unique_sets for column in unique}

    def texts(self, column: str, kind: Kind, form: str, length: int | None) -> np.ndarray:
        """A text of this kind for each row, of at most `length` characters."""
        texts = self._texts(column, kind, form)
        is_unique = kind in ("id", "email", "username", "text", "phone")
        if column in self._unique and not is_unique:
            texts, is_unique = [f"{text} {n}" for text, n in zip(texts, self._serials, strict=True)], True
        if length:
            pairs = zip(texts, self._serials, strict=True)
            texts = [text if len(text) <= length else str(n) if is_unique else text[:length] for text, n in pairs]
        return np.array([*texts, None], object)[:-1]

    def _texts(self, column: str, kind: Kind, form: str) -> list[str]:
        serials = self._serials
        if kind == "id" and form == "uuid":
            rng = stream(*self._label, column)
            return [str(UUID(bytes=rng.bytes(16), version=4)) for _ in serials]
        if kind in ("address", "postcode"):
            return self._drawn("street_address" if kind == "address" else "postcode")
        if kind not in ("name", "email", "username"):
            pattern = {"id": "{}", "phone": "555-{:07}"}.get(kind)
            return [pattern.format(n) if pattern else f"{column} {n}" for n in serials]
        first, last = self._drawn("first_name"), self._drawn("last_name")
        if kind != "name":
            domain = "@example.com" * (kind == "email")
            return [f"{a}.{b}{n}{domain}".lower() for a, b, n in zip(first, last, serials, strict=True)]
        if has_word(column, "first given firstname forename middle"):
            return first
        is_last = has_word(column, "last family surname lastname maiden")
        return last if is_last else list(map(" ".join, zip(first, last, strict=True)))

    def _drawn(self, provider: str) -> list[str]:
        pool = _pool(provider)
        return [pool[j] for j in stream(*self._label, provider).integers(_POOL, size=len(self._serials))]


@cache
def _pool(provider: str) -> list[str]:
    faker = Faker("en_US")
    faker.seed_instance(0)
    return [faker.format(provider) for _ in range(_POOL)]
