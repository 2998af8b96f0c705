"""Which values of the source may not leave.

A value is protected if it is personal or secret, or if fewer than `min_category_count` subjects have it. The owner
releases a value by making its table public, or by listing it under a column's `values`.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from itertools import chain

import numpy as np
import pandas as pd

from tree_assets.fake.locales import all_name_lists
from tree_assets.frames.categorical import category_text, distinct_hashes, factorized, sorted_hashes, text_hashes
from tree_assets.frames.mentions import PERSONAL_KINDS, are_among, as_phrases, as_words, is_distinctive, phrases_within
from tree_assets.quality.hashes import HashCounts
from tree_assets.schema.entities import count_entities
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.kinds.catalogue import Column
from tree_assets.schema.kinds.invented import Invented
from tree_assets.schema.kinds.sensitive import is_random_token, sensitive_spans, with_bytes_decoded
from tree_assets.schema.structures.table import Structure
from tree_assets.schema.table import Schema

_TEXTS_AT_ONCE = 100_000


@dataclass(frozen=True)
class SourceTable:
    """A table of the source, with who its rows are about.

    Parameters
    ----------
    schema : Schema
        The kinds that its copy was made with. A column that it lacks, such as a foreign key, has no kind.
    rows : DataFrame
        Its rows or, if they are too many to hold, the sample that the copy was learned from.
    subjects : ndarray of shape (rows,)
        A number for the subject of each of `rows`.
    listed : collection
        The values that the owner lists for its columns in the config.
    read_column : callable, optional
        It gives all cells of a column in batches, if `rows` is a sample.
    structure : Structure
        The schema and the rows are those that it expands to.
    """

    schema: Schema
    rows: pd.DataFrame
    subjects: np.ndarray
    listed: Collection[object] = ()
    is_public: bool = False
    is_tiny: bool = False
    read_column: Callable[[str], Iterable[pd.Series]] | None = None
    structure: Structure = field(default_factory=Structure)

    @cached_property
    def columns(self) -> dict[str, Column | None]:
        """Each column's kind, by name."""
        return dict.fromkeys(self.rows.columns) | {column.name: column for column in self.schema.kept}

    @property
    def text_columns(self) -> list[str]:
        """The columns whose values are compared as text, which is all but the numbers and the times."""
        return [
            name
            for name, column in self.columns.items()
            if not isinstance(column, Measured) and (column or self.rows[name].dtype.kind not in "bfmM")
        ]

    @property
    def published_columns(self) -> list[str]:
        """The columns of text of a public table, less those that are left out."""
        return [name for name in self.text_columns if self.is_public and self.columns[name]]

    def texts(self, name: str) -> Iterator[pd.Series]:
        """The distinct values of a column as text, a batch at a time. Of documents, the keys and strings inside."""
        return (pd.Series(factorized(self.inside(name, cells))[1]) for cells in self.cells(name))

    def cells(self, name: str) -> Iterable[pd.Series]:
        """All the cells of a column, in batches."""
        return self.read_column(name) if self.read_column else [self.rows[name]]

    def inside(self, name: str, cells: pd.Series) -> pd.Series:
        """The keys and strings inside a column's cells if it holds documents, or else the cells, by their position."""
        documents = next((column for column in self.structure.documents if column.name == name), None)
        return documents.strings(cells) if documents else cells.reset_index(drop=True)


@dataclass(frozen=True)
class SourceColumn:
    """The column of the source that holds a protected value."""

    table: str
    column: str
    identifies: bool  # whether the value points at a person wherever it stands, as a full name does and `red` does not


