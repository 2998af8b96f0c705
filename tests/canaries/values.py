"""Canaries: simulated personal values that nothing could produce by chance."""

import datetime
import string
import struct
from dataclasses import dataclass

FIRST_NAMES = ["Anna", "James", "Maria", "Robert", "Linda", "Omar", "Sofia", "David", "Mei", "Peter", "Laura", "José"]
SURNAMES = ["Smith", "Jones", "Garcia", "Miller", "Davis", "Lopez", "Wilson", "Brown", "Taylor", "Moore", "Lee", "King"]
STREETS = ["Main", "Oak", "Park", "Maple", "Church", "Mill", "High", "Station", "Lake", "Hill"]
TEXT_KINDS = ["name", "email", "phone", "street", "token", "word"]


@dataclass(frozen=True)
class Canary:
    """A value, and the spellings of it or of its telling part, any of which is a leak."""

    kind: str
    value: object
    spellings: tuple[bytes, ...]


def odd_word(rng):
    """One of five billion words that no language has."""
    return "".join(rng.choice("bdfgjklmnprstvz") + rng.choice("aeiou") for _ in range(5)) + rng.choice("qx")


def digits(rng, count):
    return str(rng.randrange(2 * 10 ** (count - 1), 10**count))


def canary(rng, kind):
    value, *spellings = _MAKERS[kind](rng)
    return Canary(kind, value, tuple(text if isinstance(text, bytes) else text.encode() for text in spellings))


def ordinary(rng, kind):
    """A personal value as most people have, which an invented value may resemble or equal by chance."""
    first, last = rng.choice(FIRST_NAMES), rng.choice(SURNAMES)
    return {
        "name": f"{first} {last}",
        "email": f"{first[0]}{last}{rng.randrange(999)}@{rng.choice(['gmail.com', 'example.com'])}".lower(),
        "phone": f"555-{digits(rng, 3)}-{digits(rng, 4)}",
        "street": f"{rng.randrange(1, 200)} {rng.choice(STREETS)} Street",
        "token": rng.randbytes(16).hex(),
    }[kind]


def _name(rng):
    surname = odd_word(rng)
    return f"{rng.choice(FIRST_NAMES)} {rng.choice(['', '', '', 'O’', 'van '])}{surname.title()}", surname


def _email(rng):
    login = odd_word(rng)
    return f"{rng.choice(['', 'a.', 'info+'])}{login}@{rng.choice(['gmail.com', 'acme.co.uk', 'web.de'])}", login


def _phone(rng):
    parts = digits(rng, 3), digits(rng, 3), digits(rng, 4)
    layout = rng.choice(["{}-{}-{}", "({}) {}-{}", "+1 {} {} {}", "+44{}{}{}", "{}.{}.{}"])
    return layout.format(*parts), layout.format(*parts), "".join(parts)


def _street(rng):
    word = odd_word(rng)
    return f"{rng.randrange(1, 999)} {word.title()} {rng.choice(['Road', 'Street', 'Ave', 'Lane'])}", word


def _token(rng):
    body = rng.choice([rng.randbytes(16).hex(), "".join(rng.choices(string.ascii_letters + string.digits, k=32))])
    return rng.choice(["", "sk_live_", "tok-"]) + body, body[-16:]


def _word(rng):
    word = odd_word(rng)
    return rng.choice([word, word.title(), word.upper()]), word


def _integer(rng):
    number = int(digits(rng, 11))
    return number, str(number), f"{number:,}", struct.pack("<q", number), struct.pack("<d", number)


def _amount(rng):
    size = float(f"{digits(rng, 9)}.{rng.randrange(10)}{rng.randrange(1, 10)}")
    number = rng.choice([size, size, -size])
    return number, str(size), f"{size:,}", struct.pack("<d", number)


def _date(rng):
    day = datetime.date(1850, 1, 2) + datetime.timedelta(rng.randrange(15_000))
    return day, day.isoformat()


_MAKERS = {
    "name": _name,
    "email": _email,
    "phone": _phone,
    "street": _street,
    "token": _token,
    "word": _word,
    "integer": _integer,
    "amount": _amount,
    "date": _date,
}
