"""Public tables: what would be wrong to publish in one, and the evidence that a table is one."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from tree_assets.frames.categorical import factorized
from tree_assets.frames.columns import with_text_labels
from tree_assets.frames.naming import PEOPLE, has_word, words_of
from tree_assets.relational.source.description import Database
from tree_assets.relational.source.join_index import JoinIndex
from tree_assets.relational.source.keys import Frames
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.kinds.sensitive import holds_secrets, locate_spans, sensitive_spans, with_bytes_decoded
from tree_assets.schema.table import Schema

_PERSONAL_KINDS = ("email", "name", "username", "phone", "address", "postcode")
_PRIVATE = f"{PEOPLE} people address organization organisation org company workspace"
_RECORDS = "session token credential login log"
_CATALOGUES = (
    "product item sku article track album artist film movie book genre category type class status plan tier brand "
    "country region state currency language tag role permission"
)
_ABOUT_PEOPLE = "note comment remark review message body bio biography feedback complaint payload birth born dob"
_MIN_SUBJECTS = 5
_MAX_LOOKUP_ROWS = 1_000


def personal_columns(schema: Schema, frame: pd.DataFrame) -> list[str]:
    """The columns of a personal kind, and those with an email address, a phone number or the like in any cell."""
    return [
        column.name
        for column in schema.kept
        if column.kind in _PERSONAL_KINDS
        or (not isinstance(column, Measured) and len(sensitive_spans(_texts(frame[column.name]))))
    ]


def secret_columns(frame: pd.DataFrame) -> list[str]:
    """The columns of secrets, and those with a recognisable secret in any cell."""

    def has_any(series: pd.Series) -> bool:
        spans = locate_spans(with_bytes_decoded(_texts(series))) if series.dtype.kind not in "biufmM" else {}
        return any(span.sort == "secret" for found in spans.values() for span in found)

    return [str(name) for name, series in frame.items() if holds_secrets(str(name), series) or has_any(series)]


def public_secrets(database: Database, frames: Frames) -> list[str]:
    """Each column, as `table.column`, that a public table would publish secrets in."""
    found = []
    for name in database.public:
        dropped = [column for column, options in database.tables[name].columns.items() if options.kind == "drop"]
        kept = with_text_labels(frames[name]).drop(columns=dropped, errors="ignore")
        found += [f"{name}.{column}" for column in secret_columns(kept)]
    return found


def public_personal_columns(database: Database, schemas: Mapping[str, Schema], frames: Frames) -> list[str]:
    """Each personal column of a public table, as `table.column`."""
    return [
        f"{name}.{column}"
        for name in database.public
        for column in personal_columns(schemas[name], with_text_labels(frames[name]))
    ]


def describe_secrets(columns: list[str]) -> str:
    """Say which columns `public_secrets` found."""
    return f"A public table is copied as it is, and these columns hold secrets: {', '.join(columns)}."


def describe_personal(columns: list[str]) -> str:
    """Say which columns `public_personal_columns` found."""
    return f"A public table is copied as it is, and these columns look personal: {', '.join(columns)}."


def suggest_public(joins: JoinIndex, schemas: Mapping[str, Schema]) -> tuple[set[str], set[str]]:
    """Find the private tables that look public, and those that may be. None is empty, or seems to be about people.

    The first are the look-ups and catalogues that many subjects' rows refer to, and the tables that those refer to.
    The second only describe the first, or are too small to learn from. `schemas` may lack the tables without rows.
    """
    database = joins.database
    impersonal = {
        name for name in database.private if len(joins.frames[name]) and _is_impersonal(joins, name, schemas[name])
    }
    families = [{name, *database.ancestors(name)}.difference(database.public) for name in database.private]
    families = [family for family in families if family <= impersonal]
    eligible = set().union(*families)
    shared = {member for name in eligible if _is_shared(joins, name) for member in (name, *database.ancestors(name))}
    # A film's categories are reached only through a table that pairs the two.
    paired = {name for family in families if family & shared for name in family if _ends_with_any(name, _CATALOGUES)}
    likely = shared.union(*({name, *database.ancestors(name)} for name in paired if _is_in_use(joins, name)))
    found = likely.union(database.public)
    for name in (name for name in database.order if name in eligible):
        parents = {key.parent for key in database.keys_from(name)} - {name}
        if parents <= found and (parents - set(database.public) or joins.is_tiny(name)):
            found.add(name)
    return likely & eligible, (found - likely) & eligible


def _is_in_use(joins: JoinIndex, name: str) -> bool:
    return any(joins.counts(key).any() for key in joins.database.keys_to(name) if key.child != name)


def _is_impersonal(joins: JoinIndex, name: str, schema: Schema) -> bool:
    frame = joins.frames[name]
    # The only row of `workspaces` or `clients` is the application's default, which its code asks for by name.
    names_people = (len(frame) > 1 and _ends_with_any(name, _PRIVATE)) or any(
        has_word(key, PEOPLE) for key in schema.of_kind("id")
    )
    has_notes = any(_ends_with_any(column, _ABOUT_PEOPLE) and frame[column].count() for column in schema.names)
    if name == joins.subject or names_people or has_notes or _ends_with_any(name, _RECORDS):
        return False
    # Many a word is somebody's surname, but a column of people that is just called `name` has their full names.
    words = [column for column in schema.of_kind("name") if words_of(column) == ["name"]]
    words = [column for column in words if not _texts(frame[column]).str.contains(" ").any()]
    return not (set(personal_columns(schema, frame)).difference(words) or secret_columns(frame))


def _is_shared(joins: JoinIndex, name: str) -> bool:
    """Whether subjects share the table's rows: nearly all of them, or some if it is named like a catalogue."""
    pairs = pd.DataFrame(
        np.vstack([np.empty((0, 2), int), *_subjects_and_rows(joins, name)]), columns=["subject", "row"]
    )
    pairs = pairs[(pairs >= 0).all(axis=1)].drop_duplicates()
    if pairs["subject"].nunique() < _MIN_SUBJECTS:
        return False
    subjects = pairs["row"].value_counts()
    if _ends_with_any(name, _CATALOGUES):
        return bool((subjects > 1).mean() >= 0.1)
    return len(joins.frames[name]) <= _MAX_LOOKUP_ROWS and bool(subjects.median() >= _MIN_SUBJECTS)


def _subjects_and_rows(joins: JoinIndex, name: str) -> Iterator[np.ndarray]:
    """For each table that leads to both, the subject of each of its rows, beside the row that it refers to."""
    for table in joins.database.tables:
        paths = {path[-1].parent: path for path in joins.database.paths(table).values()} | {table: ()}
        if table != name and name in paths and joins.subject in paths:
            yield np.column_stack([joins.follow(table, paths[end]) for end in (joins.subject, name)])


def _ends_with_any(name: str, nouns: str) -> bool:
    """Whether a name ends in one of these nouns or its plural, even if run together, as `useraddress` is."""
    forms = [form for noun in nouns.split() for form in (noun, f"{noun}s", f"{noun}es", f"{noun[:-1]}ies")]
    last = "".join(words_of(name)[-1:])
    return last in forms or last.endswith(tuple(form for form in forms if len(form) > 5))


def _texts(series: pd.Series) -> pd.Series:
    return pd.Series(factorized(series)[1])
