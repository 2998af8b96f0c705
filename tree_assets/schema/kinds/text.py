"""Free text, which is always replaced, and labels, of which only the rare values are replaced."""

import re
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from tree_assets.fake.locators import NUMBER_PLACE
from tree_assets.fake.phrases import has_known_form, invent_phrases
from tree_assets.fake.shuffle import hashed_integers, shuffled
from tree_assets.fake.words import choose_words, filler_text, filler_words, joined, words_at
from tree_assets.frames.columns import sample_of
from tree_assets.frames.dtypes import Dtype
from tree_assets.frames.naming import words_of
from tree_assets.schema.kinds.base import BaseColumn
from tree_assets.schema.kinds.invented import Id, Invented, Request
from tree_assets.schema.kinds.sensitive import sensitive_spans

RARE = "(rare)"  # the category of a label's rare values, until each is invented
_CODE = r"[!-~]*\d[!-~]*|[A-Z]{2,6}|[A-Z\d]+([ -][A-Z\d]*\d[A-Z\d]*)+"
IDENTIFIER = r"[a-z][a-z\d_.:/-]*|[A-Z][A-Z\d_]*|"  # as a program spells a status or a type
SERIAL = r"\d{3}|[\da-f-]{16}"  # A code that contains this is a serial number, and not an abbreviation.
_LABEL_WORDS = 3


def are_codes(name: str, texts: pd.Series) -> bool:
    """Whether texts are codes, to be invented character by character. URLs and the like are not."""
    is_coded = texts.str.fullmatch(_CODE).mean() > 0.8 and not texts.str.contains("://").any()
    return bool(is_coded) and not has_known_form(name, texts)


@dataclass(frozen=True, kw_only=True)
class Text(Invented):
    """Filler text: invented phrases of the same sort as the real ones, or numbered labels, or lorem ipsum."""

    kind: Literal["text"] = "text"
    words: list[str]
    lengths: list[int]  # deciles, in characters
    label: str | None  # Short values of no known sort become this label and a number, such as "Room 17".
    phrases: list[str] = field(default_factory=list)
    is_closed: bool = False  # whether its phrases, such as countries, take no number unless the column is unique

    identifies = False

    @classmethod
    def fit(cls, values: pd.Series, **common: Any) -> Self:
        # A field of a block, such as `body[0]:heading.value`, is named by what follows its type.
        texts, name = values.astype("str"), re.sub(r"^.*\]:|(?<=\w)\.value$", "", common["name"])
        lengths = np.quantile(texts.str.len(), np.arange(1, 10) / 10) if len(texts) else [1]
        words, label, spaces = filler_words(texts), None, sample_of(texts).str.count(" ").mean()
        if not spaces >= _LABEL_WORDS:
            label = " ".join(words_of(name)).capitalize()
            if not label or texts.str.lower().str.startswith(label.lower()).any():
                label = words[0].capitalize()
        phrases, is_closed = invent_phrases(name, texts)
        phrases = pd.Series(phrases, dtype="str").drop(sensitive_spans(pd.Series(phrases)).index).tolist()
        return super().fit(
            values,
            words=words,
            lengths=list(map(int, lengths)),
            label=label,
            phrases=phrases,
            is_closed=is_closed,
            **common,
        )

    @property
    def noun(self) -> str:  # type: ignore[override]
        return "invented values of the same sort" if self.phrases else "filler text"

    def invent(self, request: Request) -> pd.Series:
        groups, key = request.groups, (request.seed, self.name)
        if self.phrases:  # Once all the phrases are used, they repeat with a number.
            cycle, index = np.divmod(groups, len(self.phrases))
            phrases = words_at(self.phrases, shuffled(index, len(self.phrases), *key))
            if self.is_closed and not self.declared.unique:
                return phrases
            if NUMBER_PLACE not in self.phrases[0]:
                return phrases.where(cycle == 0, joined(phrases, " ", cycle + 1))
            parts = phrases.str.partition(NUMBER_PLACE)
            return joined(parts[0], joined("-", cycle + 1).where(cycle > 0, ""), parts[2])
        if self.label:
            return joined(self.label, " ", groups + 1)
        sizes = np.take(self.lengths, hashed_integers(groups, len(self.lengths), *key, "length"))
        return self._made_unique(filler_text(self.words, sizes, groups, *key), groups)


@dataclass(frozen=True, kw_only=True)
class Label(BaseColumn):
    """Categories with a long tail, such as job titles. The rare ones are modelled as one category, RARE."""

    kind: Literal["label"] = "label"
    rare: Text | Id

    treatment = "modelled as a category; rare values are replaced by invented ones"

    @classmethod
    def fit(cls, values: pd.Series, **common: Any) -> Self:
        rare = Id if are_codes(common["name"], sample_of(values).astype("str")) else Text
        return cls(rare=rare.fit(values, **common | {"dtype": Dtype("str")}), **common)

    def invent(self, request: Request) -> pd.Series:
        """Invent a value for each row, to be used if its label is rare. Unlike those of `Text`, they may repeat."""
        phrases = [text.replace(NUMBER_PLACE, "") for text in self.rare.phrases] if isinstance(self.rare, Text) else []
        return choose_words(phrases, request.groups, request.seed, self.name) if phrases else self.rare.invent(request)
