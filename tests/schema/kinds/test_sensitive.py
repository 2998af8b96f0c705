"""Finding email addresses, phone numbers and secrets inside texts. Every value here is made up."""

import json
import uuid

import pandas as pd
import pytest

from tree_assets.frames.dtypes import unboxed
from tree_assets.schema.kinds.sensitive import holds_secrets, sensitive_spans

BCRYPT = "$2b$12$" + "Kq7vXw1pLm" * 5 + "abc"
SENSITIVE = [
    "ann.o'neil+shop@mail.acme.co.uk",
    "jürgen@müller.de",
    "555-201-3344",
    "(555) 201-3344",
    "1-800-555-0199",
    "555.201.3344",
    "+44 20 7946 0958",
    "+1 (403) 262-3443",
    "+4915112345678",
    "020 7946 0958",
    "01 42 68 53 00",
    "030/12345678",
    "4111 1111 1111 1111",
    "378282246310005",
    "DE89 3704 0044 0532 0130 00",
    "GB82WEST12345698765432",
    "219-09-9999",
    BCRYPT,
    "pbkdf2_sha256$600000$c2FsdHNhbHQ$" + "aGFzaA9" * 6 + "=",
    "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2lnbmF0dXJl",
    "sk_live_" + "a1B2" * 6,
    "AKIA" + "A1B2" * 4,
]
ORDINARY = [
    "2024-03-01", "01.02.2020 10:30", "01/02/2020", "2020-01-01 10:00:00+0100", "12:30:45.123456", "0.4111111111111111",
    "+40.7127760", "1000-2000", "0800-1700", "10.2.1234", "192.168.100.200", "v1.22.333", "02134-1001", "1 000 000 000",
    "978-0-306-40615-7", "0002-7510-01", "SKU-123-456-7890", "4006381333931", "4111111111111112", "logo@2x.png",
    "550e8400-e29b-41d4-a716-446655440000", "$1,200.50", "sk-learn-is-a-python-library", "call 2024-03-01", "a @ b.c",
]  # fmt: skip


@pytest.mark.parametrize("around", ["{}", "Ask ({}), or not.", '{{"to": ["{}", 1]}}', "first\\n{}", "['{}']"])
def test_a_value_is_found_wherever_it_stands(around):
    found = sensitive_spans(pd.Series([None, *map(around.format, SENSITIVE)], index=range(50, 51 + len(SENSITIVE))))
    assert found.to_dict() == dict(enumerate(SENSITIVE, 1))


def test_dates_numbers_and_codes_are_not_taken_for_phones():
    assert sensitive_spans(pd.Series(ORDINARY)).tolist() == []


def test_each_match_has_a_row():
    texts = [
        "db://app:hunter22@db.acme.com/x",
        json.dumps({"phone": "5552013344", "password": "letmein", "cc": "a@b.io"}),
    ]
    found = sensitive_spans(pd.Series(texts))
    assert list(found.items()) == [(0, "app:hunter22"), (1, "5552013344"), (1, "letmein"), (1, "a@b.io")]
    assert sensitive_spans(unboxed(pd.Series([b"\xff to a@b.io"]))).tolist() == ["a@b.io"]


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("password", ["changeme"] * 9, True),
        ("email_box_pass", ["Autumn-Billing9!"], True),
        ("anything", [BCRYPT] * 9, True),
        ("session_data", ["e30:1tQx9Z:abcDEF"], True),
        ("resetToken", [str(uuid.UUID(int=7))], True),
        ("password_hash", [b"\x00\x01\x02\x03"], True),
        ("key", [str(uuid.UUID(int=7))], False),
        ("sha256", ["ab12" * 16], False),
        ("slug", ["the-secret-garden-2"], False),
        ("token", ["the", "cat", "BTC"], False),
        ("has_password", ["yes", "no"], False),
        ("password_changed_at", ["2024-03-01"], False),
        ("password", [None], False),
    ],
)
def test_a_column_of_secrets_is_known_by_its_values_and_name(name, values, expected):
    assert holds_secrets(name, pd.Series(values)) is expected
