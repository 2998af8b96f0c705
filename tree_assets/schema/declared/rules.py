"""Reading the `rules` option."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple, cast

from tree_assets.core.errors import TreeAssetsError
from tree_assets.rules.functions import AGGREGATES
from tree_assets.rules.parser import parse, parse_rule, words_in
from tree_assets.rules.tree import KEYWORDS, Aggregation, Compare, Condition, Expression, Text
from tree_assets.schema.declared.combination import Combination, UniqueSet
from tree_assets.schema.declared.comparison import Comparison
from tree_assets.schema.declared.conditional import Conditional, compile_rule
from tree_assets.schema.declared.contradictions import refuse_contradictions
from tree_assets.schema.kinds.catalogue import Column
from tree_assets.schema.options import (
    AssertOptions,
    CombinationOptions,
    ExclusionOptions,
    IgnoreOptions,
    RuleOptions,
    UniqueOptions,
)

_ACROSS_ROWS = re.compile(rf"\b({'|'.join(AGGREGATES)})\(|\] (during|where) ")


class Rules(NamedTuple):
    """The declared rules, by their form."""

    comparisons: list[Comparison]
    conditionals: list[Conditional]
    combinations: list[Combination]
    unique_sets: list[UniqueSet]
    ignored: list[list[str]]


def parse_rules(options: Sequence[RuleOptions], columns: Mapping[str, Column]) -> Rules:
    """Parse each rule of single rows against a table's columns, and refuse those that contradict each other."""
    rules = Rules([], [], [], [], [])
    for option in (option for option in options if not spans_rows(option)):
        if isinstance(option, CombinationOptions):
            rules.combinations.append(Combination.parse(option.combination, columns))
        elif isinstance(option, UniqueOptions):
            rules.unique_sets.append(UniqueSet.parse(option.unique, columns))
        elif isinstance(option, IgnoreOptions):
            rules.ignored.append(_ignored(option.ignore, columns))
        elif isinstance(option, str | Condition):
            for rule in compile_rule(parse_rule(option), columns):
                if not rule.conditions and isinstance(rule.consequence, Comparison):
                    rules.comparisons.append(rule.consequence)
                else:
                    rules.conditionals.append(rule)
    refuse_contradictions(rules.comparisons)
    return rules


def spans_rows(option: RuleOptions) -> bool:
    """Whether a rule reads a row's siblings or any other rows, so that `relational` keeps it."""
    if isinstance(option, str | Condition):
        return any(parse_rule(option).find(Aggregation))
    return isinstance(option, ExclusionOptions | AssertOptions)


def condition_of(option: ExclusionOptions) -> Condition | None:
    """Parse a `where`. A column by itself is a test that it is true."""
    node = parse(option.where) if option.where else None
    return Compare(node, "==", Text("true")) if isinstance(node, Expression) else cast(Condition | None, node)


def named_in(options: Sequence[RuleOptions]) -> list[str]:
    """List the columns that the rules declare something of."""
    names: list[str] = []
    for option in options:
        if isinstance(option, str | Condition):
            names += parse_rule(option).names
        elif isinstance(option, ExclusionOptions):
            period = () if option.range_column else option.during or ()  # A range is named by its bounds, later.
            names += [*option.unique, *period, *(where.names if (where := condition_of(option)) else ())]
        elif isinstance(option, CombinationOptions | UniqueOptions):
            names += option.combination if isinstance(option, CombinationOptions) else option.unique
    return names


def trees_of(options: Sequence[RuleOptions]) -> list[Condition]:
    """Parse those of the rules that are in the rule language."""
    return [parse_rule(option) for option in options if isinstance(option, str | Condition)]


def rule_key(text: str) -> str:
    """What identifies a rule across rows under `ignore`, whichever tables its text names and however it is spaced."""
    bare = re.sub(r"count\((?!earlier|later)[^\s()]+(?= where|\))", "count(", re.sub(r" for each \[.*\]$", "", text))
    return re.sub(r"(?<![\w.])[^\W\d][\w.]*\.|[\s'\"\[\]]", "", bare)


def _ignored(text: str, columns: Mapping[str, Column]) -> list[str]:
    if text not in columns and (_ACROSS_ROWS.search(text) or (text.startswith("unique [") and "." in text)):
        return [rule_key(text)]
    listed = text.removeprefix("unique [").removesuffix("]").split(", ") if text.startswith("unique [") else None
    names = [word for word in words_in(text.removesuffix(" in some rows")) if word in columns or word not in KEYWORDS]
    # A name with a dot has its table before it, which is this one or an ancestor.
    names = [bare if name not in columns and (bare := name.partition(".")[2]) in columns else name for name in names]
    words = [text] if text in columns else listed or names
    if any(word in columns for word in words) and all(word in columns or "." in word for word in words):
        return words
    if text != "*" and (not words or not set(words).issubset(columns)):
        raise TreeAssetsError(
            f'Cannot ignore {text!r}. Give a constraint as `run` lists it, or the name of a column, or "*" for all.'
        )
    return words
