"""Templates such as `{first}.{last|lower}`: text with the names of columns in braces. Nothing in one is evaluated."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping

import pandas as pd
from faker.decode import unidecode

from tree_assets.fake.words import joined
from tree_assets.frames.categorical import factorized
from tree_assets.frames.dtypes import taken

_MIN_MATCHING = 0.9
_MIN_VALUES = 5
_MIN_LENGTH = 2  # A shorter value stands in many texts by chance.


def _slug(texts: pd.Series) -> pd.Series:
    plain = texts.map(unidecode, na_action="ignore").astype("str").str.lower().str.replace(r"[^\w\s-]", "", regex=True)
    return plain.str.replace(r"[-\s]+", "-", regex=True).str.strip("-_")


FILTERS: dict[str, Callable[[pd.Series], pd.Series]] = {
    "": lambda texts: texts,
    "|lower": lambda texts: texts.str.lower(),
    "|upper": lambda texts: texts.str.upper(),
    "|slug": _slug,
}
_TOKEN = re.compile(r"\{\{|\}\}|\{([^{}]+?)(\|lower|\|upper|\|slug|)\}")


def columns_in(template: str) -> list[str]:
    """The columns that a template names."""
    return [match[1] for match in _TOKEN.finditer(template) if match[1]]


def literals_in(template: str) -> list[str]:
    """The texts before, between and after its columns."""
    texts, end = [""], 0
    for match in _TOKEN.finditer(template):
        texts[-1] += template[end : match.start()] + ("" if match[1] else match[0][0])
        texts, end = texts + [""] * bool(match[1]), match.end()
    return [*texts[:-1], texts[-1] + template[end:]]


def rendered(template: str, frame: pd.DataFrame) -> pd.Series:
    """The template's text for each row. An empty cell gives a blank."""
    first, *literals = literals_in(template)
    fields = [(match[1], match[2]) for match in _TOKEN.finditer(template) if match[1]]
    parts: list[object] = [pd.Series([first] * len(frame), dtype="str")]
    for (name, filter), literal in zip(fields, literals, strict=True):
        parts += [_filtered(frame[name], filter).fillna(""), literal]
    return joined(*parts).set_axis(frame.index)


def spellings(sample: pd.DataFrame) -> dict[str, list[str]]:
    """What each column of a sample gives with each filter, by the field that a template has for that."""
    names = (name for name in sample if not re.search(r"[{}|]", name))
    return {
        f"{{{name}{filter}}}": _filtered(sample[name], filter).fillna("").tolist()
        for name in names
        for filter in FILTERS
    }


def find_template(texts: list[str], fields: Mapping[str, list[str]]) -> str | None:
    """Find the template that gives nearly all these texts, but for a number at the end that keeps them apart.

    `fields` come from `spellings`. A blank text is ignored.
    """
    rows = [row for row, text in enumerate(texts) if text]
    hits = {field: sum(cells[row] in texts[row] for row in rows if cells[row]) for field, cells in fields.items()}
    # Where two fields spell the same, the one that fits more rows is taken, and then the plainer.
    usable = sorted((field for field in fields if hits[field] >= _MIN_MATCHING * len(rows)), key=lambda f: -hits[f])
    usable = [field for field in usable if len({fields[field][row] for row in rows}) >= _MIN_VALUES]
    if not usable:
        return None
    found = ("".join(_pieces(texts[row], {fields[field][row]: field for field in reversed(usable)})) for row in rows)
    counts = Counter(re.sub(r"(?<=\})[-_ ]?[0-9]{1,6}$", "", template) for template in found)
    template, count = counts.most_common(1)[0]
    return template if count >= _MIN_MATCHING * len(rows) and columns_in(template) else None


def _pieces(text: str, fields: Mapping[str, str]) -> Iterator[str]:
    """Split a text into the fields of these values, the longest first, and the escaped characters between them."""
    values, position = sorted((value for value in fields if len(value) >= _MIN_LENGTH), key=len, reverse=True), 0
    while position < len(text):
        value = next((value for value in values if text.startswith(value, position)), None)
        yield fields[value] if value else text[position] * (1 + (text[position] in "{}"))
        position += len(value or " ")


def _filtered(cells: pd.Series, filter: str) -> pd.Series:
    codes, texts = factorized(cells)
    if cells.dtype.kind == "M":
        texts = texts.str.removesuffix(" 00:00:00")
    return taken(FILTERS[filter](pd.Series(texts, dtype="str")), codes)
