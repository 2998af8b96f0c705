"""Evaluating an expression over arrays, and solving it for one of its columns."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tree_assets.rules.functions import OPERATIONS
from tree_assets.rules.tree import Call, Constant, Expression, Name


def evaluate(tree: Expression, values: Mapping[Any, Any]) -> Any:
    """Evaluate an expression. `values` maps each column's name to an array, and each `Text` to a number."""
    match tree:
        case Call(function, arguments):
            return OPERATIONS[function].apply(*[evaluate(argument, values) for argument in arguments])
        case Constant(digits):
            return np.float64(float(digits))  # Unlike a Python float, this can be divided by zero.
    return values[tree.name if isinstance(tree, Name) else tree]


def solve(tree: Expression, name: str, result: Any, values: Mapping[Any, Any]) -> Any:
    """Solve `tree == result` for `name`, which must occur exactly once, by inverting each operation above it."""
    while isinstance(tree, Call):
        operation, arguments = OPERATIONS[tree.function], tree.arguments
        place, tree = next((place, argument) for place, argument in enumerate(arguments) if name in argument.names)
        known = (None if part is tree and operation.is_one_to_one else evaluate(part, values) for part in arguments)
        result = operation.inverses[place](result, *known)
    return result


def invertible_names(tree: Expression, uniquely: bool = False) -> list[str]:
    """List the column names that stand only under operations which have an inverse, or `uniquely` just one."""
    if not isinstance(tree, Call):
        return tree.names
    operation = OPERATIONS[tree.function]
    places = operation.inverses if operation.is_one_to_one or not uniquely else {}
    return [name for place in places for name in invertible_names(tree.arguments[place], uniquely)]
