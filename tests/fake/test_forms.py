"""Invented values have the form that programs expect of the real ones, and none of their words."""

import ipaddress

import numpy as np
import pandas as pd
import pytest

from tree_assets.fake.people import People
from tree_assets.fake.phrases import invent_phrases
from tree_assets.schema.kinds.fit import fit_column
from tree_assets.schema.kinds.invented import Request
from tree_assets.schema.options import ColumnOptions

WORDS = [f"zuv{a}{b}q" for a in "aeiou" for b in "bcdfghjk"]


def invented(name, form, count, copies=1):
    real = pd.Series([form.format(n=n, word=word) for n, word in enumerate(WORDS)] * copies, dtype="str")
    column = fit_column(name, real, ColumnOptions(), None, is_target=False)
    new = column.invent(Request(np.arange(count), np.full(count, -1), 0, People(["Ann"], ["Lee"])))
    assert not new.isin(real).any() and not new.str.contains("|".join(WORDS)).any()
    return new


@pytest.mark.parametrize(
    ("name", "form", "pattern"),
    [
        ("photo", "https://{word}.test/u/{word}{n}.png?t={n}", r"https://\w+\.example\.com/\w+/[\w-]+\.png"),
        ("upload", "docs/{word}/{n}.pdf", r"\w+/\w+/[\w-]+\.pdf"),
        ("host", "{word}.co.uk", r"[\w-]+\.example\.com"),
        ("path", "{word}-{word}-{n}", r"[a-z]+-[a-z]+(-\d+)?"),
        ("device", "3c:22:fb:00:10:{n:02x}", r"02(:[0-9a-f]{2}){5}"),
    ],
)
def test_locators_stay_valid_and_distinct_however_many_are_needed(name, form, pattern):
    new = invented(name, form, 5000)
    assert new.str.fullmatch(pattern).all() and new.is_unique


@pytest.mark.parametrize("form", ["10.0.0.{n}/32", "10.0.{n}.0/24", "2a02:8108::{n:x}", "2a02:{n:x}::/32"])
def test_addresses_and_networks_are_private_however_common_the_real_ones_are(form):
    new = invented("seen_from", form, 500, copies=20)
    assert new.is_unique and all(ipaddress.ip_network(text).is_private for text in new)


@pytest.mark.parametrize(
    ("name", "form", "pattern"),
    [
        ("postcode", "ZZ{n} 9QQ", r"[A-Z]{1,2}\d[A-Z\d]? \d[A-Z]{2}"),
        ("country", "{word}", r"\D+"),
        ("line1", "{n} {word} Plains", r".*\d.* .*[a-z].*|.*[a-z].* .*\d.*"),
        ("stripe_customer", "cus_xYzAb{n}C", r"cus_\w+"),
    ],
)
def test_no_placeholder_stands_where_the_sort_is_known(name, form, pattern):
    new = invented(name, form, 2000)
    assert new.str.fullmatch(pattern).all() and not new.str.match("Line|Country").any()


def test_the_subjects_of_replies_are_no_proper_names():
    subjects = pd.Series([f"Re: {a}{b}x {b}{a}" for a in "bcdfg" for b in "aeiou"])
    assert not any(phrase.startswith("Re:") for phrase in invent_phrases("subject", subjects)[0])
