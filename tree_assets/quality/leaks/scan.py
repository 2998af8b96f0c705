"""The final search for real values in all that is about to be published: the copy's cells, schema and report."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass

import numpy as np
import pandas as pd

from tree_assets.frames.categorical import distinct_hashes, factorized, text_hashes
from tree_assets.frames.columns import ReadColumns
from tree_assets.frames.mentions import are_among, phrases_within
from tree_assets.io.databases.catalog import Catalog
from tree_assets.quality.hashes import HashCounts
from tree_assets.quality.leaks.protected import ProtectedValues, SourceColumn, is_unguessable
from tree_assets.quality.leaks.statements import Statement, find_real_tokens, statements_of
from tree_assets.quality.measures import DatabaseQuality, Distribution, Example, Leak, Quality, Scan
from tree_assets.schema.kinds.sensitive import sensitive_spans, with_bytes_decoded


def scan(
    protected: ProtectedValues,
    copy: Mapping[str, ReadColumns],
    measures: Mapping[str, object],
    catalog: Catalog | None = None,
) -> Scan:
    """Search for the source's protected values.

    Parameters
    ----------
    protected : ProtectedValues
    copy : mapping of str to callable
        For each private table, a function that gives the batches of its copy, in some columns or else in all.
    measures : mapping of str to object
        The records that the shared report is rendered from, each under the name of the table that it is about.
    catalog : Catalog, optional
        The schema that the copy is written with.
    """
    search, cells = _Search(protected), 0
    for name, batches in copy.items():
        cells += search.add_table(name, batches)
    for name, record in measures.items():
        search.add_report(name, record)
    statements = statements_of(catalog) if catalog else {}
    leaks = [*search.result(), *_in_schema(statements, catalog.dialect if catalog else "", protected)]
    return Scan(cells, sum(map(len, statements.values())), leaks)


class _Search:
    """Counts exact matches as it reads, and keeps the few texts that were learned for a search of their phrases."""

    def __init__(self, protected: ProtectedValues) -> None:
        self._protected = protected
        self._found = Counter[tuple[str, str | None]]()
        self._learned = Counter[tuple[str, str]]()  # for each place and text, how often it stands there
        self._literals: list[str] = []  # the texts that the found patterns name

    def add_table(self, table_name: str, read: ReadColumns) -> int:
        """Search a table's copy one column at a time, to bound memory. Returns the number of cells read."""
        table, cells = self._protected.tables[table_name], 0
        documents = {column.name: column for column in table.structure.documents}
        parts = {name for column in documents.values() for name in column.parts}
        for built in (built for built in table.structure.built if built.is_found):
            self._learned.update((_column_label(table_name, built.name), text) for text in built.literals)
        copied = next((set(batch) for batch in read(None) if len(batch)), set())
        for name in (name for name in table.text_columns if name in copied - parts):
            inner = [part for part in table.text_columns if name in documents and part in documents[name].parts]
            real = {column: self._protected.of_column(table_name, column) for column in (name, *inner)}
            for series in (batch[name] for batch in read([name]) if len(batch)):
                expanded = {name: series} | (documents[name].expanded(series) if inner else {})
                for column in real:
                    self._add_cells(table_name, column, expanded[column], real[column])
                cells += len(series)
        return cells

    def _add_cells(self, table_name: str, name: str, cells: pd.Series, real: HashCounts) -> None:
        table, place = self._protected.tables[table_name], _column_label(table_name, name)
        codes, distinct = factorized(table.inside(name, cells))
        texts, counts = pd.Series(distinct), np.bincount(codes[codes >= 0], minlength=len(distinct))
        is_real = real.holds(distinct_hashes(texts)) | self._holds_unguessable(texts)
        is_common, column = are_among(texts, self._protected.common(table_name, name)), table.columns[name]
        is_learned = is_common | bool(column and column.kind in ("category", "boolean"))
        for documents in (documents for documents in table.structure.documents if documents.name == name):
            # Its parts are searched as columns. Its keys, tags and constants have to be common.
            is_learned = are_among(texts, pd.Series(list(filter(None, documents.root.texts())), dtype="str"))
            is_real |= is_learned & ~is_common
        self._found[place, None] += int(counts[is_real].sum())
        for text, count in zip(texts[is_learned & ~is_real], counts[is_learned & ~is_real], strict=True):
            self._learned[place, text] += int(count)

    def add_report(self, table_name: str, record: object) -> None:
        """Search every text of a record. The labels of a chart are also compared with their column's rare values."""
        for part in _parts(record):
            if isinstance(part, str):
                self._learned["the report", part] += 1
            elif isinstance(part, Quality | DatabaseQuality):
                self._literals += [text for pattern in part.invariants for text in re.findall(r'"([^"]*)"', pattern)]
            elif isinstance(part, Distribution) and part.column in self._protected.tables[table_name].text_columns:
                labels = pd.Series([bar.label for bar in part.bars if bar.is_value], dtype="str")
                found = self._protected.of_column(table_name, part.column).count(text_hashes(labels))
                self._found["the report", _column_label(table_name, part.column)] += found

    def result(self) -> list[Leak]:
        """All that was found, once the source has been read for the phrases of the learned texts."""
        places = list(self._learned)
        phrases = phrases_within(with_bytes_decoded(pd.Series([text for _, text in places], dtype="str")))
        origins = self._protected.find_phrases(phrases.tolist(), must_identify=True)
        held = {position: origins[phrase] for position, phrase in phrases.items() if _identifies(origins.get(phrase))}
        found = self._found.copy()
        for position, origin in held.items():
            found[places[position][0], _column_label(origin.table, origin.column)] += self._learned[places[position]]
        for origin in self._protected.find_literals(pd.Series(self._literals, dtype="str")).values():
            found["the report", _column_label(origin.table, origin.column)] += not origin.identifies
        return [Leak(place, count, origin if origin != place else None) for (place, origin), count in (+found).items()]

    def _holds_unguessable(self, texts: pd.Series) -> np.ndarray:
        """Mask the texts that are or contain a protected value that could not have been invented by chance.

        A whole cell that equals a phone number of another column may be chance, but not one inside a longer text.
        """
        spans, candidates = sensitive_spans(texts), texts[is_unguessable(texts)]
        parts = pd.concat([candidates, spans[spans.to_numpy() != texts.to_numpy()[spans.index]]])
        is_real = np.zeros(len(texts), bool)
        if len(parts):
            is_real[parts.index[self._protected.in_any_column.holds(text_hashes(parts))]] = True
        return is_real


