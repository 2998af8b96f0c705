"""Columns whose values are invented: their base class, and keys, phone numbers and postal codes."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd

from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.seeds import stream
from tree_assets.fake.checksums import CheckedKeys, find_checksum
from tree_assets.fake.keys import KeyForm, largest_integer
from tree_assets.fake.lookalikes import number_like, secret_form, secret_like
from tree_assets.fake.networks import IpAddresses, are_network_addresses
from tree_assets.fake.people import People
from tree_assets.fake.postcodes import CodeRanges
from tree_assets.fake.repeats import Repeats
from tree_assets.fake.shuffle import hashed_integers
from tree_assets.fake.words import joined
from tree_assets.frames.categorical import codes_among, factorized
from tree_assets.frames.columns import sample_of
from tree_assets.schema.kinds.base import BaseColumn
from tree_assets.schema.kinds.sensitive import Sort, holds_secrets, replace_spans, sensitive_spans

POSTCODE = r"[0-9]{3,7}(-[0-9]{3,4})?"


@dataclass(frozen=True)
class Request:
    """The rows of a copy that values are invented for."""

    groups: np.ndarray  # (rows,): the rows of a group get the same value
    context: np.ndarray  # (rows,): the code of each row's category in the column's context, or -1
    seed: int
    people: People


@dataclass(frozen=True)
class Context:
    """A modelled column that an invented one agrees with, as a first name does with sex."""

    column: str
    categories: list[str]
    codes: list[int]  # what each category means to the invented column

    def encode(self, series: pd.Series) -> np.ndarray:
        """The code of each cell, or -1 if its category is not listed."""
        return np.append(self.codes, -1)[np.maximum(codes_among(series, self.categories), -1)].astype(np.int64)


@dataclass(frozen=True, kw_only=True)
class Invented(BaseColumn):
    """A column whose values are made up, none of them real."""

    repeats: Repeats  # how often a value repeats, counted in rows or, with a parent, in the parent's values
    parent: str | None = None  # an invented column that determines this one, as a customer's key does their email
    context: Context | None = None

    noun: ClassVar[str]

    @classmethod
    def fit(cls, values: pd.Series, **common: Any) -> Self:
        repeats = Repeats.none() if common["declared"].unique else Repeats.fit(values)
        return cls(repeats=repeats, **common)

    @property
    def treatment(self) -> str:  # type: ignore[override]
        return f"replaced by {self.noun}" + (", repeated about as often as in the source" if self.repeats.any else "")

    @property
    def identifies(self) -> bool:
        """Whether one value stands for one person or thing."""
        return True

    def invent(self, request: Request) -> pd.Series:
        """A text for each row. It depends only on the row's group and context, not on how the copy is batched."""
        raise NotImplementedError

    def restore(self, texts: pd.Series) -> pd.Series:
        """Convert invented text to the source's dtype."""
        if self.dtype.is_text:
            return self.dtype.restore(texts)
        numbers = texts.astype("uint64[pyarrow]")
        if self.dtype.plain.kind in "iu" and (numbers > largest_integer(self.dtype.plain)).any():
            raise TreeAssetsError(
                f"Column {self.name!r} is {self.dtype.name}, which has no room for so many new keys. "
                "Give it a wider type, or ask for fewer rows."
            )
        return self.dtype.restore(numbers)

    def _made_unique(self, values: pd.Series, groups: np.ndarray) -> pd.Series:
        return joined(values, " ", groups + 1) if self.declared.unique else values


@dataclass(frozen=True, kw_only=True)
class Id(Invented):
    """A key. With a context, each category gets one key, as each job title has one code."""

    kind: Literal["id"] = "id"
    form: KeyForm | CheckedKeys | IpAddresses
    is_secret: bool = False  # whether they are passwords, tokens or the like

    @property
    def noun(self) -> str:  # type: ignore[override]
        return "random secrets of the same form" if self.is_secret else "new keys of the same form"

    @property
    def identifies(self) -> bool:
        return not self.is_secret  # Many people have the default password.

    @classmethod
    def fit(cls, values: pd.Series, **common: Any) -> Self:
        keys = pd.Series(factorized(values)[1])
        if holds_secrets(common["name"], values):
            return super().fit(values, form=fit_key_form(common["name"], values), is_secret=True, **common)
        if checksum := find_checksum(keys):
            return super().fit(values, form=CheckedKeys.fit(keys, checksum), **common)
        if are_network_addresses(keys):
            return super().fit(values, form=IpAddresses.fit(keys), **common)
        return super().fit(values, form=fit_key_form(common["name"], values), **common)

    def invent(self, request: Request) -> pd.Series:
        categories = len(self.context.codes) if self.context else 0
        return self.form.keys(np.where(request.context < 0, categories + request.groups, request.context), request.seed)


