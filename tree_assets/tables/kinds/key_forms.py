"""The form of a column's keys, without the secrets, email addresses and phone numbers that are part of them."""

from collections.abc import Iterable
from itertools import chain

import pandas as pd

from tree_assets.core.seeds import stream
from tree_assets.tables.categorical import factorized
from tree_assets.tables.fake.keys import KeyForm
from tree_assets.tables.fake.lookalikes import number_like, secret_form, secret_like
from tree_assets.tables.frames import sample_of
from tree_assets.tables.kinds.sensitive import Sort, holds_secrets, replace_spans, sensitive_spans


def fit_key_form(name: str, values: pd.Series, others: Iterable[pd.Series] = (), is_phone: bool = False) -> KeyForm:
    """The form of a column of keys or phone numbers, with a series that avoids them all, and all `others`."""
    keys = pd.Series(factorized(values)[1])
    if holds_secrets(name, values):
        return secret_form(keys).between(chain([keys], others))
    spans = sensitive_spans(sample_of(keys))
    # What many keys have in common would be in every new key. So would the domain of email addresses.
    shared = set(spans[spans.duplicated() | (len(keys) == 1)])
    if not (shared or spans.str.contains("@").any()):
        return KeyForm.fit(values, counting=not is_phone, fixed_width=is_phone, others=others)
    stand_ins: dict[str, str] = {}

    def stand_in(span: str, sort: Sort) -> str:
        if sort == "email":
            return stand_ins.setdefault(span, f"user{len(stand_ins):0{len(str(len(keys)))}}@example.com")
        if span in shared and span not in stand_ins:
            rng = stream(0, "shared part of a key", len(stand_ins))
            stand_ins[span] = secret_like(span, rng) if sort == "secret" else number_like(span, sort, rng)
        return stand_ins.get(span, span)

    return KeyForm.fit(replace_spans(keys, stand_in), not is_phone, is_phone, chain([keys], others))
