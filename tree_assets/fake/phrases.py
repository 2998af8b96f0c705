"""Inventing short texts of the same sort as a column's: street addresses, companies, places and job titles."""

import re
from collections import Counter
from typing import Any

import pandas as pd

from tree_assets.core.seeds import stream
from tree_assets.fake.locales import DEFAULT_LOCALE, name_lists, script_of
from tree_assets.fake.people import names_like
from tree_assets.fake.words import unused_values
from tree_assets.frames.columns import sample_of
from tree_assets.frames.naming import has_word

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
}
_CANDIDATES = 1_000
_MIN_VALUES = 5  # A word or a template in this many distinct values identifies nobody.
_SLOT = "…"


def are_organisations(texts: pd.Series) -> bool:
    """Whether these distinct texts are the names of companies or institutions."""
    return bool(texts.str.contains(_ORGANISATION, case=False).mean() > 0.15)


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


def invent_phrases(name: str, texts: pd.Series) -> list[str]:
    """Invent values of the sort that a column's texts or its name suggest. The list is empty if neither does."""
    distinct = sample_of(texts).drop_duplicates()
    provider = next((provider for provider, words in _PROVIDERS.items() if has_word(name, words)), None)
    if provider != "job" and (templates := _templates(distinct)):
        words = sorted(name_lists(_locale_by_script(distinct)).male_last)
        rng = stream(0, "phrases")
        pairs = zip(rng.choice(len(templates), 4 * _CANDIDATES), rng.choice(words, 4 * _CANDIDATES), strict=True)
        phrases = [templates[i].replace(_SLOT, word) for i, word in pairs]
    elif provider := "company" if are_organisations(distinct) and provider != "job" else provider:
        phrases = _faked(provider, _locale_by_script(distinct))
    else:
        return []
    for case, has_case in ((str.upper, distinct.str.isupper()), (str.lower, distinct.str.islower())):
        phrases = list(map(case, phrases)) if has_case.mean() > 0.9 else phrases
    return unused_values(phrases, texts)


def _templates(distinct: pd.Series) -> list[str]:
    """Find the templates that many proper names share, such as `… Airlines Inc.`, once for each name that has one."""
    names = [text.split() for text in distinct if text[:1].isupper() and not re.search(r"\d", text)]
    counts = Counter(word for words in names for word in set(words))
    common = {word for word, count in counts.items() if count >= max(_MIN_VALUES, 0.02 * len(names))}
    templates = [" ".join(word if word in common else _SLOT for word in words) for words in names]
    counts = Counter(re.sub(f"{_SLOT}( {_SLOT})+", _SLOT, template) for template in templates)
    usable = [t for t in counts.elements() if counts[t] >= _MIN_VALUES and t.count(_SLOT) == 1 and t != _SLOT]
    return sorted(usable) if len(usable) >= len(distinct) / 4 else []


def _locale_by_script(texts: pd.Series) -> str:
    return DEFAULT_LOCALE if script_of(texts.head(100)) == "LATIN" else names_like(texts).locale


def _faked(provider: str, locale: str) -> list[str]:
    from faker import Faker

    faker: Any = Faker(locale, use_weighting=False)
    faker.seed_instance(0)
    return [getattr(faker, provider)() for _ in range(_CANDIDATES)]
