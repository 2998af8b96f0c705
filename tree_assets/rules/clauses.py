"""A rule as clauses (its conjunctive normal form), each of which is enforced by itself.

As in SQL, a comparison with an empty cell is unknown, and so is its negation. A row breaks a rule only if the rule is
false there, which is when every test of one clause is false.
"""

from itertools import chain, product
from math import prod

from tree_assets.core.errors import TreeAssetsError
from tree_assets.rules.tree import And, Compare, Condition, IfThen, In, IsEmpty, Name, Not, Or

MAX_TESTS = 5_000
OPPOSITES = {"==": "!=", "!=": "==", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}

Clause = tuple[Condition, ...]
"""Tests of which one must hold. Each is a comparison, or says whether one column is empty."""


def clauses(rule: Condition, is_negated: bool = False) -> list[Clause]:
    """Give the clauses of a rule, or of its negation. The tests stay in order, so a conclusion comes last."""
    match rule:
        case Not(operand):
            return clauses(operand, not is_negated)
        case IfThen(premise, conclusion):
            return clauses(Or((Not(premise), conclusion)), is_negated)
        case In(operand, choices):
            return clauses(Or(tuple(Compare(operand, "==", choice) for choice in choices)), is_negated)
        case IsEmpty(operand) if operand.names and not isinstance(operand, Name):
            return clauses(Or(tuple(map(IsEmpty, operand.find(Name)))), is_negated)
        case And(parts) | Or(parts):
            groups = [clauses(part, is_negated) for part in parts]
            sizes = [sum(map(len, group)) for group in groups]
            if isinstance(rule, And) != is_negated:
                _refuse_many(sum(sizes))
                return list(chain(*groups))
            count = prod(map(len, groups))
            _refuse_many(sum(size * count // len(group) for size, group in zip(sizes, groups, strict=True)))
            return [tuple(dict.fromkeys(chain(*choice))) for choice in product(*groups)]
    return [(negated(rule) if is_negated else rule,)]


def negated(test: Condition) -> Condition:
    """Give the test that is true where this one is false."""
    if isinstance(test, Compare):
        return Compare(test.left, OPPOSITES[test.sign], test.right)
    return test.operand if isinstance(test, Not) else Not(test)


def _refuse_many(tests: int) -> None:
    if tests > MAX_TESTS:
        raise TreeAssetsError(
            f"A rule has more than {MAX_TESTS:,} tests once its `and` and `or` are multiplied out. "
            "Write it as several rules of the form `if ... then ...`."
        )
