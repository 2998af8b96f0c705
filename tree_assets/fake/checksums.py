"""New keys that are valid for what they are: card numbers, IBANs and barcodes."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pandas as pd
from faker.utils.checksums import calculate_luhn

from tree_assets.fake.keys import KeyForm
from tree_assets.fake.shuffle import weighted_choices
from tree_assets.frames.columns import sample_of

Checksum = Literal["luhn", "iban", "ean"]
_MIN_KEYS = 5
_PREFIX = 2  # the length of a card's network prefix, or of an IBAN's country code


def _digits(text: str) -> str:
    """The text's digits, with A to Z as 10 to 35."""
    return "".join(str(int(character, 36)) for character in text if character.isalnum())


def with_luhn(payload: str) -> str:
    """A card number, with its check digit appended."""
    return payload + str(calculate_luhn(int(_digits(payload))))


def _with_ean(payload: str) -> str:
    weighted = sum(int(digit) * (1 if i % 2 else 3) for i, digit in enumerate(reversed(_digits(payload))))
    return payload + str(-weighted % 10)


def with_iban(payload: str) -> str:
    """An IBAN, with its check digits put in after the country."""
    country, account = payload[:2], payload[2:]
    return f"{country}{98 - int(_digits(account + country + '00')) % 97:02}{account}"


# For each checksum: the pattern of a key, a pattern that removes its check digits, and the function that adds them.
_SCHEMES: dict[Checksum, tuple[str, str, Callable[[str], str]]] = {
    "luhn": (r"[0-9][0-9 -]{7,22}[0-9]", r"^(.*).()$", with_luhn),
    "iban": (r"[A-Z]{2}[0-9]{2}[A-Z0-9 ]{11,38}", r"^(..)..(.*)$", with_iban),
    "ean": (r"[0-9][0-9 -]{10,15}[0-9]", r"^(.*).()$", _with_ean),
}


def find_checksum(texts: pd.Series) -> Checksum | None:
    """Find the checksum that most of these texts satisfy. One random number in ten would satisfy it by chance."""
    keys = sample_of(texts).drop_duplicates().head(100)
    for checksum, (pattern, check_digits, complete) in _SCHEMES.items():
        alike = keys[keys.str.fullmatch(pattern)]
        valid = sum(complete(re.sub(check_digits, r"\1\2", key)) == key for key in alike)
        if valid >= max(_MIN_KEYS, 0.8 * len(keys)):
            return checksum
    return None


@dataclass(frozen=True)
class CheckedKeys:
    """Keys with check digits. Their payloads avoid those of the real keys, so the whole keys do too."""

    checksum: Checksum
    prefixes: list[str]
    forms: list[KeyForm]  # for each prefix, the form of the rest of the payload
    weights: list[int]

    @classmethod
    def fit(cls, texts: pd.Series, checksum: Checksum, others: Callable[[], Iterable[pd.Series]] = tuple) -> Self:
        """Fit a form for each common network or country. Each call of `others` yields more keys to avoid."""
        pattern, check_digits, _ = _SCHEMES[checksum]

        def payloads_of(keys: pd.Series) -> pd.Series:
            return keys[keys.str.fullmatch(pattern)].drop_duplicates().str.replace(check_digits, r"\1\2", regex=True)

        def rests(payloads: pd.Series, prefix: str) -> pd.Series:
            return payloads[payloads.str.startswith(prefix)].str.slice(_PREFIX)

        payloads = payloads_of(texts)
        prefixes = payloads.str.slice(0, _PREFIX)
        counts = prefixes.value_counts()
        counts = counts[counts >= min(_MIN_KEYS, counts.max())].sort_index()
        forms = [
            KeyForm.fit(
                rests(payloads, prefix),
                counting=False,
                fixed_width=True,
                others=(rests(payloads_of(keys.astype("str")), prefix) for keys in others()),
            )
            for prefix in counts.index
        ]
        return cls(checksum, list(counts.index), forms, counts.tolist())

    def keys(self, groups: np.ndarray, seed: int) -> pd.Series:
        """A valid key for each group number. Distinct groups get distinct keys."""
        chosen = weighted_choices(groups, self.weights, seed, "prefix")
        payloads = np.empty(len(groups), object)
        for i in np.unique(chosen):
            payloads[chosen == i] = self.prefixes[i] + self.forms[i].keys(groups[chosen == i], seed)
        return pd.Series(list(map(_SCHEMES[self.checksum][2], payloads)), dtype="str")
