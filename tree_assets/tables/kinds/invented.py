"""Columns whose values are made up. Only whether a cell is empty, and how often values repeat, is learnt."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd

from tree_assets.core.errors import TreeAssetsError
from tree_assets.tables.fake.keys import KeyForm, integer_room
from tree_assets.tables.fake.repeats import Repeats
from tree_assets.tables.fake.shuffle import picks
from tree_assets.tables.fake.words import STREETS, People, filler_words, joined, one_of
from tree_assets.tables.frames import sample_of
from tree_assets.tables.kinds.base import BaseColumn
from tree_assets.tables.naming import says, words_of

_MAX_WORDS = 60
_LABEL_WORDS = 3


@dataclass(frozen=True, kw_only=True)
class Invented(BaseColumn):
    repeats: Repeats

    noun: ClassVar[str]

    @classmethod
    def learn(cls, values: pd.Series, **common: Any) -> Self:
        repeats = Repeats.none() if common["declared"].unique else Repeats.of(values)
        return cls(repeats=repeats, **common)

    @property
    def treatment(self) -> str:  # type: ignore[override]
        return f"replaced by {self.noun}" + (", with about as many repeats" if self.repeats.any else "")

    def invent(self, rows: np.ndarray, total_rows: int, seed: int, people: People) -> pd.Series:
        """Plain values for these rows of a copy. None is real, and none depends on which rows are asked for at once."""
        return self._values(self.repeats.owners(rows, total_rows, seed), seed, people)

    def restore(self, texts: pd.Series) -> pd.Series:
        """Invented text in the source's dtype."""
        if self.dtype.is_text:
            return self.dtype.restore(texts)
        numbers = texts.astype("uint64[pyarrow]")
        if self.dtype.plain.kind in "iu" and (numbers > integer_room(self.dtype.plain)).any():
            raise TreeAssetsError(
                f"Column {self.name!r} is {self.dtype.name}, which has no room for so many new keys. "
                "Give it a wider type, or ask for fewer rows."
            )
        return self.dtype.restore(numbers)

    def _values(self, owners: np.ndarray, seed: int, people: People) -> pd.Series:
        raise NotImplementedError

    def _told_apart(self, values: pd.Series, owners: np.ndarray) -> pd.Series:
        return joined(values, " ", owners + 1) if self.declared.unique else values


@dataclass(frozen=True, kw_only=True)
class _Formed(Invented):
    form: KeyForm

    @classmethod
    def learn(cls, values: pd.Series, **common: Any) -> Self:
        return super().learn(values, form=KeyForm.of(values, counting=cls is Id), **common)

    def _values(self, owners: np.ndarray, seed: int, people: People) -> pd.Series:
        return self.form.keys(owners, seed)


@dataclass(frozen=True, kw_only=True)
class Id(_Formed):
    kind: Literal["id"] = "id"

    noun = "new keys of the same form"


@dataclass(frozen=True, kw_only=True)
class Phone(_Formed):
    kind: Literal["phone"] = "phone"

    noun = "invented phone numbers"


@dataclass(frozen=True, kw_only=True)
class Email(Invented):
    kind: Literal["email"] = "email"

    noun = "invented email addresses"

    def _values(self, owners: np.ndarray, seed: int, people: People) -> pd.Series:
        first, last = people.names(owners, seed)
        domain = one_of(["com", "org", "net"], owners, seed, "domain")  # reserved: no mail reaches anyone
        return joined(first, ".", last, owners + 1, "@example.", domain).str.lower()


@dataclass(frozen=True, kw_only=True)
class Name(Invented):
    kind: Literal["name"] = "name"
    layout: Literal["first", "last", "first last", "last, first"]
    capitals: bool

    noun = "invented names"

    @classmethod
    def learn(cls, values: pd.Series, **common: Any) -> Self:
        texts = values.head(1000).astype("str")
        if texts.str.contains(",").mean() > 0.5:
            layout = "last, first"
        elif texts.str.contains(" ").mean() > 0.5:
            layout = "first last"
        else:
            layout = "last" if says(common["name"], "last surname lastname family lname") else "first"
        return super().learn(values, layout=layout, capitals=bool(texts.str.isupper().all()), **common)

    def _values(self, owners: np.ndarray, seed: int, people: People) -> pd.Series:
        first, last = people.names(owners, seed)
        parts = {"first": [first], "last": [last], "first last": [first, " ", last], "last, first": [last, ", ", first]}
        names = self._told_apart(joined(*parts[self.layout]), owners)
        return names.str.upper() if self.capitals else names


@dataclass(frozen=True, kw_only=True)
class Address(Invented):
    kind: Literal["address"] = "address"

    noun = "invented street addresses"

    def _values(self, owners: np.ndarray, seed: int, people: People) -> pd.Series:
        house = owners if self.declared.unique else picks(owners, 999, seed, self.name, "house")
        street = one_of(people.last, owners, seed, self.name, "street")
        return joined(house + 1, " ", street, " ", one_of(STREETS, owners, seed, self.name, "way"))


@dataclass(frozen=True, kw_only=True)
class Text(Invented):
    kind: Literal["text"] = "text"
    words: list[str]
    lengths: list[int]  # deciles, in characters
    label: str | None  # short values, such as places or titles, become "Place 17"

    noun = "filler text"

    @classmethod
    def learn(cls, values: pd.Series, **common: Any) -> Self:
        texts = values.astype("str")
        lengths = np.quantile(texts.str.len(), np.arange(1, 10) / 10) if len(texts) else [1]
        words, label = filler_words(texts), None
        if not len(texts) or sample_of(texts).str.count(" ").mean() < _LABEL_WORDS:
            label = " ".join(words_of(common["name"])).capitalize()
            if not label or texts.str.lower().str.startswith(label.lower()).any():
                label = words[0].capitalize()
        return super().learn(values, words=words, lengths=[int(size) for size in lengths], label=label, **common)

    def _values(self, owners: np.ndarray, seed: int, people: People) -> pd.Series:
        if self.label:
            return joined(self.label, " ", owners + 1)
        sizes = np.take(self.lengths, picks(owners, len(self.lengths), seed, self.name, "length"))
        text = one_of(self.words, owners, seed, self.name, 0).str.capitalize()
        for place in range(1, _MAX_WORDS):
            longer = joined(text, " ", one_of(self.words, owners, seed, self.name, place))
            fits = longer.str.len() <= sizes
            if not fits.any():
                break
            text = longer.where(fits, text)
        return self._told_apart(text, owners)
