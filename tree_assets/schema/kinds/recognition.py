"""Recognising columns that point at a person, by their values. A column's name lowers the evidence needed."""

import re
from functools import cache
from hashlib import sha256

import numpy as np
import pandas as pd

from tree_assets.fake.checksums import find_checksum
from tree_assets.fake.locales import all_name_lists, are_listed, name_lists, name_parts
from tree_assets.fake.networks import NETWORK_ADDRESS
from tree_assets.fake.people import names_like
from tree_assets.fake.phrases import STREETS, are_organisations
from tree_assets.frames.columns import sample_of
from tree_assets.frames.naming import MEASURES, NAME_PARTS, PEOPLE, THINGS, ends_with, has_word, words_of
from tree_assets.schema.kinds.personal import HONORIFIC, given_names
from tree_assets.schema.options import Kind

FEW_VALUES = 12
_MAX_VALUES = 500
_NAME_WORDS = "surname forename firstname lastname fullname fname lname vorname nachname nombre apellido prenom"
_LOGINS = "username login handle nickname screenname alias"
_AMBIGUOUS_ROLES = "account subject contact family household provider operator"  # These may also name a category.
_EMAIL = r"[^@\s]+@[^@\s]+\.\pL{2,}"
_PHONE = r"[+(]?\d[\d ()./-]{7,}\d( ?x\d+)?"
_PHONE_MARKS = r"^\+|\(\d+\)|^0\d+[ ./-]\d+[ .-]?\d{2}|^(?:1[ .-])?\d{3}[ .-]\d{3}[ .-]\d{4}"
_PERSONAL_NUMBER = rf"{NETWORK_ADDRESS}|\d{{3}}-\d\d-\d{{4}}|(\d{{4}}[ -]){{3}}\d{{4}}|[A-Z]{{2}}\d\d[A-Z\d ]{{11,}}"
_WORDS_OF_A_NAME = r"\pL[\pL\pM.'’-]*(,? [\pL\pM.'’\"()-]+){0,7}"
_RANDOM_KEY = r"[a-z]{1,8}_[A-Za-z0-9]*[a-z][A-Z]+[a-z0-9]{1,3}[A-Z][A-Za-z0-9]*"  # such as Stripe's cus_FVyCjLCCuSmh
_LOGIN = r"@?\pL[\pL\d]*([._-][\pL\d]+)*"

# Each fit and check below a table asks again, and the patterns take long to compile. A digest keeps no real value here.
_known_kinds: dict[bytes, Kind | None] = {}


def personal_kind(name: str, texts: pd.Series) -> Kind | None:
    """The kind of personal data that a sample of texts holds, or None."""
    texts = texts.drop_duplicates().head(_MAX_VALUES)
    key = sha256(repr((name, texts.tolist())).encode()).digest()
    if key not in _known_kinds:
        _known_kinds[key] = _personal_kind(name, texts.str.strip())
    return _known_kinds[key]


def _personal_kind(name: str, texts: pd.Series) -> Kind | None:
    if texts.str.fullmatch(_EMAIL).mean() > 0.3:
        return "email"
    if _are_phones(name, texts):
        return "phone"
    if _most(texts, _PERSONAL_NUMBER) or find_checksum(texts) in ("luhn", "iban"):
        return "id"  # IP addresses, social security, card and bank numbers
    is_line = re.search(r"(?i)line_?[12]$", name) and texts.str.contains(r"\d\pL?,? \pL|\pL \d").mean() > 0.5
    is_place = (is_line or ends_with(name, "address addr street adresse")) and texts.str.contains(
        r"[^!-~]"
    ).mean() > 0.5
    if (is_place and (len(texts) > FEW_VALUES or _most(texts, r"(?s).*\d.*"))) or _are_streets(texts):
        return "address"
    if are_organisations(texts):
        return None
    if len(texts) >= 3 and _most(texts, _RANDOM_KEY):
        return "id"
    if _are_usernames(name, texts):
        return "username"
    if _most(texts, _WORDS_OF_A_NAME) and (kind := _name_kind(name, texts)):
        return kind
    is_person = _names_a_role(name) and len(texts) >= 5
    return "id" if is_person and _most(texts, r"\pL\S*\d\pL?|0\d+") else None