class ProtectedValues:
    """Looks values up among the protected ones. It reads the source for each question, so that it holds little.

    Parameters
    ----------
    tables : mapping of str to SourceTable
    min_count : int
        The synthesizer's `min_category_count`.
    swapped : collection of str
        The personal values that get stand-ins. They are protected however many subjects have them.
    """

    def __init__(self, tables: Mapping[str, SourceTable], min_count: int, swapped: Collection[str] = ()) -> None:
        self.tables, self._min_count, self._swapped = tables, min_count, _as_texts(swapped)
        self._private = {name: table for name, table in tables.items() if not table.is_public}
        self._common: dict[tuple[str, str], pd.Series] = {}

    def common(self, table_name: str, name: str) -> pd.Series:
        """The values of a column that enough subjects have."""
        if (table_name, name) not in self._common:
            table = self.tables[table_name]
            codes, texts = factorized(cells := table.inside(name, table.rows[name]))
            holders = count_entities(codes, pd.factorize(table.subjects)[0][cells.index])
            self._common[table_name, name] = pd.Series(texts[np.flatnonzero(holders >= self._min_count)])
        return self._common[table_name, name]

    def is_published(self, texts: pd.Series) -> np.ndarray:
        """Mask the texts that the owner has released."""
        return self._published_hashes.holds(text_hashes(texts))

    def of_column(self, table_name: str, name: str) -> HashCounts:
        """The real values that the same column of the copy may not hold, as `text_hashes` gives them."""
        table = self.tables[table_name]
        column = table.columns[name]
        if isinstance(column, Invented):
            is_checked, released = column.kind != "postcode", self._published_hashes
        else:
            is_checked, released = bool(column and column.kind in ("category", "label")), self._harmless_hashes
        # A built value says no more than its inputs do, and equals a real one where those do.
        batches = table.texts(name) if is_checked and name not in table.structure.rewritten else ()
        if column and column.kind == "name":
            batches = (texts[~is_common_name(texts)] for texts in batches)
        return _hashed(batches, without=released)

    @cached_property
    def in_any_column(self) -> HashCounts:
        """The real values that nothing invents by chance, and those that were found inside longer texts."""
        parts = (cells["text"] for cells in self._private_values())
        found = (part for texts in parts for part in (texts[is_unguessable(texts)], sensitive_spans(texts)))
        return _hashed(found, without=self._published_hashes)

    def find_phrases(self, phrases: Collection[str], must_identify: bool = False) -> dict[str, SourceColumn]:
        """Those of these phrases that stand for a protected value, each with a column that holds it.

        With `must_identify`, only those that point at a person are sure to be found, which is faster.
        """
        wanted = _as_texts(set(phrases) - {""})
        if not len(wanted := wanted[~are_among(wanted, self._schema_names)]):
            return {}
        matches = [match for cells in self._private_values() for match in self._matches(cells, wanted, must_identify)]
        wanted = _as_texts({phrase for phrase, _ in matches})
        public = set(wanted[self._is_public_phrase(wanted)])
        matches = [(phrase, origin) for phrase, origin in matches if phrase not in public]
        harmless = set(wanted[are_among(wanted, as_phrases(self._harmless))])
        kept = [(phrase, origin) for phrase, origin in matches if origin.identifies or phrase not in harmless]
        return dict(sorted(kept, key=lambda match: match[1].identifies))

    def find_literals(self, texts: pd.Series) -> dict[str, SourceColumn]:
        """The phrases of those texts that are protected values. Common ones are told without reading the source."""
        return self.find_phrases(as_phrases(texts[~are_among(texts, self._harmless)]).tolist()) if len(texts) else {}

    def find_excerpts(self, phrases: pd.Series) -> dict[str, SourceColumn]:
        """Those of these phrases that stand inside the texts of only a few subjects, as a pattern of `LIKE` may."""
        if not len(phrases):
            return {}
        is_released = are_among(phrases, as_phrases(self._harmless)) | self._is_public_phrase(phrases)
        is_released &= ~are_among(phrases, as_phrases(self._swapped))
        wanted, found = set(phrases[~is_released]), dict[str, SourceColumn]()
        for table_name, table in self._private.items():
            for name in (name for name in table.text_columns if wanted):
                for phrase, rows in _excerpted(table.rows[name], wanted):
                    if len(pd.unique(table.subjects[rows])) >= self._min_count:
                        wanted = wanted - {phrase}
                excerpts = (phrase for cells in table.cells(name) for phrase, _ in _excerpted(cells, wanted))
                found |= dict.fromkeys(excerpts, SourceColumn(table_name, name, False))
        return {phrase: column for phrase, column in found.items() if phrase in wanted}

    def find_measures(self, texts: Sequence[str]) -> dict[str, SourceColumn]:
        """Those of these numbers and dates that only a few subjects have, each with a column that holds it."""
        found, literals = dict[str, SourceColumn](), pd.Series(texts, dtype="str")
        is_date = literals.str.contains(r"\d-\d")
        for table_name, table in self._private.items():
            for column in table.schema.measured:
                alike = literals[is_date == (column.kind in ("date", "datetime"))]
                if len(alike):
                    # In SQL a minus sign is a token of its own, so only magnitudes are compared.
                    positions, numbers = pd.factorize(np.abs(column.to_numbers(alike)))
                    codes = partial(_codes_among_numbers, column, pd.Index(numbers))
                    holders = count_entities(codes(table.rows[column.name]), pd.factorize(table.subjects)[0])
                    held = np.concatenate([np.unique(codes(cells)) for cells in table.cells(column.name)])
                    rare = np.setdiff1d(held[held >= 0], np.flatnonzero(holders >= self._min_count))
                    found |= dict.fromkeys(
                        alike[np.isin(positions, rare)], SourceColumn(table_name, column.name, False)
                    )
        return found

    def _private_values(self) -> Iterator[pd.DataFrame]:
        return _values((name, table, table.text_columns) for name, table in self._private.items())

    def _is_public_phrase(self, phrases: pd.Series) -> np.ndarray:
        """Mask the phrases that stand for a released value, or in the name of a table or a column."""
        if not len(phrases):
            return np.zeros(0, bool)
        return self._published_phrases.holds(text_hashes(phrases)) | are_among(phrases, self._schema_names)

    def _matches(
        self, cells: pd.DataFrame, wanted: pd.Series, must_identify: bool
    ) -> Iterator[tuple[str, SourceColumn]]:
        """The wanted phrases that stand for one of these texts, for an address or secret in one, or for a surname."""
        read = cells[cells["kind"].isin(PERSONAL_KINDS) | is_unguessable(cells["text"])] if must_identify else cells
        phrases = as_phrases(read["text"])
        whole = read[are_among(phrases, wanted)]
        is_token = is_unguessable(whole["text"])
        is_personal = whole["kind"].isin(PERSONAL_KINDS) & is_distinctive(phrases[whole.index])
        for position, text, table, name, _ in whole.itertuples():
            identifies = is_token[position] or (is_personal[position] and not self.common(table, name).eq(text).any())
            yield phrases[position], SourceColumn(table, name, bool(identifies))
        # A pattern such as `like '%Zorkowski%'` names only a part of a name.
        words = phrases[read["kind"] == "name"].str.split().explode().dropna().astype("str")
        words = words[are_among(words, wanted)]
        spans = as_phrases(sensitive_spans(cells["text"]))
        for parts, identifies in ((words[~is_common_name(words)], False), (spans[are_among(spans, wanted)], True)):
            for position, phrase in parts.items():
                yield phrase, SourceColumn(cells["table"][position], cells["column"][position], identifies)

    @cached_property
    def _published_hashes(self) -> HashCounts:
        return HashCounts(sorted_hashes(map(distinct_hashes, self._published())))

    @cached_property
    def _published_phrases(self) -> HashCounts:
        return HashCounts(sorted_hashes(distinct_hashes(as_phrases(texts)) for texts in self._published()))

    @cached_property
    def _harmless_hashes(self) -> HashCounts:
        published = self._published_hashes.ordered
        published = published[~np.isin(published, text_hashes(self._swapped))]
        return HashCounts(sorted_hashes([published, text_hashes(self._harmless)]))

    def _published(self) -> Iterator[pd.Series]:
        """The values that the owner has released, in batches."""
        public = _values((name, table, table.published_columns) for name, table in self.tables.items())
        listed = _as_texts(value for table in self.tables.values() for value in table.listed)
        for texts in chain((cells["text"] for cells in public), [listed]):
            yield from (texts, sensitive_spans(texts))

    @cached_property
    def _harmless(self) -> pd.Series:
        """The private values that say nothing of any one subject, unless they identify someone."""
        parts = [_as_texts([""])]
        for table_name, table in self._private.items():
            for name in table.text_columns:
                column, common = table.columns[name], self.common(table_name, name)
                parts.append(common[:0] if column and column.kind in PERSONAL_KINDS else common)
                # With nothing to learn from, the copy takes values that the schema allows, whoever has them.
                if column and column.declared.values and (table.is_tiny or not len(common)):
                    parts.append(_as_texts(column.declared.values))
        harmless = _distinct(parts)
        return harmless[~are_among(harmless, self._swapped)]

    @cached_property
    def _schema_names(self) -> pd.Series:
        """The phrases in the names of tables and columns, which are published with any copy."""
        return phrases_within(_as_texts([*self.tables, *(name for t in self.tables.values() for name in t.columns)]))


