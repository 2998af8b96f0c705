"""The statements of a schema as tokens, and the protected values among them."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import filterfalse
from typing import Self

import pandas as pd
from sqlglot import TokenType
from sqlglot.errors import TokenError
from sqlglot.tokens import Token

from tree_assets.frames.mentions import as_phrases, as_words, phrases_within
from tree_assets.io.databases.catalog import BODY, Catalog
from tree_assets.quality.leaks.protected import ProtectedValues, SourceColumn
from tree_assets.rules.tokens import tokenizer
from tree_assets.schema.kinds.sensitive import sensitive_spans

DATE = r"\d{4}-\d\d-\d\d([ T][\d:.+Z-]+)?"
_ARITHMETIC = (TokenType.STAR, TokenType.SLASH, TokenType.PLUS, TokenType.MOD)
_COMPARISONS = ("=", "==", "<>", "!=", "IN", "LIKE", "IS", "DEFAULT")
HIDDEN = "(hidden)"  # what replaces a literal
BYTES = (TokenType.HEX_STRING, TokenType.BIT_STRING)
_MAX_PLAIN_BYTES = 12  # A longer literal of bytes may encode any value.
_MIN_PART = 6  # A shorter value is not looked for inside a longer literal.
_UNKNOWN = SourceColumn(
    "", "", True
)  # the origin of an address or a secret that no row holds, such as a former customer's


@dataclass(frozen=True)
class Statement:
    """A statement, or an expression, as its tokens. It has none if it cannot be read."""

    sql: str
    tokens: list[Token]
    dialect: str

    @classmethod
    def read(cls, sql: str, dialect: str) -> Self:
        """Split the text of a statement in this dialect. A function's body is split too, and is no literal."""
        plain = sql.replace(BODY, BODY.replace("$", "_")) if sql.startswith("create function") else sql
        try:
            return cls(sql, tokenizer(dialect).tokenize(plain), dialect)
        except TokenError:
            return cls(sql, [], dialect)

    @property
    def gaps(self) -> list[str]:
        """What stands before each token and after the last: white space, and comments."""
        ends, starts = [0, *(token.end + 1 for token in self.tokens)], [token.start for token in self.tokens]
        return [self.sql[end:start] for end, start in zip(ends, [*starts, None], strict=True)]

    def is_text(self, place: int) -> bool:
        """Whether a token is a literal of text. SQLite takes a name in double quotes for one, after a comparison."""
        token = self.tokens[place]
        if self.dialect != "sqlite" or self.sql[token.start] != '"':
            return token.token_type.name.endswith("STRING")
        earlier = (self.tokens[index] for index in range(place, -1, -1))
        before = next(filterfalse(_is_in_list, earlier), token)
        is_qualifier = [after.text for after in self.tokens[place + 1 : place + 2]] == ["."]
        return before.text.upper() in _COMPARISONS and not is_qualifier

    def is_particular_measure(self, place: int) -> bool:
        """Whether a token is a number or a date that is too precise to be a limit or a unit which someone chose."""
        token = self.tokens[place]
        if self.is_text(place) and re.fullmatch(DATE, token.text):
            return _is_precise(token.text)
        neighbours = self.tokens[max(place - 1, 0) : place + 2]
        if not re.fullmatch(r"-?\d+(\.\d+)?", token.text) or any(
            other.token_type in _ARITHMETIC for other in neighbours
        ):
            return False
        is_size = place > 1 and neighbours[0].text == "(" and self.tokens[place - 2].text.lower().endswith("char")
        return _is_precise(token.text) and not is_size


def statements_of(catalog: Catalog) -> dict[str, list[str]]:
    """All of a catalog's text, under the name of the table, type, function, view or trigger that it defines."""
    texts = {name: [sql] for name, sql in (catalog.types | catalog.functions | catalog.extras).items()}
    for name, table in catalog.tables.items():
        labels = [quoted(label) for column in table.columns for label in column.values]
        texts[name] = [*texts.get(name, ()), *table.create, *table.constrain, *table.checks, *labels]
    return texts


def quoted(text: str) -> str:
    """A text as an SQL literal."""
    return "'" + text.replace("'", "''") + "'"


