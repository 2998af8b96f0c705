"""Choosing among relations that compete for the same columns."""

from types import SimpleNamespace

from tree_assets.constraints.discovery.description_length import Candidate
from tree_assets.constraints.discovery.ordering import select


def candidate(text, names, **gains):
    options = {name: (gain, SimpleNamespace(text=text, is_invariant=False)) for name, gain in gains.items()}
    return Candidate(frozenset(names.split()), options)


def test_a_relation_gains_in_full_once_another_has_had_a_sum_solved_for_its_other_column():
    proposed = [
        candidate("sum", "total principal interest", total=1870, principal=1730, interest=1710),
        candidate("payments", "total installment", total=430),
        candidate("share", "total interest", interest=346),
        candidate("rate", "interest amount", interest=257),
    ]
    assert {relation.text for relation in select([], proposed, range(100))} == {"sum", "payments", "share"}
