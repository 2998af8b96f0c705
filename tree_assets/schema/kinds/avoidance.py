"""Keeping invented names, phrases and phone numbers apart from the real ones, in whichever column those stand."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import cast

import numpy as np
import pandas as pd

from tree_assets.fake.keys import KeyForm
from tree_assets.fake.locales import name_lists
from tree_assets.fake.people import People, names_like
from tree_assets.fake.words import letter_hashes
from tree_assets.frames.categorical import category_counts, factorized, positions_among, sorted_hashes, source_digest
from tree_assets.frames.mentions import (
    PERSONAL_KINDS,
    are_among,
    as_phrases,
    is_distinctive,
    locate_phrase,
    phrases_within,
)
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.kinds.catalogue import Column
from tree_assets.schema.kinds.invented import Phone
from tree_assets.schema.kinds.personal import Address, Name, Personal
from tree_assets.schema.kinds.sensitive import Sort, Span, sensitive_spans
from tree_assets.schema.kinds.text import Label, Text

Rows = tuple[Sequence[Column], pd.DataFrame]  # a table or a batch of one, with its columns

_MAX_NAME_LENGTH, _MAX_PHRASE_LENGTH = 80, 200
_PLACEHOLDER_RATIO = 5


class RealValues:
    """The values that nothing invented may equal. It reads the source only for a column that could.

    Parameters
    ----------
    read : callable
        Each call gives every row of every private table.
    """

    def __init__(self, read: Callable[[], Iterable[Rows]]) -> None:
        self._read, self._people = read, dict[str, People]()
        self._phone_forms: dict[tuple[str, ...], KeyForm] = {}

    def people_like(self, *names: pd.Series) -> People:
        """People from the country of these names, of whom none has a real person's first and last name."""
        lists = names_like(*names)
        if lists.locale not in self._people:
            self._people[lists.locale] = People.avoiding(lists, self._names, self.secret)
        return self._people[lists.locale]

    def people_for(self, columns: Iterable[Column], frame: pd.DataFrame) -> People:
        """The people whom the personal columns of a table are to describe."""
        names = [frame[column.name] for column in columns if isinstance(column, Personal)]
        return self.people_like(*names) if names else People([], [])

    def avoided_by(self, column: Column) -> Column:
        """The column, without those of its phrases, streets or phone numbers that are real."""
        match column:
            case Text():
                return replace(column, phrases=self._unused(column.phrases))
            case Label(rare=Text() as rare):
                return replace(column, rare=replace(rare, phrases=self._unused(rare.phrases)))
            case Address():
                return replace(column, examples=self._unused(column.examples))
            case Phone():
                if (layout := tuple(column.form.alphabets)) not in self._phone_forms:
                    self._phone_forms[layout] = column.form.between(self._phones())
                return replace(column, form=self._phone_forms[layout])
        return column

    def mentions(self, texts: pd.Series) -> dict[int, list[Span]]:
        """Where these texts spell someone's name, login, street or phone number, by their index and longest first."""
        phrases = phrases_within(texts)
        phrases = phrases[is_distinctive(phrases)]
        sorts = dict(self._personal_phrases(phrases)) if len(phrases) else {}
        found: dict[int, list[Span]] = {}
        for position, phrase in sorted(phrases[phrases.isin(list(sorts))].items(), key=lambda item: -len(item[1])):
            for start, end in locate_phrase(texts.array[position], phrase):
                found.setdefault(int(texts.index[position]), []).append(Span(start, end, sorts[phrase]))
        return found

    @cached_property
    def secret(self) -> int:
        """A seed that only someone who has the source can compute."""
        columns, frame = next(((columns, frame) for columns, frame in self._read() if len(frame)), ((), pd.DataFrame()))
        return source_digest(frame[column.name] for column in columns if column.kind != "drop")

    def _personal_phrases(self, phrases: pd.Series) -> Iterator[tuple[str, Sort]]:
        """Those of these phrases that a personal column holds, each with that column's kind.

        A value that is far more frequent than its column's others and holds no name, as `Not Given`, is a placeholder.
        """
        for columns, frame in self._read():
            for column in (column for column in columns if column.kind in PERSONAL_KINDS):
                counts = category_counts(frame[column.name])
                real = as_phrases(pd.Series(counts.index))
                is_mentioned, placeholder_rows = are_among(real, phrases), _PLACEHOLDER_RATIO * counts.median()
                for phrase, rows in zip(real[is_mentioned], counts.to_numpy()[is_mentioned], strict=True):
                    if rows < placeholder_rows or _has_a_name_or_number(phrase):
                        yield phrase, cast(Sort, column.kind)

    def _unused(self, phrases: list[str]) -> list[str]:
        if not phrases:
            return phrases
        is_real = positions_among(letter_hashes(pd.Series(phrases, dtype="str")), self._phrases) >= 0
        return np.array(phrases, object)[~is_real].tolist()

    @cached_property
    def _phrases(self) -> np.ndarray:
        parts = (texts for rows in self._read() for texts in _texts(rows, _MAX_PHRASE_LENGTH))
        return sorted_hashes(np.unique(letter_hashes(texts)) for texts in parts)

    def _phones(self) -> Iterator[pd.Series]:
        for columns, frame in self._read():
            yield from (frame[column.name] for column in columns if column.kind == "phone")
            for column in (column for column in columns if column.kind in ("phone", "text", "label", "category")):
                yield sensitive_spans(pd.Series(factorized(frame[column.name])[1]))

    def _names(self) -> Iterator[pd.Series]:
        """Each text that may hold a person's names, and each row's first and last names together."""
        for columns, frame in self._read():
            for texts in _texts((columns, frame), _MAX_NAME_LENGTH):
                yield texts.str.replace(r"(?s)(.)@.*", r"\1", regex=True)
            parts = [column.name for column in columns if isinstance(column, Name) and not column.identifies]
            if len(parts) > 1 and len(frame):
                first, *others = (frame[name].astype("str").str.slice(0, _MAX_NAME_LENGTH) for name in parts)
                yield first.str.cat(others, sep=" ", na_rep="")


def _has_a_name_or_number(phrase: str) -> bool:
    english = name_lists("en_US")
    return any(word in english.first or word in english.last or not word.isalpha() for word in phrase.split())


def _texts(rows: Rows, max_length: int) -> Iterator[pd.Series]:
    """The distinct texts of each column that are made of words, unlike numbers and hashes, all in one series."""
    columns, frame = rows
    names = [c.name for c in columns if c.kind != "drop" and not isinstance(c, Measured) and c.dtype.is_text]
    if names and len(frame):
        texts = pd.concat([pd.Series(factorized(frame[name])[1]) for name in names], ignore_index=True)
        is_wordy = texts.str.contains(r"\pL") & ~texts.str.contains(r"(\d\pL+){3}\d")
        yield texts[is_wordy & (texts.str.len() <= max_length)]
