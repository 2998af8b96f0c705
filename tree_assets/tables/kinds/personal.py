"""Recognising columns that point at a person, by their names and by the look of their values."""

import pandas as pd

from tree_assets.tables.fake.words import faker_names
from tree_assets.tables.naming import PEOPLE, ends_with, has_word, words_of
from tree_assets.tables.options import Kind

_NAME_PARTS = "first last middle given family full maiden nick"
_NAME_WORDS = "surname forename firstname lastname fullname fname lname vorname nachname nombre apellido prenom"
_EMAIL = r"[^@\s]+@[^@\s]+\.\pL{2,}"
_PHONE = r"\+\d[\d ().-]{7,}\d|(1[ .-])?\(?\d{3}\)?[ .-]?\d{3}[ .-]\d{4}( ?x\d+)?"
_STREET = (
    r"(?i)^\d+\pL?,? .*\b(st|street|rd|road|ave|avenue|lane|ln|drive|dr|blvd|boulevard|way|court|ct|place|suite|apt)\b"
    r"|\pL(stra(ss|ß)e|str\.|weg|gata|gatan|veien|straat) \d"
)
_WORDS_OF_A_NAME = r"\pL[\pL.'’-]*(,? [\pL.'’\"()-]+){0,7}"


def personal_kind(name: str, texts: pd.Series) -> Kind | None:
    """The kind of personal data that a sample of texts holds, or None."""
    texts = texts.drop_duplicates()
    if texts.str.fullmatch(_EMAIL).mean() > 0.3:
        return "email"
    has_digits = (texts.str.count(r"\d") >= 6).mean() > 0.5
    if has_digits and (has_word(name, "phone telephone tel mobile cell fax telefon") or _most(texts, _PHONE)):
        return "phone"
    if _most(texts, r"(\d{1,3}\.){3}\d{1,3}|\d{3}-\d\d-\d{4}|(\d{4}[ -]){3}\d{4}|[A-Z]{2}\d\d[A-Z\d ]{11,}"):
        return "id"  # IP addresses, social security, card and bank numbers
    is_place = ends_with(name, "address addr street adresse") and texts.str.contains(" ").mean() > 0.5
    if is_place or texts.str.contains(_STREET).mean() > 0.5:
        return "address"
    return "name" if _holds_names(name, texts) else None


def _holds_names(name: str, texts: pd.Series) -> bool:
    if has_word(name, _NAME_WORDS) or (ends_with(name, "name") and has_word(name, f"{_NAME_PARTS} {PEOPLE}")):
        return True
    if not _most(texts, _WORDS_OF_A_NAME):
        return False
    if words_of(name) == ["name"] and texts.str.match(r"[\p{Lu}\p{Lo}]").mean() > 0.9:
        return True
    is_full = texts.str.contains(" ").mean() > 0.5
    if len(texts) < (3 if is_full else 10):
        return False
    first_words = texts.str.replace(r"^.*, |^(?i:mr|mrs|ms|miss|dr)\.? ", "", regex=True).str.replace(
        r" .*", "", regex=True
    )
    known = first_words.drop_duplicates().str.capitalize().isin(faker_names("first_names"))
    return bool(known.sum() >= 3 and known.mean() > (0.2 if has_word(name, f"{PEOPLE} name") else 0.5))


def _most(texts: pd.Series, pattern: str) -> bool:
    return bool(texts.str.fullmatch(pattern).mean() > 0.7)