def are_full_names(name: str, texts: pd.Series) -> pd.Series:
    """Mask the distinct texts that are people's full names, if the column clearly holds such names."""
    is_shaped = texts.str.fullmatch(_WORDS_OF_A_NAME) & texts.str.contains(" ")
    shaped = sample_of(texts[is_shaped]).head(_MAX_VALUES)
    if not len(shaped) or are_organisations(shaped):
        return is_shaped & False
    lists, english = names_like(shaped), name_lists("en")
    first, last = lists.first | english.first, lists.last | english.last
    parts = [name_parts(" ".join(reversed(text.split(",")))) for text in shaped]
    has_first, has_last = np.array([(words[0] in first, words[-1] in last) for words in parts]).T
    has_title = shaped.str.contains(HONORIFIC).to_numpy()
    stem = " ".join(word for word in words_of(name) if word not in ("name", "full"))
    if _names_a_role(stem) or has_word(name, _NAME_WORDS):
        return is_shaped & ((has_title | has_first | has_last).mean() >= 0.5)
    is_known = has_title | (has_first & has_last)
    return is_shaped & (is_known.sum() >= 2 and is_known.mean() > 0.5 and not has_word(name, THINGS))


def _are_phones(name: str, texts: pd.Series) -> bool:
    is_named = has_word(name, "phone telephone tel mobile cell fax telefon") and not has_word(name, MEASURES)
    digits = texts.str.count(r"\d")
    if not (digits >= 6).mean() > 0.5:
        return False
    # Bare numbers that differ in length are amounts, whatever the column is called.
    is_amount = _most(texts, r"[1-9][\d,]*(\.\d\d?)?") and digits.value_counts(normalize=True).iloc[0] < 0.6
    return (is_named and not is_amount) or (
        _most(texts, _PHONE) and digits.median() >= 9 and texts.str.contains(_PHONE_MARKS).mean() > 0.3
    )


def _are_streets(texts: pd.Series) -> bool:
    return bool(texts.str.contains("|".join(STREETS.values()), case=False).mean() > 0.5)


def _are_usernames(name: str, texts: pd.Series) -> bool:
    if len(texts) < 3 or not _most(texts, _LOGIN) or _most(texts, r"\pL{0,3}[-_]?\d+\pL?|\p{Lu}\PL*\p{Lu}.*\d.*"):
        return False
    if ends_with(name, _LOGINS) or words_of(name)[-2:] in (["user", "name"], ["screen", "name"]):
        return len(texts) > FEW_VALUES or not ends_with(name, "login handle alias") or _like_usernames(texts) > 0.3
    if _most(texts, r"\p{Lu}[\p{Ll}-]+|[\p{Lu}-]+|\p{Lo}+"):  # Plain words may be names.
        return False
    is_role = _names_a_role(name)
    if (is_role and len(texts) > FEW_VALUES and not _most(texts, r"\pL+[-_]?\d+")) or _most(texts, "@.*"):
        return True
    if len(texts) > FEW_VALUES and texts.str.fullmatch(r"\p{Ll}{2,}\.\p{Ll}{2,}\d*").mean() > 0.9:
        # Domains and file names have this form too, but few endings.
        return texts.str.replace(r".*\.", "", regex=True).value_counts(normalize=True).iloc[0] < 0.3
    return (is_role or len(texts) >= 5) and _like_usernames(texts) > (0.3 if is_role else 0.5)


