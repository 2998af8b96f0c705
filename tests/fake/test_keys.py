"""New keys have the form of the real ones, are valid for what they are, and are never real."""

import ipaddress

import numpy as np
import pandas as pd
import pytest
from faker import Faker
from faker.utils.checksums import luhn_checksum
from hypothesis import given, settings
from hypothesis import strategies as st

from tree_assets.fake.keys import KeyForm
from tree_assets.schema.table import infer_schema


def new_keys(real, count):
    form = infer_schema(pd.DataFrame({"some_id": real})).column("some_id").form
    keys = form.keys(np.arange(count), seed=0)
    assert keys.is_unique and set(keys).isdisjoint(map(str, real))
    return keys


def faked(provider, *locales):
    fake = Faker(list(locales or ["en_US"]))
    Faker.seed(0)
    return [provider(fake) for _ in range(300)]


@settings(max_examples=80, deadline=None, derandomize=True, database=None)
@given(
    st.sampled_from(["{}", "{:03}", "N{}A1", "N{}A{}", "{}-{}", "C{}", "{:x}"]),
    st.lists(st.tuples(st.integers(0, 130) | st.integers(0, 3000), st.integers(1, 2)), min_size=1, max_size=150),
    st.lists(st.text("N1A0 -é", max_size=5), max_size=2),
    st.booleans(),
)
def test_no_new_key_is_real_however_many_are_asked_for(template, numbers, odd, counting):
    real = pd.Series([template.format(*pair) for pair in numbers] + odd, dtype="str")
    keys = KeyForm.fit(real, counting).keys(np.arange(4000), seed=0)
    assert keys.is_unique and set(keys).isdisjoint(real)


@pytest.mark.parametrize("odd", ["TEST", "C-00O12", "C-999999999", "C-7"])
def test_one_odd_key_leaves_the_form_alone(odd):
    assert new_keys([f"C-{number:05}" for number in range(300)] + [odd], 300).str.fullmatch(r"C-\d{5}").all()


def test_card_numbers_have_a_check_digit_and_a_real_network():
    real = faked(lambda fake: fake.credit_card_number(fake.random_element(["visa16", "amex"])))
    keys = new_keys(real, 1000)
    assert not any(luhn_checksum(int(key)) for key in keys)
    assert keys.str.fullmatch(r"4\d{15}|3[47]\d{13}").all() and 0.4 < keys.str.startswith("4").mean() < 0.6


def test_ibans_have_check_digits_and_the_layout_of_their_country():
    keys = new_keys(faked(lambda fake: fake.iban(), "de_DE", "en_GB"), 1000)
    assert all(int("".join(str(int(c, 36)) for c in key[4:] + key[:4])) % 97 == 1 for key in keys)
    assert keys.str.fullmatch(r"DE\d{20}|GB\d\d[A-Z]{4}\d{14}").all() and keys.str[:2].nunique() == 2


def test_barcodes_have_a_check_digit():
    keys = new_keys(faked(lambda fake: fake.ean13(prefixes=("40",))), 200)
    assert all(np.dot(list(map(int, key)), [1, 3] * 6 + [1]) % 10 == 0 for key in keys)


def test_ip_addresses_are_private():
    assert all(ipaddress.ip_address(key).is_private for key in new_keys(faked(lambda fake: fake.ipv4()), 1000))