@dataclass(frozen=True, kw_only=True)
class Phone(Invented):
    """Phone numbers, with the layout and the dialling codes that most real ones have."""

    kind: Literal["phone"] = "phone"
    form: KeyForm

    noun = "invented phone numbers"

    @classmethod
    def fit(cls, values: pd.Series, **common: Any) -> Self:
        return super().fit(values, form=fit_key_form(common["name"], values, is_phone=True), **common)

    def invent(self, request: Request) -> pd.Series:
        return self.form.keys(request.groups, request.seed)


@dataclass(frozen=True, kw_only=True)
class Postcode(Invented):
    """Numeric postal codes, such as 02134 or 02134-1001. The context is the column that names their region."""

    kind: Literal["postcode"] = "postcode"
    width: int
    extension: int  # the digits after a hyphen
    ranges: CodeRanges = field(default_factory=lambda: CodeRanges([], [], [], []))

    noun = "random postal codes in the range of their region"
    identifies = False

    @classmethod
    def fit(cls, values: pd.Series, **common: Any) -> Self:
        texts = pd.Series(factorized(values)[1])
        parts = texts[texts.str.fullmatch(POSTCODE)].str.extract("([0-9]+)-?(.*)")
        width, extension = 5, 0
        if len(parts):
            width, extension = int(parts[0].str.len().quantile(0.95, "lower")), int(parts[1].str.len().mode()[0])
        return super().fit(values, width=width, extension=extension, **common)

    def to_codes(self, series: pd.Series) -> np.ndarray:
        """The leading number of each cell, or -1 where it is not a code of this width or less."""
        codes, texts = factorized(series)
        digits = pd.Series(texts).str.extract(rf"^([0-9]{{1,{self.width}}})(?:-|$)")[0]
        return np.append(digits.fillna("-1").to_numpy(np.int64), -1)[codes]

    def invent(self, request: Request) -> pd.Series:
        anywhere = CodeRanges([-1], [10 ** (self.width - 1)], [10**self.width - 1], [1])
        codes = (self.ranges if self.ranges.weights else anywhere).codes(request.groups, request.context, request.seed)
        texts = joined(codes).str.zfill(self.width)
        if not self.extension:
            return texts
        extensions = hashed_integers(request.groups, 10**self.extension, request.seed, "extension")
        return joined(texts, "-", joined(extensions).str.zfill(self.extension))


def fit_key_form(name: str, values: pd.Series, others: Iterable[pd.Series] = (), is_phone: bool = False) -> KeyForm:
    """Fit the form of a column of keys or phone numbers, with a series that avoids all of them and all `others`.

    Any secret, email address or phone number that the form would copy from the keys is replaced first.
    """
    keys = pd.Series(factorized(values)[1])
    if holds_secrets(name, values):
        return secret_form(keys).between(chain([keys], others))
    spans = sensitive_spans(sample_of(keys))
    # A part that several keys share, or the domain of email addresses, would be copied into every new key.
    shared = set(spans[spans.duplicated() | (len(keys) == 1)])
    if not (shared or spans.str.contains("@").any()):
        return KeyForm.fit(values, counting=not is_phone, fixed_width=is_phone, others=others)
    stand_ins: dict[str, str] = {}

    def stand_in(span: str, sort: Sort) -> str:
        if sort == "email":
            return stand_ins.setdefault(span, f"user{len(stand_ins):0{len(str(len(keys)))}}@example.com")
        if span in shared and span not in stand_ins:
            rng = stream(0, "shared part of a key", len(stand_ins))
            stand_ins[span] = secret_like(span, rng) if sort == "secret" else number_like(span, sort, rng)
        return stand_ins.get(span, span)

    return KeyForm.fit(replace_spans(keys, stand_in), not is_phone, is_phone, chain([keys], others))
