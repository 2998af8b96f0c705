"""What a column's name says about it."""

import re


def words_of(name: str) -> list[str]:
    """`customerID`, `Customer Id` and `customer_id2` all begin with the same two words."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_]+", name)]


def says(name: str, words: str) -> bool:
    return not set(words_of(name)).isdisjoint(words.split())


def ends_with(name: str, words: str) -> bool:
    return not set(words_of(name)[-1:]).isdisjoint(words.split())
