"""Stand-ins for the email addresses, phone numbers, secrets, full names, logins and streets in columns of categories.

A copy repeats the common categories. So these values are swapped once, before anything is fitted or measured, each for
a stand-in of its own. The column keeps its distribution and its relations, and no model ever sees the real value.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from tree_assets.core.options import Options
from tree_assets.core.seeds import stream
from tree_assets.fake.lookalikes import number_like, secret_like, token_like
from tree_assets.fake.people import EITHER, People
from tree_assets.fake.words import romanized
from tree_assets.frames.categorical import category_counts, category_text, factorized, source_digest
from tree_assets.frames.dtypes import Dtype, taken
from tree_assets.frames.mentions import are_among
from tree_assets.schema.declared.conditional import Conditional, Match, Predicate
from tree_assets.schema.kinds.avoidance import RealValues, Rows
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.kinds.invented import Invented
from tree_assets.schema.kinds.personal import HONORIFIC
from tree_assets.schema.kinds.recognition import are_full_names, personal_kind
from tree_assets.schema.kinds.sensitive import (
    holds_secrets,
    is_random_token,
    locate_spans,
    replace_spans,
    with_bytes_decoded,
)
from tree_assets.schema.options import AssertOptions, ExclusionOptions
from tree_assets.schema.table import Schema

T = TypeVar("T", bound=Options)

_QUOTED = re.compile(r"""(["'])(.*?)\1""")
_PEOPLE_AT_ONCE = 256
_NAMED_SORTS = ("name", "email", "username", "address")  # Their stand-ins are made from an invented name.


@dataclass(frozen=True)
class StandIns:
    """The stand-in for each real category. It holds the real values, so it is never part of a saved model."""

    values: dict[str, str] = field(default_factory=dict)
    columns: dict[str, list[str]] = field(default_factory=dict)  # those that have any, for each table by name

    @classmethod
    def fit(
        cls, tables: Mapping[str, Rows], listed: Iterable[Any], real: RealValues, public_tokens: Sequence[str] = ()
    ) -> Self:
        """Choose a stand-in for each value that needs one.

        Parameters
        ----------
        tables : mapping of str to (columns, DataFrame)
            The private tables, by name. A value has the same stand-in in all of them.
        listed : iterable
            The values that the user lists in the config, which are theirs to publish.
        real : RealValues
            What no stand-in may equal.
        public_tokens : sequence of str
            The random tokens that public tables hold, which a private one may repeat.
        """
        published, sorts, texts_of = list(map(category_text, listed)), dict[str, str](), {}
        drawable = list[str]()  # Only these can reach the copy, and searching the others for mentions would be slow.
        for table, (columns, frame) in tables.items():
            for column in columns:
                if column.kind != "drop" and not isinstance(column, Measured | Invented):
                    # The labels of an enum are among the declared values, whether or not a row has them.
                    declared = list(map(category_text, column.declared.values or ()))
                    counts = category_counts(frame[column.name])
                    drawable += [*counts.index[counts > 1], *declared]
                    texts = pd.Series(counts.index.union(pd.Index(declared, dtype="str"), False))
                    texts_of[table, column.name] = texts = texts[~texts.isin(published)].drop_duplicates()
                    sorts |= _whole_values(column.name, texts)
        every = pd.concat([pd.Series(dtype="str"), *texts_of.values()], ignore_index=True).drop_duplicates()
        rest = every[~every.isin(list(sorts))]
        decoded = with_bytes_decoded(rest)
        mentions = real.mentions(decoded[are_among(rest, pd.Series(drawable, dtype="str"))])
        located = locate_spans(decoded, mentions)
        spans = {decoded[i][start:end]: sort for i, found in located.items() for start, end, sort in found}
        # A token that many rows share, such as a tenant's UUID, is a real key. JSON and URLs must keep their syntax.
        tokens = rest[is_random_token(rest) & ~np.isin(np.arange(len(rest)), list(located))]
        sorts |= dict.fromkeys(tokens[tokens.str.fullmatch(r"[\w.:=+-]+") & ~tokens.isin(public_tokens)], "token")
        stand_ins = _invent({text: sort for text, sort in (spans | sorts).items() if text not in published}, real)
        swapped = replace_spans(rest, lambda span, _: stand_ins.get(span, span), mentions)
        values = {text: stand_ins[text] for text in sorts}
        values |= {text: new for text, new in zip(rest.tolist(), swapped.tolist(), strict=True) if new != text}
        changed: dict[str, list[str]] = {}
        for (table, name), texts in texts_of.items():
            if texts.isin(list(values)).any():
                changed.setdefault(table, []).append(name)
        return cls(values, changed)

    @property
    def names(self) -> list[str]:
        """The columns of a lone table that have stand-ins."""
        return self.columns.get("", [])

    @property
    def inverse(self) -> Self:
        """What gives the real values back."""
        return replace(self, values={stand_in: real for real, stand_in in self.values.items()})

    def treatments(self, usual: Mapping[str, str], table: str = "") -> dict[str, str]:
        """What to tell the user of each column of a table that has stand-ins, given its usual treatment."""
        swapped = (name for name in self.columns.get(table, []) if name in usual)
        return {name: f"{usual[name]}; personal values and secrets get stand-ins" for name in swapped}

    def in_rows(self, frame: pd.DataFrame, table: str = "") -> pd.DataFrame:
        """Rows of a table, with the stand-ins. They may have only some of its columns."""
        names = self.columns.get(table, [])
        frame = frame.copy(deep=False)
        for position in (position for position, label in enumerate(frame.columns) if str(label) in names):
            frame.isetitem(position, self._in_column(frame.iloc[:, position]).array)
        return frame

    def in_schema(self, schema: Schema) -> Schema:
        """The schema, with the stand-ins for the categories that its rules name."""

        def swapped(part: Predicate) -> Predicate:
            if isinstance(part, Match) and part.category in self.values:
                return replace(part, category=self.values[part.category])
            return part

        rules = [
            Conditional(list(map(swapped, rule.conditions)), swapped(rule.consequence)) for rule in schema.conditionals
        ]
        return replace(schema, conditionals=rules)

    def in_options(self, options: T) -> T:
        """A table's options, with the stand-ins in its rules and among its columns' values."""
        given = dict(options)
        columns = {
            name: column.model_copy(update={"values": column.values and list(map(self._of, column.values))})
            for name, column in given["columns"].items()
        }
        return options.model_copy(update={"columns": columns, "rules": self.in_rules(given["rules"])})

    def in_rules(self, rules: Sequence[Any]) -> list[Any]:
        """The `rules` option, with the stand-ins for the categories that it quotes."""

        def swapped(match: re.Match[str]) -> str:
            return f"{match[1]}{self._of(match[2])}{match[1]}"

        def in_rule(rule: Any) -> Any:
            if isinstance(rule, AssertOptions | ExclusionOptions):
                return rule.model_copy(update={key: in_rule(part) for key, part in rule})
            return _QUOTED.sub(swapped, rule) if isinstance(rule, str) else rule

        return list(map(in_rule, rules))

    def in_conditions(self, conditions: Any, table: str = "") -> Any:
        """`given` or `balance` for a table, with the stand-ins for the real categories that it names."""
        if isinstance(conditions, pd.DataFrame):
            return self.in_rows(conditions, table)
        if not isinstance(conditions, Mapping | pd.Series):
            return conditions
        swapped = dict(conditions)
        for name, named in swapped.items():
            if str(name) in self.columns.get(table, []):
                is_balance = isinstance(named, Mapping)
                swapped[name] = {self._of(key): named[key] for key in named} if is_balance else self._of(named)
        return swapped

    def _of(self, value: Any) -> Any:
        return self.values.get(category_text(value), value)

    def _in_column(self, series: pd.Series) -> pd.Series:
        if isinstance(series.dtype, pd.CategoricalDtype):  # Its categories keep their order.
            return series.cat.rename_categories(self._in_column(pd.Series(series.cat.categories)).array)
        codes, texts = factorized(series)
        dtype, swapped = Dtype.of(series), pd.Series(list(map(self._of, texts.tolist())), dtype="str")
        return dtype.restore(taken(swapped.astype(dtype.plain), codes))


def holds_personal(name: str, texts: pd.Series) -> bool:
    """Whether any of these categories of a column is, or holds, a personal value or a secret."""
    return bool(len(texts) and (_whole_values(name, texts) or locate_spans(texts) or is_random_token(texts).any()))


def _whole_values(name: str, texts: pd.Series) -> dict[str, str]:
    """The categories that only their column shows to be secrets, full names or phone numbers, each with its sort."""
    if not len(texts):
        return {}
    if holds_secrets(name, texts):
        return dict.fromkeys(texts[~texts.str.match(r"[\[{]\W|$")], "secret")  # JSON has to stay JSON.
    if (is_name := are_full_names(name, texts)).any():
        return dict.fromkeys(texts[is_name], "name")
    is_bare = texts.str.fullmatch(r"[0-9][0-9 ./-]{5,}")
    return dict.fromkeys(texts[is_bare], "phone") if is_bare.any() and personal_kind(name, texts) == "phone" else {}


def _invent(sorts: dict[str, str], real: RealValues) -> dict[str, str]:
    """A stand-in for each of these values.

    The stand-ins do not depend on the values, so a guess cannot be tested against them. Who gets which is a secret.
    """
    ordered = pd.Series(sorted(sorts), dtype="str")
    ordered = ordered.iloc[stream(source_digest([ordered]), "stand-ins").permutation(len(ordered))]
    personal = ordered[ordered.map(sorts).isin(_NAMED_SORTS)]
    people = _people(real.people_like(personal)) if len(personal) else iter(())
    rng, used, stand_ins = stream(0, "stand-ins"), set(sorts), {}
    for text in ordered.tolist():
        stand_in, sort = text, sorts[text]
        while stand_in in used:
            if sort in _NAMED_SORTS:
                stand_in = _personal_like(text, sort, *next(people))
            elif sort == "token":
                stand_in = token_like(text, rng)
            else:
                stand_in = secret_like(text, rng) if sort == "secret" else number_like(text, sort, rng)
        used.add(stand_in)
        stand_ins[text] = stand_in
    return stand_ins


def _people(people: People) -> Iterator[tuple[str, str, str]]:
    """First and last names without end, each with a number once all pairs are used."""
    for start in count(0, _PEOPLE_AT_ONCE):
        groups = start + np.arange(_PEOPLE_AT_ONCE)
        numbers = np.where(groups < people.capacity, "", groups.astype(str)).tolist()
        yield from zip(*people.names(groups, 0, 0, np.full(len(groups), EITHER)), numbers, strict=True)


def _personal_like(text: str, sort: str, first: str, last: str, number: str) -> str:
    if sort in ("email", "username"):
        return f"{romanized(first)}.{romanized(last)}{number}" + "@example.com" * (sort == "email")
    if sort == "address":
        return f"{number or 1} {first} {last} Street"
    title = match[0] if (match := re.match(HONORIFIC, text)) else ""
    name = f"{last}, {first}{number}" if "," in text else f"{title}{first} {last}{number}"
    return name.upper() if text.isupper() else name