def find_real_tokens(statements: list[Statement], protected: ProtectedValues) -> list[dict[int, SourceColumn]]:
    """For each statement, the places of the tokens that hold a protected value, an address or a secret."""
    kinds = {(token.text, kind) for statement in statements for _, token, kind in _classified(statement)}
    texts = {kind: sorted(text for text, other in kinds if other == kind) for kind in ("literal", "name", "measure")}
    literals, names = (pd.Series(texts[kind], dtype="str") for kind in ("literal", "name"))
    whole, parts, name_parts = as_phrases(literals), phrases_within(literals), phrases_within(names)
    parts = parts[parts.str.len() >= _MIN_PART]
    origins = protected.find_phrases(pd.concat([whole, parts, name_parts]).tolist(), must_identify=literals.empty)
    identifying = {phrase: origin for phrase, origin in origins.items() if origin.identifies}
    found = {
        "literal": _with_spans(literals, protected) | _by_text(literals, pd.concat([parts, whole]), origins),
        "name": _with_spans(names, protected) | _by_text(names, name_parts, identifying),
        "measure": protected.find_measures(texts["measure"]),
        "bytes": {text: _UNKNOWN for text, kind in kinds if kind == "bytes"},
    }
    others = literals[~(literals.isin(list(found["literal"])) | protected.is_published(literals))]
    found["literal"] |= _excerpts(others, protected) | _with_measures(others, protected)
    return [
        {place: origin for place, token, kind in _classified(statement) if (origin := found[kind].get(token.text))}
        for statement in statements
    ]


def _classified(statement: Statement) -> Iterator[tuple[int, Token, str]]:
    """Each token's place, with each of the ways in which it could spell a value."""
    for place, token in enumerate(statement.tokens):
        if token.token_type in BYTES:
            yield from [(place, token, "bytes")] * (len(token.text) > _MAX_PLAIN_BYTES)
        elif statement.is_particular_measure(place):
            yield from ((place, token, "measure"), (place, token, "literal"))
        elif statement.is_text(place):
            is_plain_measure = re.fullmatch(rf"{DATE}|-?[\d.]{{1,4}}", token.text)
            yield from [(place, token, "literal")] * (not is_plain_measure and token.text != HIDDEN)
        elif token.token_type in (TokenType.VAR, TokenType.IDENTIFIER):
            yield place, token, "name"


def _excerpts(literals: pd.Series, protected: ProtectedValues) -> dict[str, SourceColumn]:
    """The literals that stand inside a few subjects' texts, or that have a word which does."""
    phrases = pd.concat([as_phrases(literals), as_words(literals).str.split().explode().dropna().astype("str")])
    # A short or a round one, such as what has replaced a real number, may stand in any text by chance.
    phrases = phrases.loc[[len(phrase) >= _MIN_PART and len(set(phrase)) > 3 for phrase in phrases]]
    return _by_text(literals, phrases, protected.find_excerpts(phrases))


def _with_measures(literals: pd.Series, protected: ProtectedValues) -> dict[str, SourceColumn]:
    """The literals that have a rare number or date inside them, as a pattern or a message may."""
    found = [
        (position, match[0])
        for position, literal in literals.items()
        for match in re.finditer(rf"{DATE}|-?\d+(\.\d+)?", literal)
        if _is_precise(match[0])
    ]
    measures = pd.Series([text for _, text in found], [position for position, _ in found], dtype="str")
    return _by_text(literals, measures, protected.find_measures(measures.unique().tolist()))


def _is_precise(measure: str) -> bool:
    """Whether a number or a date is not round."""
    if re.fullmatch(DATE, measure):
        return measure[8:10] != "01" and measure[5:10] != "12-31"
    digits = re.sub(r"\D", "", measure).lstrip("0")
    return len(digits) >= 5 and len(digits.rstrip("0")) >= 4


def _by_text(texts: pd.Series, phrases: pd.Series, origins: Mapping[str, SourceColumn]) -> dict[str, SourceColumn]:
    return {texts[position]: origins[phrase] for position, phrase in phrases.items() if phrase in origins}


def _with_spans(texts: pd.Series, protected: ProtectedValues) -> dict[str, SourceColumn]:
    spans = sensitive_spans(texts)
    return dict.fromkeys(texts[spans.index[~protected.is_published(spans)]], _UNKNOWN)


def _is_in_list(token: Token) -> bool:
    return token.token_type in (TokenType.IDENTIFIER, TokenType.STRING, TokenType.COMMA, TokenType.L_PAREN)