def is_unguessable(texts: pd.Series) -> pd.Series:
    """Mask the email addresses and the random tokens, such as UUIDs, which an invented value never equals by chance."""
    is_word = ~texts.str.contains(" ", regex=False).to_numpy(bool)  # This spares most texts the slower patterns.
    is_word[is_word] = is_random_token(words := texts[is_word]) | words.str.fullmatch(r"\S+@\S+\.\S+")
    return pd.Series(is_word, texts.index)


def is_common_name(texts: pd.Series) -> pd.Series:
    """Mask the first and last names of the public lists. The copy holds those whether or not a real person has them."""
    return texts.str.lower().map(_common_names().__contains__).astype(bool)


@cache
def _common_names() -> frozenset[str]:
    return frozenset().union(*(lists.first | lists.last for lists in all_name_lists()))


def _values(columns: Iterable[tuple[str, SourceTable, list[str]]]) -> Iterator[pd.DataFrame]:
    """The distinct texts of some columns of each table, with the table, name and kind of their column.

    Small columns are joined into one batch, since compiling a pattern costs as much as trying it on many texts.
    """
    parts: list[pd.DataFrame] = []
    for table_name, table, names in columns:
        for name in names:
            kind = column.kind if (column := table.columns[name]) else ""
            for texts in filter(len, table.texts(name)):
                parts.append(pd.DataFrame({"text": texts, "table": table_name, "column": name, "kind": kind}))
                if sum(map(len, parts)) >= _TEXTS_AT_ONCE:
                    yield pd.concat(parts, ignore_index=True)
                    parts = []
    if parts:
        yield pd.concat(parts, ignore_index=True)


