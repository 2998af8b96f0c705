"""Recognising columns that point at a person, by their names and by the look of their values."""

import pandas as pd

from tree_assets.tables.fake.words import faker_names
from tree_assets.tables.naming import ends_with, has_word, words_of
from tree_assets.tables.options import Kind

_ROLES = (
    "customer client user patient person employee member student subject account contact owner author buyer seller "
    "driver player passenger guest manager agent doctor teacher respondent participant applicant holder recipient"
)
_NAME_PARTS = "first last middle given family full maiden nick"
_NAME_WORDS = "surname forename firstname lastname fullname fname lname vorname nachname nombre apellido prenom"
_SECRETS = "ssn iban passport password username login uuid guid imei vin mrn"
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


def names_a_key(name: str) -> bool:
    """Whether a column is named like a key, such as `order_id`."""
    words = words_of(name)
    if ends_with(name, f"id key pk rownames {_SECRETS}") or words[:1] == ["id"] or words == ["unnamed"]:
        return True
    run_together = any(name.lower() == f"{thing}id" for thing in [*_ROLES.split(), "order", "row", "record", "case"])
    is_numbered = has_word(name, f"{_ROLES} card") and ends_with(name, "no nr number code")
    return run_together or is_numbered or words == ["subject"]


def names_a_person(name: str) -> bool:
    """Whether a key's name suggests that it identifies a person."""
    return has_word(name, f"{_ROLES} {_SECRETS}") or len(words_of(name)) == 1


def _holds_names(name: str, texts: pd.Series) -> bool:
    if has_word(name, _NAME_WORDS) or (ends_with(name, "name") and has_word(name, f"{_NAME_PARTS} {_ROLES}")):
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
    return bool(known.sum() >= 3 and known.mean() > (0.2 if has_word(name, f"{_ROLES} name") else 0.5))


def _most(texts: pd.Series, pattern: str) -> bool:
    return bool(texts.str.fullmatch(pattern).mean() > 0.7)
