"""Public tables: what would be wrong to publish in one, and the evidence that a table is one."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tree_assets.frames.categorical import factorized
from tree_assets.frames.columns import with_text_labels
from tree_assets.frames.dtypes import is_text
from tree_assets.frames.naming import AGENTS, PEOPLE, has_word, names_a_key, words_of
from tree_assets.relational.source.description import Database, ForeignKey
from tree_assets.relational.source.join_index import JoinIndex
from tree_assets.relational.source.keys import Frames
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.kinds.recognition import FEW_VALUES
from tree_assets.schema.kinds.sensitive import holds_secrets, locate_spans, sensitive_spans, with_bytes_decoded
from tree_assets.schema.table import Schema

_PERSONAL_KINDS = ("email", "name", "username", "phone", "address", "postcode")
_PRIVATE = f"{PEOPLE} people address organization organisation org company workspace"
_RECORDS = "session token credential login log logentry history submission response"
_CATALOGUES = (
    "product item sku article track album artist film movie book genre category type class status plan tier brand "
    "country region state currency language tag role permission"
)
_ABOUT_PEOPLE = "note comment remark review message body bio biography feedback complaint payload birth born dob"
_CONTENT = (
    "template page article faq kbitem snippet menu banner announcement translation setting config configuration site "
    "workflow"
)
_ATTACHED = "revision version image media asset"  # Content can be shown without the rows of these that it refers to.
_PLACEHOLDER = r"\{\{.+\}\}|\{%.+%\}|<%.+%>|[%$]\{\w+\}|%\(\w+\)s"
_POSITIONS = "order ordering position sort rank weight sequence"
_MIN_SUBJECTS = 5
_MAX_LOOKUP_ROWS = 1_000
_SEEDING = 10 / (24 * 60)  # The rows of a migration are written within ten minutes, which are given in days.


@dataclass(frozen=True)
class Suggestions:
    """The private tables that seem not to be about people, by the evidence for that."""

    shared: set[str]  # the look-ups and catalogues that many subjects' rows refer to, and the tables above those
    content: set[str]  # the application's own pages, templates and settings
    others: set[str]  # those that only describe the above, were written at once, or are too small to learn from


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
    """Each column, as `table.column`, that those of these tables that are public would publish secrets in."""
    found = []
    for name in (name for name in database.public if name in frames):
        dropped = [column for column, options in database.tables[name].columns.items() if options.kind == "drop"]
        kept = with_text_labels(frames[name]).drop(columns=dropped, errors="ignore")
        found += [f"{name}.{column}" for column in secret_columns(kept)]
    return found


def public_personal_columns(database: Database, schemas: Mapping[str, Schema], frames: Frames) -> list[str]:
    """Each personal column of those of these tables that are public, as `table.column`."""
    return [
        f"{name}.{column}"
        for name in database.public
        if name in frames
        for column in personal_columns(schemas[name], with_text_labels(frames[name]))
    ]


def describe_secrets(columns: list[str]) -> str:
    """Say which columns `public_secrets` found."""
    return f"A public table is copied as it is, and these columns hold secrets: {', '.join(columns)}."


def describe_personal(columns: list[str]) -> str:
    """Say which columns `public_personal_columns` found."""
    return f"A public table is copied as it is, and these columns look personal: {', '.join(columns)}."


def content_tables(joins: JoinIndex, names: Collection[str]) -> set[str]:
    """Those of these tables that are named as content or settings, hold templates, or extend such a table's rows."""
    database, found = joins.database, set[str]()
    for name in (name for name in database.order if name in names and name != joins.subject):
        texts = (cells.head(_MAX_LOOKUP_ROWS) for _, cells in joins.frames[name].items() if is_text(cells))
        keys = (key for key in database.keys_from(name) if list(key.columns) == database.tables[name].primary_key)
        if (
            _ends_with_any(name, _CONTENT)
            or any(key.parent in found for key in keys)
            or any(cells.str.contains(_PLACEHOLDER, na=False).mean() > 0.5 for cells in texts)
        ):
            found.add(name)
    return found


def is_needless(joins: JoinIndex, key: ForeignKey, is_content: bool) -> bool:
    """Whether a table that is made public can lose a nullable key: it is empty, or only tells who made a row.

    Nor does it need one to the latest of the rows below it, such as a forum's last post.
    """
    is_of_people = key.parent == joins.subject or _ends_with_any(key.parent, PEOPLE)
    is_latest = has_word(key.columns[-1], "last latest") and key.child in joins.database.ancestors(key.parent)
    if (is_of_people and has_word(key.columns[-1], AGENTS)) or (is_latest and key.child != key.parent):
        return True
    is_empty = (is_of_people or not len(joins.frames[key.parent])) and not joins.counts(key).any()
    return is_empty or (is_content and _ends_with_any(key.parent, _ATTACHED))