def _like_usernames(texts: pd.Series) -> float:
    """The fraction that are a first name and something more, or an initial or first name and a last name."""
    english, (first, last) = name_lists("en_US"), _names_anywhere()

    def is_like(text: str) -> bool:
        head, *rest = name_parts(text)
        if rest:
            is_reversed = head in english.last and rest[-1] in english.first
            return head in english.first or is_reversed or ((len(head) == 1 or head in first) and rest[-1] in last)
        cuts = (cut for cut in range(1, len(head) - 3) if cut == 1 or head[:cut] in english.first)
        return any(head[cut:] in english.last for cut in cuts) or (head in english.first and text[-1].isdigit())

    return float(np.mean([bool(re.search(r"[^\W\d_]", text)) and is_like(text) for text in texts]))


def _name_kind(name: str, texts: pd.Series) -> Kind | None:
    """Recognise people's names. A column that is named like one, but holds no known names, is invented as text."""
    is_reversed = words_of(name)[-2:-1] == ["name"] and ends_with(name, NAME_PARTS)  # as in `name_last`
    is_qualified = ends_with(name, "name") and has_word(name, f"{NAME_PARTS} {PEOPLE}")
    if has_word(name, _NAME_WORDS) or is_qualified or is_reversed:
        return "name"
    is_part = name.rpartition(".")[2].lower() in ("first", "last")
    is_bare_last = words_of(name) == ["last"] and len(texts) > FEW_VALUES
    if is_bare_last and are_listed(texts.str.lower(), _names_anywhere()[1]).mean() > 0.5:
        return "name"
    is_named = words_of(name) == ["name"] or ((is_part or _names_a_role(name)) and len(texts) > FEW_VALUES)
    if is_named and texts.str.match(r"[\p{Lu}\p{Lo}]").mean() > 0.9:
        if _share_a_noun(texts) or _most(texts, r"\S+ \p{Ll}{3,} .+"):  # `Can add user` is a phrase.
            return None
        first, last = _names_anywhere()
        is_known = [not (first.isdisjoint(words) and last.isdisjoint(words)) for words in map(name_parts, texts)]
        return "name" if np.mean(is_known) > 0.5 else None if is_part else "text"
    if len(texts) < (3 if texts.str.contains(" ").mean() > 0.5 else 10):
        return None
    is_hinted = has_word(name, f"{PEOPLE} name") and not has_word(name, THINGS)
    return "name" if _are_names(texts, 0.2 if is_hinted else 0.5) else None


def _are_names(texts: pd.Series, fraction: float) -> bool:
    """Whether `fraction` of the texts begin with a first name, or most have a title, or both parts of a name."""
    lists = names_like(texts)
    known = are_listed(given_names(texts, "last, first").drop_duplicates(), lists.first, name_lists("en").first)
    if (known.sum() >= 3 and known.mean() > fraction) or texts.str.contains(HONORIFIC).mean() > 0.5:
        return True
    parts = (words for words in map(name_parts, texts) if len(words) > 1)
    return sum(not (lists.first.isdisjoint(words) or lists.last.isdisjoint(words)) for words in parts) > len(texts) / 2


def _share_a_noun(texts: pd.Series) -> bool:
    """Whether many of the texts end in one of a few words that are no one's name, as `Red Lake` and `Elk Lake` do."""
    endings = texts[texts.str.contains(" ") & ~texts.str.contains(",")].str.replace(r".* ", "", regex=True).str.lower()
    counts = endings[~are_listed(endings, _names_anywhere()[0], names_like(texts).last)].value_counts()
    return bool(counts[counts >= max(3, len(texts) / 20)].sum() > len(texts) / 3)


def _names_a_role(name: str) -> bool:
    return ends_with(name, PEOPLE) and not ends_with(name, _AMBIGUOUS_ROLES)


@cache
def _names_anywhere() -> tuple[frozenset[str], frozenset[str]]:
    every = all_name_lists()
    return frozenset().union(*(lists.first for lists in every)), frozenset().union(*(lists.last for lists in every))


def _most(texts: pd.Series, pattern: str) -> bool:
    return bool(texts.str.fullmatch(pattern).mean() > 0.7)
