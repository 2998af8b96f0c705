"""Random values in the format of a secret, a phone number or a personal number."""

import re
import string

import numpy as np
import pandas as pd

from tree_assets.fake.checksums import with_iban, with_luhn
from tree_assets.fake.keys import KeyForm
from tree_assets.frames.columns import sample_of

# These prefixes say only how a secret was made or who issued it, so they are kept.
_SCHEME = re.compile(
    r"\$2[abxy]?\$\d\d\$|\$argon2(id|i|d)\$v=\d+\$m=\d+,t=\d+,p=\d+\$|\$(scrypt|apr1|[156y7PHS])\$|\{[A-Z]{3,4}\d*\}"
    r"|pbkdf2[_:]sha\d+[$:]\d+\$|SCRAM-SHA-256\$|(scrypt|argon2|bcrypt|sha1|md5)\$|eyJ|\\x|[sr]k_(live|test)_|whsec_"
    r"|gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|sk-|AKIA"
)
_UUID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_ALPHABETS = (string.digits, string.digits + "abcdef", string.digits + string.ascii_uppercase + string.ascii_lowercase)
_MIN_LENGTH, _MAX_LENGTH = 4, 200


def secret_form(secrets: pd.Series) -> KeyForm:
    """The form of a column of distinct secrets: their scheme, their usual length, and whether they are digits."""
    sample = sample_of(secrets)
    if sample.str.fullmatch(_UUID).mean() > 0.5:
        alphabets = [mark if mark == "-" else _ALPHABETS[1] for mark in "-".join("x" * n for n in (8, 4, 4, 4, 12))]
        return KeyForm("", alphabets, True, 0, 1)
    schemes = sample.map(_scheme)
    scheme = schemes.mode()[0]
    bodies = sample[schemes == scheme].str.slice(len(scheme))
    length = np.clip(bodies.str.len().quantile(0.5, "lower"), _MIN_LENGTH, _MAX_LENGTH)
    fitting = (alphabet for alphabet in _ALPHABETS if bodies.str.fullmatch(f"[{alphabet}]*").mean() > 0.9)
    return KeyForm("", [*scheme, *[next(fitting, _ALPHABETS[-1])] * int(length)], True, 0, 1)


def secret_like(secret: str, rng: np.random.Generator) -> str:
    """Draw a secret with the same scheme, length and separators."""
    scheme = _scheme(secret)
    body, marks = secret[len(scheme) :], "." if scheme == "eyJ" else "$:"
    alphabet = next((characters for characters in _ALPHABETS if set(body) <= set(characters)), _ALPHABETS[-1])
    drawn = rng.choice(list(alphabet[1:]), max(len(body), _MIN_LENGTH))
    return scheme + "".join(
        old if old in marks else new for old, new in zip(body.ljust(len(drawn)), drawn, strict=True)
    )


def number_like(number: str, sort: str, rng: np.random.Generator) -> str:
    """A number with the same layout and the same first two characters. Cards and IBANs get valid check digits."""
    drawn = number[:2] + re.sub(r"[0-9]", lambda _: str(rng.integers(10)), number[2:])
    return with_luhn(drawn[:-1]) if sort == "card" else with_iban(drawn[:2] + drawn[4:]) if sort == "iban" else drawn


def _scheme(secret: str) -> str:
    return match[0] if (match := _SCHEME.match(secret)) else ""
