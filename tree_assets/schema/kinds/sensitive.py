"""Finding email addresses, phone numbers and secrets, wherever they stand in a text."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from faker.utils.checksums import luhn_checksum

from tree_assets.frames.columns import sample_of
from tree_assets.frames.dtypes import is_text, to_text, unboxed
from tree_assets.frames.naming import words_of

Sort = Literal["email", "phone", "card", "iban", "ssn", "secret", "name", "username", "address"]


class Span(NamedTuple):
    """Where a sensitive value stands in a text."""

    start: int
    end: int
    sort: Sort


@dataclass(frozen=True)
class _Pattern:
    """How to find one sort of value. No repeat in `exact` can be entered twice, so it takes linear time."""

    sort: Sort
    rough: str  # Arrow tries this first. It matches every text that `exact` does.
    exact: str  # The value is its last group that matched, or else the whole match.
    is_valid: Callable[[str], bool] = bool


def _digits(text: str) -> str:
    return re.sub(r"[^0-9]", "", text)


def _is_iban(text: str) -> bool:
    plain = text.replace(" ", "")
    return len(plain) >= 15 and int("".join(str(int(character, 36)) for character in plain[4:] + plain[:4])) % 97 == 1


def _is_card(text: str) -> bool:
    digits = _digits(text)
    return len(digits) == (15 if digits[:2] in ("34", "37") else 16) and luhn_checksum(int(digits)) == 0


def _is_phone(text: str) -> bool:
    is_number_or_date = re.fullmatch(r"\+?\d+\.\d+|(\d{1,3}\.){3}\d{1,3}|\d\d([./-])\d\d\2\d{4}\b.*", text)
    return (10 if text[0] == "0" else 8) <= len(_digits(text)) <= 15 and not is_number_or_date


# JSON writes a line break as `\n`, so a value may follow that letter.
_START = r"(?:(?<![A-Za-z0-9_\\])|(?<=\\[nrt]))"
_NUMBER_START = rf"{_START}(?<![A-Za-z0-9]-)(?<![0-9][.:])"
_NUMBER_END = r"(?![A-WYZa-df-wyz0-9_]|[-.:][0-9])"
_HASH = (
    r"\$(?:2[abxy]?\$\d\d|argon2(?:id|i|d)|scrypt|pbkdf2[a-z0-9-]{0,9}|apr1|[156y7])\$[A-Za-z0-9./+=,$-]{20,}"
    r"|\$[PHS]\$[A-Za-z0-9./]{31,}|\{S?(?:SHA|MD5)\d{0,3}\}[A-Za-z0-9+/=]{20,}|SCRAM-SHA-256\$[A-Za-z0-9+/=:$]{40,}"
    r"|(?:pbkdf2|scrypt|argon2|bcrypt|sha1|md5)[a-z0-9_:]{0,24}\$[A-Za-z0-9./+=,$_-]{20,}"
)
_API_KEY = (
    r"(?:[sr]k_(?:live|test)_|whsec_|gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|shp(?:at|ss|ca)_|npm_|hf_|pypi-|sk-"
    r"|AIza|ya29\.|SG\.)[A-Za-z0-9_-]{16,}(?:\.[A-Za-z0-9_-]{16,})?|(?:AKIA|ASIA)[A-Z0-9]{16}"
)
_SECRET_WORD = r"(?i:password|passwd|pwd|secret|token|api[_-]?key)"
_PHONE = (
    r"\+[1-9][0-9]{0,14}(?:[ .-]?\([0-9]{1,4}\)[ .-]?[0-9]{1,8})?(?:[ ./-][0-9]{1,10}){0,6}"
    r"|\([0-9]{2,5}\)[ .-]?[0-9]{3,5}[ .-]?[0-9]{3,5}"
    r"|(?:(?:00)?1[ .-])?(?:[0-9]{3}-[0-9]{3}-|[0-9]{3}\.[0-9]{3}\.|[2-9][0-9]{2} [0-9]{3}[ -])[0-9]{4}"
    r"|0[1-9](?:[ .][0-9]{2}){4}|0[1-9][0-9]{0,3}(?:[ /-][0-9]{6,8}|[ -][0-9]{3,4}[ -][0-9]{3,4})"
)
_PHONE_WORD = r"(?i:phone|tel|mobile|fax|call|whatsapp)[\"']?[.:=]? {0,2}[\"']?"
_NOT_A_FILE = r"(?!(?:png|jpe?g|gif|svg|webp)\b)"
_ESCAPE = r"\\u[0-9a-f]{4}"  # JSON may write a letter so.
_LOCAL_PART = rf"(?:\w|{_ESCAPE})(?:[\w.%+-]|(?<=\w)'|{_ESCAPE}){{0,63}}+"
_DOMAIN = rf"(?:(?:[\w-]|{_ESCAPE}){{1,63}}+\.){{1,8}}{_NOT_A_FILE}[^\W\d_]{{2,24}}"

# Where two overlap, the earlier in this list wins.
_PATTERNS = [
    _Pattern("secret", "PRIVATE KEY", r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,9}-----((?:[^-]|-(?!-)){16,})"),
    _Pattern("secret", r"://[^\s/:@]*:[^\s/@]+@", r"://([^\s/:@]{0,64}:[^\s/@]{1,128})@"),
    _Pattern("secret", _HASH, _HASH),
    _Pattern("secret", "eyJ", r"(?:(?<![\w-])|(?<=\\[nrt]))eyJ[\w-]{8,}+\.[\w-]{2,}+\.[\w-]*"),
    _Pattern("secret", _API_KEY, f"{_START}(?:{_API_KEY})", lambda key: bool(re.search("[A-Z]|[0-9a-f]{16}", key))),
    _Pattern(
        "secret",
        rf"{_SECRET_WORD}[\"'=]|Bearer ",
        rf"{_SECRET_WORD}(?:=|[\"']: ?[\"'])([^\s\"'&;,<>\\]{{6,}})|Bearer ([\w.~+/=-]{{16,}})",
    ),
    _Pattern(
        "email",
        r"[^\s@]@[^\s@]+\.",
        rf"(?:(?<![\w\\])|(?<=\\[nrt])){_LOCAL_PART}@{_DOMAIN}",
    ),
    _Pattern(
        "iban",
        r"[A-Z]{2}[0-9]{2} ?[A-Z0-9]{4} ?[A-Z0-9]{4}",
        rf"{_START}[A-Z]{{2}}[0-9]{{2}}(?:[A-Z0-9]{{11,30}}|(?: [A-Z0-9]{{4}}){{2,7}}(?: [A-Z0-9]{{1,3}})?)\b",
        _is_iban,
    ),
    _Pattern(
        "card",
        r"[2-6](?:[ -]?[0-9]){14}",
        rf"{_NUMBER_START}(?:4[0-9]|5[1-5]|2[2-7]|3[457]|6[025])[0-9]{{2}}"
        rf"(?:[0-9]{{11,12}}|(?:[ -][0-9]{{4}}){{3}}|[ -][0-9]{{6}}[ -][0-9]{{5}})(?![A-Za-z]){_NUMBER_END}",
        _is_card,
    ),
    _Pattern("ssn", r"[0-9]{3}-[0-9]{2}-[0-9]{4}", rf"{_NUMBER_START}[0-9]{{3}}-[0-9]{{2}}-[0-9]{{4}}{_NUMBER_END}"),
    _Pattern("phone", _PHONE, rf"{_NUMBER_START}(?:{_PHONE}){_NUMBER_END}", _is_phone),
    _Pattern(
        "phone",
        rf"{_PHONE_WORD}[0-9]",
        rf"{_START}{_PHONE_WORD}(?![0-9]{{4}}-[01][0-9]-)([0-9](?:[ -]?[0-9]){{7,13}}){_NUMBER_END}",
        _is_phone,
    ),
]
_COMPILED = [re.compile(pattern.exact) for pattern in _PATTERNS]
_BYTES = r"^\\x(?:[0-9a-f]{2})+$"

_PASSWORD = (
    r"(.* )?(password|passwd|pwd|passphrase|passcode|passwort|pw|(pass|pin|security) (hash|code|answer)"
    r"|(box|db|smtp|imap|mail|user|admin) pass)"
    r"( (hash|hashed|digest|salt|encrypted|enc|plain|text|md|sha))*"
)
_ABOUT_A_PASSWORD = r"(has|is|needs?|requires?|uses?|show|forgot|no|with|without) "
_FLAG = r"(?i)[yntf]|\d{1,3}|yes|no|true|false|none|unknown|(not )?(set|required)|(en|dis)abled|weak|medium|strong"
_TOKEN = (
    r"(.* )?(secret|token|salt|credentials?|jwt|otp|apikey|cookie|session (key|data)"
    r"|(api|access|secret|private|auth|signing|encryption|license|activation|reset|hashed) key"
    r"|(recovery|backup) code)s?( (hash|digest|value|key|encrypted))?"
)


def locate_spans(texts: pd.Series, known: Mapping[int, list[Span]] | None = None) -> dict[int, list[Span]]:
    """Find where the sensitive values stand in each text.

    Parameters
    ----------
    texts : Series
        Of text. Cells may be missing.
    known : mapping of int to list of Span, optional
        Further spans, by the position of their text. Where one overlaps a value that a pattern finds, it is left out.

    Returns
    -------
    dict of int to list of Span
        For the position of each text that has any, its spans from left to right. They do not overlap.
    """
    cells = pa.array(texts.astype("str"), pa.large_string())
    rough = "|".join(f"(?:{pattern.rough})" for pattern in _PATTERNS)
    positions = np.flatnonzero(_matches(cells, rough))
    cells = cells.take(positions)
    candidates: list[str] = cells.to_pylist()
    found: dict[int, list[Span]] = {}
    for pattern, compiled in zip(_PATTERNS, _COMPILED, strict=True):
        for i in np.flatnonzero(_matches(cells, pattern.rough)).tolist():
            for match in compiled.finditer(candidates[i]):
                if pattern.is_valid(match[group := match.lastindex or 0]):
                    found.setdefault(int(positions[i]), []).append(Span(*match.span(group), pattern.sort))
    for position, spans in (known or {}).items():
        found.setdefault(position, []).extend(spans)
    return {position: _without_overlaps(found[position]) for position in sorted(found)}


def sensitive_spans(texts: pd.Series) -> pd.Series:
    """Find every email address, phone number, secret and personal number inside these texts.

    Secrets are password hashes, JWTs, API keys with a known prefix, private keys, and passwords in URLs or after
    their name. Personal numbers are valid card numbers, IBANs and social security numbers.

    Parameters
    ----------
    texts : Series
        Of text, such as prose or JSON. Bytes that are written in hexadecimal, as `unboxed` does, are decoded first.

    Returns
    -------
    Series
        One row for each match, indexed by the position of its text.
    """
    texts = with_bytes_decoded(texts)
    spans = locate_spans(texts)
    holders = texts.iloc[list(spans)].tolist()
    matches = [text[start:end] for text, found in zip(holders, spans.values(), strict=True) for start, end, _ in found]
    return pd.Series(matches, np.repeat(np.array(list(spans), int), list(map(len, spans.values()))), dtype="str")


def replace_spans(
    texts: pd.Series, stand_in: Callable[[str, Sort], str], known: Mapping[int, list[Span]] | None = None
) -> pd.Series:
    """The texts, with what `stand_in` gives for each value that `locate_spans` finds, and its sort."""
    decoded, replaced = with_bytes_decoded(texts), texts.tolist()
    for position, spans in locate_spans(decoded, known).items():
        text = original = decoded.array[position]
        for start, end, sort in reversed(spans):
            text = text[:start] + stand_in(original[start:end], sort) + text[end:]
        replaced[position] = text if original == replaced[position] else to_text(text.encode("latin-1"))
    return pd.Series(replaced, dtype="str")


def with_bytes_decoded(texts: pd.Series) -> pd.Series:
    """The texts, with one character for each byte where they are bytes in hexadecimal."""
    texts = texts.astype("str").reset_index(drop=True)
    are_bytes = texts.str.contains(_BYTES)
    if are_bytes.any():
        texts[are_bytes] = [bytes.fromhex(text[2:]).decode("latin-1") for text in texts[are_bytes]]
    return texts


def names_a_secret(name: str) -> bool:
    """Whether a column is named as one of passwords or tokens is."""
    words = " ".join(words_of(name))
    return bool(re.fullmatch(f"{_PASSWORD}|{_TOKEN}", words)) and not re.match(_ABOUT_A_PASSWORD, words)


def is_random_token(texts: pd.Series) -> pd.Series:
    """Mask the random UUIDs, and the texts of 20 characters or more in which digits and letters alternate."""
    is_uuid = texts.str.fullmatch(r"(?i)[0-9a-f]{8}-[0-9a-f]{4}-[47][0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}")
    return is_uuid | (texts.str.fullmatch(r"\S{20,}") & texts.str.contains(r"(\d\pL+){3}\d"))


def holds_secrets(name: str, values: pd.Series) -> bool:
    """Whether a column holds passwords, hashes of them, tokens, API keys or session data.

    Parameters
    ----------
    name : str
        The column's name. Random text is a secret only if the name says so, since keys and checksums look the same.
    values : Series
        Its cells, of any dtype.

    Returns
    -------
    bool
        False for an empty column, and for flags, counts and dates that are only named after a secret.
    """
    if not len(values):
        return False
    words, plain = " ".join(words_of(name)), unboxed(sample_of(values.dropna()))
    is_password = re.fullmatch(_PASSWORD, words) and not re.match(_ABOUT_A_PASSWORD, words)
    if not is_text(plain):
        return bool(is_password and plain.dtype.kind in "iu" and (plain >= 1000).sum() > len(plain) / 2)
    if not len(texts := with_bytes_decoded(plain[plain != ""].drop_duplicates())):
        return False
    lengths = texts.str.len()
    if is_password:
        return not texts.str.fullmatch(_FLAG).all()
    is_random = (lengths >= 8) & texts.str.contains(r"[0-9]|[a-z][A-Z].*[a-z][A-Z]|^\S{20}")
    is_random &= ~texts.str.contains(r"^[\d.]*\.\d+$|^\d{4}-\d\d-\d\d|^\pL+ \pL+ ")  # decimals, dates and prose
    if re.fullmatch(_TOKEN, words) and is_random.mean() > 0.5:
        return True
    secret = [
        sum(end - start for start, end, sort in spans if sort == "secret") for spans in locate_spans(texts).values()
    ]
    return bool(sum(secret) > 0.3 * lengths.sum())


def _matches(cells: pa.Array, pattern: str) -> np.ndarray:
    if not len(cells):  # Arrow would compile the pattern all the same.
        return np.zeros(0, bool)
    return np.asarray(pc.match_substring_regex(cells, pattern).fill_null(False))


def _without_overlaps(spans: list[Span]) -> list[Span]:
    if len(spans) == 1:
        return spans
    covered, kept = bytearray(max(span.end for span in spans)), []
    for span in spans:
        if not any(covered[span.start : span.end]):
            covered[span.start : span.end] = b"\1" * (span.end - span.start)
            kept.append(span)
    return sorted(kept)