def repeating_columns(schema: Schema, keys: Collection[str]) -> list[str]:
    """The columns that are named as facts of these keys' parents, as `last_post_on` is beside `last_post_id`."""
    stems = [words_of(key)[:-1] for key in keys if names_a_key(key) and len(words_of(key)) > 1]
    return [name for name in schema.names if any(words_of(name)[: len(stem)] == stem for stem in stems)]


def unpublishable_columns(schema: Schema, frame: pd.DataFrame) -> list[str]:
    """The columns of secrets and of contact details, which a few rows of settings can be published without."""
    if len(frame) > FEW_VALUES:
        return []
    contacts = schema.of_kind(*(kind for kind in _PERSONAL_KINDS if kind != "name"))
    return list(dict.fromkeys([*contacts, *secret_columns(frame[schema.names])]))


def suggest_public(joins: JoinIndex, schemas: Mapping[str, Schema], content: Collection[str]) -> Suggestions:
    """Find the private tables that may be public. None is empty, or seems to be about people.

    `schemas` may lack the tables without rows, and `content` is what `content_tables` gives.
    """
    database = joins.database
    impersonal = {
        name
        for name in database.private
        if len(joins.frames[name]) and _is_impersonal(joins, name, schemas[name], name in content)
    }
    families = [{name, *database.ancestors(name)}.difference(database.public) for name in database.private]
    families = [family for family in families if family <= impersonal]
    eligible = set[str]().union(*families)

    def with_ancestors(names: Iterator[str]) -> set[str]:
        return {member for name in names for member in (name, *database.ancestors(name))}

    shared = with_ancestors(name for name in eligible if _is_shared(joins, name))
    # A film's categories are reached only through a table that pairs the two.
    paired = {name for family in families if family & shared for name in family if _ends_with_any(name, _CATALOGUES)}
    shared |= with_ancestors(name for name in paired if _is_in_use(joins, name))
    found = with_ancestors(name for name in content if name in eligible).union(shared, database.public)
    for name in (name for name in database.order if name in eligible):
        parents = {key.parent for key in database.keys_from(name)} - {name}
        describes = parents - set(database.public)
        if parents <= found and (describes or joins.is_tiny(name) or _is_seeded(joins.frames[name], schemas[name])):
            found.add(name)
    own = eligible.intersection(content)
    return Suggestions((shared & eligible) - own, own, (found & eligible) - shared - own)


def _is_in_use(joins: JoinIndex, name: str) -> bool:
    return any(joins.counts(key).any() for key in joins.database.keys_to(name) if key.child != name)


def _is_seeded(frame: pd.DataFrame, schema: Schema) -> bool:
    """Whether a table looks as a migration wrote it: a short list of texts, of one time and with no measurements."""
    times = (column for column in schema.measured if column.kind in ("date", "datetime"))
    days = (pd.Series(column.to_numbers(frame[column.name]) / column.rule_unit) for column in times)
    numbers = (frame[name] for name in schema.of_kind("number", "decimal") if not has_word(name, _POSITIONS))
    texts = (frame[name] for name in schema.of_kind("text", "label", "category") if is_text(frame[name]))
    return (
        len(frame) <= _MAX_LOOKUP_ROWS
        and not any(cells.max() - cells.min() > _SEEDING for cells in days)
        and all(cells.nunique() <= FEW_VALUES for cells in numbers)
        and any(cells.nunique() > len(frame) / 2 for cells in texts)
    )


def _is_impersonal(joins: JoinIndex, name: str, schema: Schema, is_content: bool) -> bool:
    frame = joins.frames[name]
    # The only row of `workspaces` or `clients` is the application's default, which its code asks for by name.
    names_people = (len(frame) > 1 and _ends_with_any(name, _PRIVATE)) or any(
        has_word(key, PEOPLE) for key in schema.of_kind("id")
    )
    has_notes = _ends_with_any(name, _ABOUT_PEOPLE) or any(
        _ends_with_any(column, _ABOUT_PEOPLE) and frame[column].count() for column in schema.names
    )
    if name == joins.subject or names_people or (has_notes and not is_content) or _ends_with_any(name, _RECORDS):
        return False
    # Many a word is somebody's surname, but a column of people that is just called `name` has their full names.
    words = [column for column in schema.of_kind("name") if words_of(column) == ["name"]]
    words = [column for column in words if not _texts(frame[column]).str.contains(" ").any()]
    # A page or a template may give an address to write to. The run warns of it.
    personal = schema.of_kind(*_PERSONAL_KINDS) if is_content else personal_columns(schema, frame)
    return not (set(personal).difference(words) or secret_columns(frame[schema.names]))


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