def _excerpted(cells: pd.Series, phrases: Collection[str]) -> Iterator[tuple[str, np.ndarray]]:
    """Each of the phrases that stands inside any of these cells, with the mask of those."""
    if phrases and cells.count():
        codes, distinct = factorized(cells)
        texts = as_words(with_bytes_decoded(pd.Series(distinct)))
        texts = texts[texts.str.contains("|".join(phrases))]
        for phrase in phrases if len(texts) else ():
            if len(holding := texts.index[texts.str.contains(phrase, regex=False)]):
                yield phrase, np.isin(codes, holding)


def _codes_among_numbers(column: Measured, numbers: pd.Index, cells: pd.Series) -> np.ndarray:
    return numbers.get_indexer(np.abs(column.to_numbers(cells)))


def _hashed(batches: Iterable[pd.Series], without: HashCounts) -> HashCounts:
    return HashCounts(sorted_hashes(part[~without.holds(part)] for part in map(distinct_hashes, batches)))


def _as_texts(values: Iterable[object]) -> pd.Series:
    return pd.Series(list(map(category_text, values)), dtype="str")


def _distinct(parts: list[pd.Series]) -> pd.Series:
    return pd.concat([_as_texts([]), *parts], ignore_index=True).drop_duplicates(ignore_index=True)
