"""Inventing short texts of the same sort as a column's: street addresses, companies, places, titles and URLs."""

import math
import re
from collections import Counter
from functools import cache
from typing import Any

import pandas as pd

from tree_assets.core.seeds import stream
from tree_assets.fake.locales import DEFAULT_LOCALE, name_lists, script_of
from tree_assets.fake.locators import Locator, find_locator, invent_locators
from tree_assets.fake.people import names_like
from tree_assets.fake.words import random_half, unused_values
from tree_assets.frames.categorical import source_digest
from tree_assets.frames.columns import sample_of
from tree_assets.frames.mentions import are_among
from tree_assets.frames.naming import ends_with, has_word

STREETS = {
    "en_US": r"^\d+\pL?,? .*\b(?:st|street|rd|road|ave|avenue|lane|ln|drive|dr|blvd|boulevard|way|court|ct|place"
    r"|suite|apt)\b",
    "de_DE": r"(?:stra(?:ss|ß)e|str\.|weg|platz|allee|gasse|ring) \d",
    "nl_NL": r"(?:straat|laan|plein|gracht|singel|dreef) \d",
    "sv_SE": r"(?:gatan?|vägen|gränd|torget) \d",
    "no_NO": r"(?:veien|vegen|gaten?) \d",
    "fr_FR": r"^(?:\d+,? )?(?:rue|chemin|impasse|allée) |^\d+, (?:avenue|boulevard) ",
    "es_ES": r"^(?:calle|c\.|paseo|plaza|camino|avda\.) .*\d",
    "it_IT": r"^(?:via|viale|piazza|corso|vicolo|strada) .*\d",
    "pt_BR": r"^(?:rua|travessa|praça|rodovia) .*\d",
    "pl_PL": r"^(?:ul\.|ulica|aleja) .*\d",
    "ru_RU": r"(?:^| )(?:ул\.|улица|пер\.|проспект) .*\d",
    "zh_CN": r"[市区县].*[路街]|[路街][a-z]座|[路街]\d+号",
    "ja_JP": r"\d丁目",
}
_ORGANISATION = (
    r"(?:^|[ _])(?:inc|ltd|llc|llp|plc|corp|corporation|co|company|group|holdings?|gmbh|ag|s\.?a|bank|airlines?|"
    r"airways|airport|university|college|school|institute|hospital|clinic|center|centre|sons|services|systems|industries)\b"
)
# Faker's providers, and the words that name a column of each.
_PROVIDERS = {
    "job": "job occupation profession position designation emp",
    "city": "city town municipality hometown village birthplace",
    "company": "company employer organisation organization firm vendor supplier manufacturer merchant",
    "country": "country nation",
    "state": "state province region county",
    "color_name": "color colour",
    "name": "composer artist writer director actor creator",
    "language_name": "language",
}
# Faker's providers that the values themselves show, each with its locale and the pattern of its values.
_FORMS = {
    ("user_agent", DEFAULT_LOCALE): r"(Mozilla|Opera)/\d.*",
    ("hex_color", DEFAULT_LOCALE): r"#[0-9a-fA-F]{6}",
    ("timezone", DEFAULT_LOCALE): r"(Africa|America|Asia|Australia|Europe|Pacific)/[\w/-]+",
    ("mime_type", DEFAULT_LOCALE): r"(application|audio|image|text|video)/[\w.+-]+",
    ("postcode", "en_GB"): r"[A-Z]{1,2}\d[A-Z\d]? \d[A-Z]{2}",
    ("postcode", "en_CA"): r"[A-Z]\d[A-Z] \d[A-Z]\d",
}
_CLOSED = ("country", "state", "color_name", "language_name")
_JOB = r"\b(?:manager|engineer|officer|director|assistant|analyst|agent|representative|specialist|developer)\b"
_TITLES = "title name headline heading subject caption label summary topic"
_MAX_WORDS = 7  # Longer texts are prose.
_MIN_PHRASES = 10
_CANDIDATES = 1_000
_MIN_VALUES = 5  # A word or a template in this many distinct values identifies nobody.
_SLOT = "…"


def are_organisations(texts: pd.Series) -> bool:
    """Whether these distinct texts are the names of companies or institutions."""
    return bool(texts.str.contains(_ORGANISATION, case=False).mean() > 0.15)


def has_known_form(name: str, texts: pd.Series) -> bool:
    """Whether these texts are URLs, file names or the like, which have to be invented whole to be valid."""
    distinct = texts.drop_duplicates()
    return bool(_locator(name, distinct) or _form(distinct))


