"""Recognising a value in any spelling and inside a longer text, by comparing runs of words in lower case."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

MAX_WORDS = 8  # A longer text is recognised by its first words.
PERSONAL_KINDS = ("email", "name", "username", "phone", "address")
_MIN_DISTINCTIVE = 6  # characters


def as_phrases(texts: pd.Series) -> pd.Series:
    """The phrase that stands for each text. `Jane.Doe@Mail.test` gives `jane doe mail test`."""
    words = pc.split_pattern(pa.array(as_words(texts), pa.large_string()), " ", max_splits=MAX_WORDS)
    phrases = pc.binary_join(pc.list_slice(words, 0, MAX_WORDS), pa.scalar(" ", pa.large_string()))
    return pd.Series(pd.array(phrases, dtype="str"), texts.index, name=texts.name)


def phrases_within(texts: pd.Series) -> pd.Series:
    """Every phrase that stands somewhere in each text, indexed by that text's position."""
    positions, phrases = [], []
    for position, words in enumerate(map(str.split, as_words(texts))):
        starts = range(len(words))
        found = {" ".join(words[start : start + length]) for start in starts for length in range(1, MAX_WORDS + 1)}
        positions += [position] * len(found)
        phrases += sorted(found)
    return pd.Series(phrases, pd.Index(positions, dtype="int64"), dtype="str")


def is_distinctive(phrases: pd.Series) -> pd.Series:
    """Mask the personal values that point at someone wherever they stand. A lone word, such as `sales`, does not."""
    return (phrases.str.len() >= _MIN_DISTINCTIVE) & ~phrases.str.isalpha()


def locate_phrase(text: str, phrase: str) -> list[tuple[int, int]]:
    """The start and the end of each place where the text spells the phrase."""
    pattern = r"[\W_]+".join(map(re.escape, phrase.split()))
    return [match.span() for match in re.finditer(rf"(?i)(?<![^\W_]){pattern}(?![^\W_])", text)]


def are_among(texts: pd.Series, others: pd.Series) -> np.ndarray:
    """Mask the texts that are among the others. `Series.isin` would convert the others one by one."""
    return np.asarray(pc.is_in(*(pa.array(side, pa.large_string()) for side in (texts, others))), bool)


def as_words(texts: pd.Series) -> pd.Series:
    """Each whole text in lower case, with one space for each run of punctuation."""
    runs = r"[^\pL\pM\pN]{2,}|[^\pL\pM\pN ]"  # Most are one space already, and each match takes time.
    return texts.astype("str").str.lower().str.replace(runs, " ", regex=True).str.strip()
