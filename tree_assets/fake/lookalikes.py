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
    r"(bcrypt(_sha256)?\$)?\$2[abxy]?\$\d\d\$|(argon2)?\$argon2(id|i|d)\$v=\d+\$m=\d+,t=\d+,p=\d+\$|scrypt[$:][\d:]+\$"
    r"|\$(scrypt|apr1|[156y7PHS])\$|\{[A-Z]{3,4}\d*\}"
    r"|pbkdf2[_:]sha\d+[$:]\d+\$|SCRAM-SHA-256\$|(scrypt|argon2|bcrypt|sha1|md5)\$|eyJ|\\x|[sr]k_(live|test)_|whsec_"
    r"|gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|sk-|AKIA"
)
_UUID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_ALPHABETS = (string.digits, string.digits + "abcdef", string.digits + string.ascii_uppercase + string.ascii_lowercase)
_MIN_LENGTH, _MAX_LENGTH = 4, 200


def secret_form(secrets: pd.Series) -> KeyForm:
    """The form of a column of distinct secrets: their scheme, and each field's usual length and alphabet."""
    sample = sample_of(secrets)
    if sample.str.fullmatch(_UUID).mean() > 0.5:
        alphabets = [mark if mark == "-" else _ALPHABETS[1] for mark in "-".join("x" * n for n in (8, 4, 4, 4, 12))]
        return KeyForm("", alphabets, True, 0, 1)
    schemes = sample.map(_scheme)
    scheme = schemes.mode()[0]
    bodies = sample[schemes == scheme].str.slice(len(scheme))
    # An application parses a hash into fields, such as the salt. What has no scheme may be a password, and has none.
    mark = "." if scheme == "eyJ" else "$"
    marks = bodies.str.count(re.escape(mark)) * bool(scheme)
    count = int(marks.mode()[0])
    fields = bodies[marks == count].str.split(mark, regex=False, expand=True) if count else bodies.to_frame()
    alphabets = [alphabet for _, field in fields.items() for alphabet in (mark, *_field_form(field, not count))]
    return KeyForm("", [*scheme, *alphabets[1:]], True, 0, 1)


def _field_form(texts: pd.Series, is_whole: bool) -> list[str]:
    """The alphabet of each position of a secret's field."""
    length = np.clip(texts.str.len().quantile(0.5, "lower"), _MIN_LENGTH * is_whole, _MAX_LENGTH)
    fitting = (alphabet for alphabet in _ALPHABETS if texts.str.fullmatch(f"[{alphabet}]*").mean() > 0.9)
    return [next(fitting, _ALPHABETS[-1])] * int(length)


def secret_like(secret: str, rng: np.random.Generator) -> str:
    """Draw a secret with the same scheme, length and separators."""
    scheme = _scheme(secret)
    body, marks = secret[len(scheme) :], "." if scheme == "eyJ" else "$:"
    alphabet = next((characters for characters in _ALPHABETS if set(body) <= set(characters)), _ALPHABETS[-1])
    drawn = rng.choice(list(alphabet[1:]), max(len(body), _MIN_LENGTH))
    return scheme + "".join(
        old if old in marks else new for old, new in zip(body.ljust(len(drawn)), drawn, strict=True)
    )


def token_like(token: str, rng: np.random.Generator) -> str:
    """Draw a token, such as a UUID, with the same punctuation. It is hexadecimal if this one is."""
    alphabet = _ALPHABETS[2 if re.search(r"[^\W0-9a-f_]", token) else 1]
    return re.sub(r"[^\W_]", lambda _: alphabet[rng.integers(len(alphabet))], token)


def number_like(number: str, sort: str, rng: np.random.Generator) -> str:
    """A number with the same layout and the same first two characters. Cards and IBANs get valid check digits."""
    drawn = number[:2] + re.sub(r"[0-9]", lambda _: str(rng.integers(10)), number[2:])
    return with_luhn(drawn[:-1]) if sort == "card" else with_iban(drawn[:2] + drawn[4:]) if sort == "iban" else drawn


def _scheme(secret: str) -> str:
    return match[0] if (match := _SCHEME.match(secret)) else ""