def invent_addresses(texts: pd.Series) -> list[str]:
    """Invent addresses in the country of `texts`, with a town if those have one. No street is a real one."""
    sample = sample_of(texts)
    hits = {locale: sample.str.contains(pattern, case=False).mean() for locale, pattern in STREETS.items()}
    locale = max(hits, key=hits.__getitem__) if max(hits.values()) > 0.2 else _locale_by_script(sample)
    has_town = sample.str.contains(r"[,\n].*\d{4}|^\d{4,}.*,|[市区県]").mean() > 0.5
    provider = "address" if has_town else "street_address"
    line_break = "\n" if sample.str.contains("\n").mean() > 0.5 else ", "
    addresses = (address.replace("\n", line_break) for address in _faked(provider, locale))
    return unused_values((a if re.search(r"\d", a) else f"{a} 1" for a in addresses), texts)


def invent_phrases(name: str, texts: pd.Series) -> tuple[list[str], bool]:
    """Invent values of the sort that a column's texts or its name suggest. The list is empty if neither does.

    Also tell whether the sort is closed, as countries are, so that a number after one would make it invalid.
    """
    distinct = sample_of(texts).drop_duplicates()
    if locator := _locator(name, distinct):
        return unused_values(invent_locators(locator, distinct, 4 * _CANDIDATES), texts), False
    if form := _form(distinct):
        faked = pd.Series(_faked(*form), dtype="str").drop_duplicates()
        unused = faked[faked.str.fullmatch(_FORMS[form]) & ~are_among(faked, texts)]
        return random_half(sorted(unused), source_digest([texts])), True
    provider = _provider(name, distinct)
    if not distinct.str.count(" ").mean() < _MAX_WORDS:
        return [], False
    if provider != "job" and (templates := _templates(distinct)):
        words = sorted(name_lists(_locale_by_script(distinct)).male_last)
        rng = stream(0, "phrases")
        pairs = zip(rng.choice(len(templates), 4 * _CANDIDATES), rng.choice(words, 4 * _CANDIDATES), strict=True)
        phrases, provider = [templates[i].replace(_SLOT, word) for i, word in pairs], None
    elif provider:
        phrases = [phrase[:1].upper() + phrase[1:] for phrase in _faked(provider, _locale_by_script(distinct))]
    else:
        return [], False
    for case, has_case in ((str.upper, distinct.str.isupper()), (str.lower, distinct.str.islower())):
        phrases = list(map(case, phrases)) if has_case.mean() > 0.9 else phrases
    longest = 10 * math.ceil(distinct.str.len().max() / 10)  # A longer one might not fit the column.
    short = [phrase for phrase in phrases if len(phrase) <= longest]
    phrases = unused_values(short if len(short) > len(phrases) / 4 else phrases, texts)
    return phrases if len(phrases) >= _MIN_PHRASES else [], provider in _CLOSED


def _provider(name: str, distinct: pd.Series) -> str | None:
    named = next((provider for provider, words in _PROVIDERS.items() if has_word(name, words)), None)
    if named == "job" or distinct.str.contains(_JOB, case=False).mean() > 0.5:
        return "job"
    if are_organisations(distinct):
        return "company"
    is_title = ends_with(name, _TITLES)
    return named or (None if not is_title else "catch_phrase" if distinct.str.contains(" ").mean() > 0.5 else "word")


def _locator(name: str, distinct: pd.Series) -> Locator | None:
    is_named = ends_with(name, "slug subdomain") and distinct.str.fullmatch(r"[\w-]*").all() and len(distinct)
    return find_locator(distinct) or ("slug" if is_named else None)


def _form(distinct: pd.Series) -> tuple[str, str] | None:
    texts = distinct[distinct != ""].head(200)
    return next(
        (form for form, pattern in _FORMS.items() if len(texts) and texts.str.fullmatch(pattern).mean() > 0.7), None
    )


def _templates(distinct: pd.Series) -> list[str]:
    """Find the templates that many proper names share, such as `… Airlines Inc.`, once for each name that has one."""
    names = [text.split() for text in distinct if text[:1].isupper() and not re.search(r"[\d:]", text)]
    counts = Counter(word for words in names for word in set(words))
    common = {word for word, count in counts.items() if count >= max(_MIN_VALUES, 0.02 * len(names))}
    templates = [" ".join(word if word in common else _SLOT for word in words) for words in names]
    counts = Counter(re.sub(f"{_SLOT}( {_SLOT})+", _SLOT, template) for template in templates)
    usable = [t for t in counts.elements() if counts[t] >= _MIN_VALUES and t.count(_SLOT) == 1 and t != _SLOT]
    return sorted(usable) if len(usable) >= len(distinct) / 4 else []


def _locale_by_script(texts: pd.Series) -> str:
    return DEFAULT_LOCALE if script_of(texts.head(100)) == "LATIN" else names_like(texts).locale


@cache
def _faked(provider: str, locale: str) -> list[str]:
    from faker import Faker

    faker: Any = Faker(locale, use_weighting=False)
    faker.seed_instance(0)
    if not hasattr(faker, provider):  # Not every locale has states.
        return _faked(provider, DEFAULT_LOCALE)
    return [getattr(faker, provider)() for _ in range(_CANDIDATES)]
