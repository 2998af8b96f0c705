"""Columns whose values are made up. Only whether a cell is empty, and how often values repeat, is learnt."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd

from tree_assets.core.errors import TreeAssetsError
from tree_assets.tables.fake.keys import KeyForm, largest_integer
from tree_assets.tables.fake.repeats import Repeats
from tree_assets.tables.fake.shuffle import hashed_integers
from tree_assets.tables.fake.words import STREETS, People, filler_words, joined, one_of
from tree_assets.tables.frames import sample_of
from tree_assets.tables.kinds.base import BaseColumn
from tree_assets.tables.naming import has_word, words_of

_MAX_WORDS = 60
_LABEL_WORDS = 3


@dataclass(frozen=True, kw_only=True)
class Invented(BaseColumn):
    """A column whose values are made up, none of them real."""

    repeats: Repeats

    noun: ClassVar[str]
    avoids_real: ClassVar[bool] = True  # False if a value may equal a real one by chance, which gives nothing away

    @classmethod
    def fit(cls, values: pd.Series, **common: Any) -> Self:
        repeats = Repeats.none() if common["declared"].unique else Repeats.fit(values)
        return cls(repeats=repeats, **common)

    @property
    def treatment(self) -> str:  # type: ignore[override]
        return f"replaced by {self.noun}" + (", with about as many repeats" if self.repeats.any else "")

    @property
    def identifies(self) -> bool:
        """Whether one value stands for one person or thing."""
        return True

    def invent(self, rows: np.ndarray, total_rows: int, seed: int, people: People) -> pd.Series:
        """Values for `rows`, positions in a copy of `total_rows`. They do not depend on how the copy is batched."""
        return self._values(self.repeats.groups(rows, total_rows, seed), seed, people)

    def restore(self, texts: pd.Series) -> pd.Series:
        """Invented text in the source's dtype."""
        if self.dtype.is_text:
            return self.dtype.restore(texts)
        numbers = texts.astype("uint64[pyarrow]")
        if self.dtype.plain.kind in "iu" and (numbers > largest_integer(self.dtype.plain)).any():
            raise TreeAssetsError(
                f"Column {self.name!r} is {self.dtype.name}, which has no room for so many new keys. "
                "Give it a wider type, or ask for fewer rows."
            )
        return self.dtype.restore(numbers)

    def _values(self, groups: np.ndarray, seed: int, people: People) -> pd.Series:
        raise NotImplementedError

    def _made_unique(self, values: pd.Series, groups: np.ndarray) -> pd.Series:
        return joined(values, " ", groups + 1) if self.declared.unique else values


@dataclass(frozen=True, kw_only=True)
class _Patterned(Invented):
    form: KeyForm

    @classmethod
    def fit(cls, values: pd.Series, **common: Any) -> Self:
        return super().fit(values, form=KeyForm.fit(values, counting=cls is Id), **common)

    def _values(self, groups: np.ndarray, seed: int, people: People) -> pd.Series:
        return self.form.keys(groups, seed)


@dataclass(frozen=True, kw_only=True)
class Id(_Patterned):
    kind: Literal["id"] = "id"

    noun = "new keys of the same form"


@dataclass(frozen=True, kw_only=True)
class Phone(_Patterned):
    kind: Literal["phone"] = "phone"

    noun = "invented phone numbers"


@dataclass(frozen=True, kw_only=True)
class Email(Invented):
    kind: Literal["email"] = "email"

    noun = "invented email addresses"

    def _values(self, groups: np.ndarray, seed: int, people: People) -> pd.Series:
        first, last = people.names(groups, seed)
        domain = one_of(["com", "org", "net"], groups, seed, "domain")  # reserved: no mail reaches anyone
        return joined(first, ".", last, groups + 1, "@example.", domain).str.lower()


@dataclass(frozen=True, kw_only=True)
class Name(Invented):
    kind: Literal["name"] = "name"
    layout: Literal["first", "last", "first last", "last, first"]
    capitals: bool

    noun = "invented names"

    @classmethod
    def fit(cls, values: pd.Series, **common: Any) -> Self:
        texts = values.head(1000).astype("str")
        if texts.str.contains(",").mean() > 0.5:
            layout = "last, first"
        elif texts.str.contains(" ").mean() > 0.5:
            layout = "first last"
        else:
            layout = "last" if has_word(common["name"], "last surname lastname family lname") else "first"
        return super().fit(values, layout=layout, capitals=bool(texts.str.isupper().all()), **common)

    @property
    def identifies(self) -> bool:
        return self.layout not in ("first", "last")

    def _values(self, groups: np.ndarray, seed: int, people: People) -> pd.Series:
        first, last = people.names(groups, seed)
        parts = {"first": [first], "last": [last], "first last": [first, " ", last], "last, first": [last, ", ", first]}
        names = self._made_unique(joined(*parts[self.layout]), groups)
        return names.str.upper() if self.capitals else names


@dataclass(frozen=True, kw_only=True)
class Address(Invented):
    kind: Literal["address"] = "address"

    noun = "invented street addresses"

    def _values(self, groups: np.ndarray, seed: int, people: People) -> pd.Series:
        house = groups if self.declared.unique else hashed_integers(groups, 999, seed, self.name, "house")
        street = one_of(people.last, groups, seed, self.name, "street")
        return joined(house + 1, " ", street, " ", one_of(STREETS, groups, seed, self.name, "way"))


@dataclass(frozen=True, kw_only=True)
class Text(Invented):
    kind: Literal["text"] = "text"
    words: list[str]
    lengths: list[int]  # deciles, in characters
    label: str | None  # short values, such as places or titles, become "Place 17"

    noun = "filler text"
    identifies = False

    @classmethod
    def fit(cls, values: pd.Series, **common: Any) -> Self:
        texts = values.astype("str")
        lengths = np.quantile(texts.str.len(), np.arange(1, 10) / 10) if len(texts) else [1]
        words, label = filler_words(texts), None
        if not len(texts) or sample_of(texts).str.count(" ").mean() < _LABEL_WORDS:
            label = " ".join(words_of(common["name"])).capitalize()
            if not label or texts.str.lower().str.startswith(label.lower()).any():
                label = words[0].capitalize()
        return super().fit(values, words=words, lengths=[int(size) for size in lengths], label=label, **common)

    def _values(self, groups: np.ndarray, seed: int, people: People) -> pd.Series:
        if self.label:
            return joined(self.label, " ", groups + 1)
        sizes = np.take(self.lengths, hashed_integers(groups, len(self.lengths), seed, self.name, "length"))
        text = one_of(self.words, groups, seed, self.name, 0).str.capitalize()
        for position in range(1, _MAX_WORDS):
            longer = joined(text, " ", one_of(self.words, groups, seed, self.name, position))
            fits = longer.str.len() <= sizes
            if not fits.any():
                break
            text = longer.where(fits, text)
        return self._made_unique(text, groups)
