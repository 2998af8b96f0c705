"""Faker's lists of names for each locale, and the locale that a column's words come from."""

import math
import pkgutil
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import import_module

import numpy as np

DEFAULT_LOCALE = "en_US"
_ALL_WORDS = 1_000_000  # a rough count of the words that are in no list
_UNSPACED = r"[぀-ヿ一-鿿가-힯]{2,}"  # Chinese, Japanese and Korean put no space in a name.


@dataclass(frozen=True)
class NameLists:
    """The one-word names of a locale. If it has no separate lists for men and women, both get the same."""

    locale: str
    male_first: frozenset[str]
    female_first: frozenset[str]
    male_last: frozenset[str]
    female_last: frozenset[str]

    @cached_property
    def first(self) -> frozenset[str]:
        """All first names, in lower case."""
        return frozenset(map(str.lower, self.male_first | self.female_first))

    @cached_property
    def last(self) -> frozenset[str]:
        """All last names, in lower case."""
        return frozenset(map(str.lower, self.male_last | self.female_last))

    @cached_property
    def script(self) -> str:
        """Such as LATIN, CYRILLIC or CJK."""
        return script_of(sorted(self.last)[::5])


@cache
def name_lists(locale: str) -> NameLists:
    """The names of a locale such as `de_DE`."""
    provider = import_module(f"faker.providers.person.{locale}").Provider

    def names(*attributes: str) -> frozenset[str]:
        lists = (getattr(provider, attribute, None) for attribute in attributes)
        found = next((listed for listed in lists if isinstance(listed, Collection) and len(listed) > 2), ())
        return frozenset(
            name for name in found if name.isalpha() or all(unicodedata.category(c)[0] in "LM" for c in name)
        )

    def by_sex(part: str) -> tuple[frozenset[str], frozenset[str]]:
        male, female = (
            names(f"{part}_names_{sex}", f"{sex}_{part}_names", f"{part}_names") for sex in ("male", "female")
        )
        return male or female, female or male

    return NameLists(locale, *by_sex("first"), *by_sex("last"))


def are_listed(words: Iterable[str], *lists: frozenset[str]) -> np.ndarray:
    """Mask the words that are in any of these lists. `Series.isin` would convert every name of a list on each call."""
    return np.array([any(word in names for names in lists) for word in words], bool)


@cache
def all_name_lists() -> list[NameLists]:
    """The names of every locale that has both first and last names."""
    modules = pkgutil.iter_modules(import_module("faker.providers.person").__path__)
    return [lists for module in modules if (lists := name_lists(module.name)).first and lists.last]


def likeliest_names(words: Collection[str]) -> NameLists:
    """Choose the locale whose names best explain these lower-case words, among the locales with their script."""
    script, distinct = script_of(words), set(words)

    def log_likelihood_ratio(lists: NameLists) -> float:
        hits = len(distinct & lists.first | distinct & lists.last)
        return hits * math.log(_ALL_WORDS / (len(lists.first) + len(lists.last)))

    default = name_lists(DEFAULT_LOCALE)
    best = max(
        (lists for lists in all_name_lists() if lists.script == script), key=log_likelihood_ratio, default=default
    )
    is_by_chance = log_likelihood_ratio(best) < max(len(distinct) / 2, 1.2 * log_likelihood_ratio(default))
    return default if script == default.script and is_by_chance else best


def script_of(texts: Iterable[str]) -> str:
    """The script of most of their letters."""
    letters = Counter(character for text in texts for character in text if character.isalpha())
    scripts: Counter[str] = Counter()
    for letter, count in letters.items():
        scripts[unicodedata.name(letter, "LATIN").partition(" ")[0]] += count
    return scripts.most_common(1)[0][0] if scripts else "LATIN"


def name_parts(text: str) -> list[str]:
    """Split a text into lower-case words. A word in a script without spaces also gives its prefixes and suffixes."""
    words = [word for word in re.split(r"[\s\d!-/:-@\[-`{-~’]+", text.lower()) if word]
    if text.isascii():
        return words
    unspaced = [word for word in words if re.fullmatch(_UNSPACED, word)]
    return words + [part for word in unspaced for cut in (1, 2, 3) for part in (word[:cut], word[cut:]) if part]