def _in_schema(texts: Mapping[str, list[str]], dialect: str, protected: ProtectedValues) -> Iterator[Leak]:
    """A comment counts as a leak, and so does a statement that cannot be read, since either may say anything."""
    named = [(name, Statement.read(sql, dialect)) for name in texts for sql in texts[name]]
    found = Counter[tuple[str, str | None]]()
    real_tokens = find_real_tokens([statement for _, statement in named], protected)
    for (name, statement), origins in zip(named, real_tokens, strict=True):
        place = f"the definition of {name!r}"
        for origin in origins.values():
            found[place, _column_label(origin.table, origin.column) if origin.column else None] += 1
        found[place, None] += sum(bool(gap.strip()) for gap in statement.gaps)
    return (Leak(place, count, origin) for (place, origin), count in (+found).items())


def _parts(record: object) -> Iterator[object]:
    """Yield a record and everything nested in it, except an example's cells, which come from the copy."""
    yield record
    if isinstance(record, Mapping):
        inner = [*record, *record.values()]
    elif is_dataclass(record) and not isinstance(record, Example):
        inner = [getattr(record, field.name) for field in fields(record)]
    else:
        inner = list(record) if isinstance(record, list | tuple) else []
    for part in inner:
        yield from _parts(part)


def _identifies(origin: SourceColumn | None) -> bool:
    return origin is not None and origin.identifies


def _column_label(table: str, column: str) -> str:
    return repr(f"{table}.{column}" if table else column)
