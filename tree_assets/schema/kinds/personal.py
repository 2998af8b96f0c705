"""Columns that describe an invented person: their name, email address, username and street address."""

from dataclasses import dataclass, field
from typing import Any, Literal, Self

import pandas as pd

from tree_assets.fake.locales import NameLists, are_listed
from tree_assets.fake.people import names_like
from tree_assets.fake.phrases import invent_addresses
from tree_assets.fake.shuffle import hashed_integers
from tree_assets.fake.words import choose_words, joined, romanized, words_at
from tree_assets.frames.columns import sample_of
from tree_assets.frames.naming import has_word
from tree_assets.schema.kinds.invented import Invented, Request

NameLayout = Literal["first", "last", "first last", "last, first", "last first", "lastfirst"]
HONORIFIC = r"^(?i:mr|mrs|ms|miss|mx|dr|prof|herr|frau)\.? "
_STREET_TYPES = ["Street", "Road", "Avenue", "Lane", "Drive", "Way", "Court", "Place"]


@dataclass(frozen=True, kw_only=True)
class Personal(Invented):
    """A column that is made from a person's name. Its context gives their sex."""

    person: int = 0  # which of a row's people it describes, such as the buyer or the seller

    def _names(self, request: Request) -> tuple[pd.Series, pd.Series]:
        return request.people.names(request.groups, request.seed, self.person, request.context)

    def _romanized_names(self, request: Request) -> list[pd.Series]:
        encoded = map(pd.factorize, self._names(request))
        return [words_at([romanized(name) for name in names], codes) for codes, names in encoded]


@dataclass(frozen=True, kw_only=True)
class Name(Personal):
    """First names, last names or full names.

    A first or last name alone may be a real person's too. If real ones were avoided, their absence would reveal them.
    """

    kind: Literal["name"] = "name"
    layout: NameLayout
    capitals: bool

    noun = "invented names"

    @classmethod
    def fit(cls, values: pd.Series, **common: Any) -> Self:
        texts = sample_of(values).astype("str").drop_duplicates().head(500)
        layout, capitals = _layout(common["name"], texts, names_like(texts)), bool(texts.str.isupper().mean() > 0.9)
        return super().fit(values, layout=layout, capitals=capitals, **common)

    @property
    def treatment(self) -> str:  # type: ignore[override]
        """A first or last name alone comes from a list, so it may repeat far more often than the real ones."""
        return super().treatment if self.identifies else f"replaced by {self.noun}, from a list of common ones"

    @property
    def identifies(self) -> bool:
        return self.layout not in ("first", "last")

    def invent(self, request: Request) -> pd.Series:
        first, last = self._names(request)
        forward = {"first": [first], "last": [last], "first last": [first, " ", last]}
        parts = forward.get(self.layout, [last, self.layout.removeprefix("last").removesuffix("first"), first])
        names = self._made_unique(joined(*parts), request.groups)
        return names.str.upper() if self.capitals else names


@dataclass(frozen=True, kw_only=True)
class Email(Personal):
    """Email addresses, at the domains that are reserved for examples, so that no mail reaches anyone."""

    kind: Literal["email"] = "email"

    noun = "invented email addresses"

    def invent(self, request: Request) -> pd.Series:
        first, last = self._romanized_names(request)
        domain = choose_words(["com", "org", "net"], request.groups, request.seed, "domain")
        return joined(first, ".", last, request.groups + 1, "@example.", domain)


@dataclass(frozen=True, kw_only=True)
class Username(Personal):
    """Logins and handles, as `first.last` with the source's own separator."""

    kind: Literal["username"] = "username"
    prefix: str
    separator: str

    noun = "invented usernames"

    @classmethod
    def fit(cls, values: pd.Series, **common: Any) -> Self:
        texts = sample_of(values).astype("str")
        # Where the source has none, an underscore is what most applications accept, also in a slug.
        separator = max("_.-", key=lambda mark: texts.str.contains(mark, regex=False).sum())
        prefix = "@" if texts.str.startswith("@").mean() > 0.5 else ""
        return super().fit(values, prefix=prefix, separator=separator, **common)

    def invent(self, request: Request) -> pd.Series:
        first, last = self._romanized_names(request)
        number = joined(request.groups).where(request.groups >= request.people.capacity, "")
        return joined(self.prefix, first, self.separator, last, number)


@dataclass(frozen=True, kw_only=True)
class Address(Invented):
    """Street addresses: one of `examples` with a new house number or, without any, a street named after a last name."""

    kind: Literal["address"] = "address"
    examples: list[str] = field(default_factory=list)

    noun = "invented street addresses"
    identifies = False

    @classmethod
    def fit(cls, values: pd.Series, **common: Any) -> Self:
        return super().fit(values, examples=invent_addresses(values.astype("str")), **common)

    def invent(self, request: Request) -> pd.Series:
        groups, key = request.groups, (request.seed, self.name)
        house = 1 + (groups if self.declared.unique else hashed_integers(groups, 999, *key, "house"))
        if not self.examples:
            street = choose_words(request.people.last, groups, *key, "street")
            return joined(house, " ", street, " ", choose_words(_STREET_TYPES, groups, *key, "way"))
        parts = pd.Series(self.examples).str.extract(r"(?s)(\D*)\d+(.*)")  # what stands before and after the number
        chosen = hashed_integers(groups, len(self.examples), *key, "street")
        return joined(words_at(list(parts[0]), chosen), house, words_at(list(parts[1]), chosen))


def given_names(texts: pd.Series, layout: NameLayout) -> pd.Series:
    """The first name in each text of this layout, in lower case."""
    before = {"last, first": r"^.*, *", "last first": r"^\S* ", "lastfirst": r"^."}.get(layout, "^")
    texts = texts.str.replace(before, "", regex=True).str.replace(HONORIFIC, "", regex=True)
    return texts.str.replace(r"[ ._@\d].*", "", regex=True).str.lower()


def _layout(name: str, texts: pd.Series, lists: NameLists) -> NameLayout:
    if texts.str.contains(",").mean() > 0.5:
        return "last, first"
    leading = given_names(texts, "first last")
    as_first, as_last = are_listed(leading, lists.first).mean(), are_listed(leading, lists.last).mean()
    if texts.str.contains(" ").mean() > 0.5:
        return "last first" if as_last > 2 * as_first + 0.2 else "first last"
    surnames = tuple(lists.last)
    if lists.script in ("CJK", "HANGUL") and texts.str.startswith(surnames).mean() > 0.5 > max(as_first, as_last):
        return "lastfirst"
    is_named_last = has_word(name, "last surname lastname family lname nachname apellido")
    return "last" if as_last - as_first + (0.3 if is_named_last else -0.1) > 0 else "first"
