"""What a column's name says about it."""

import re


def words_of(name: str) -> list[str]:
    """The lower-case words of a name: `customerID`, `Customer Id` and `customer_id2` all give customer, id."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_]+", name)]


def has_word(name: str, words: str) -> bool:
    """Whether the name holds one of `words`, which are separated by spaces."""
    return not set(words_of(name)).isdisjoint(words.split())


def ends_with(name: str, words: str) -> bool:
    """Whether the last word of the name is one of `words`."""
    return not set(words_of(name)[-1:]).isdisjoint(words.split())
