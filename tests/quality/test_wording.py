"""Found patterns in plain words."""

import pytest

from tree_assets.quality.wording import in_words


@pytest.mark.parametrize(
    ("pattern", "words"),
    [
        ("distance == lookup(origin, dest)", "rows that agree in origin, dest have the same distance"),
        ("end ≈ start + lookup(route)", "end is roughly start plus an amount that depends on route"),
        ("result ≈ range(test)", "result has its own range and decimals for each value of test"),
        ("unique [room] during [start, end]", "rows that agree in room never overlap in time"),
        ("if count(earlier where n == 4) >= 1 then n != 4", "n == 4 occurs at most once for each person or parent row"),
        ("tax == 0.05 * net", ""),
    ],
)
def test_a_pattern_is_explained_unless_it_is_arithmetic(pattern, words):
    assert in_words(pattern) == words
