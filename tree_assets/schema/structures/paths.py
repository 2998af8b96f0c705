"""A materialised path, which spells out a row's ancestors, as `00010002`, `1/5/9/` or `top.science` does."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tree_assets.frames.columns import as_texts
from tree_assets.schema.structures.forest import Forest

NEARLY_ALL = 0.95  # of the real rows, that must agree with a tree. An application lets a few of its figures go stale.
_SEPARATORS = "./,|:-"

_Chain = tuple[str, ...]  # the steps from a root down to a row


@dataclass(frozen=True)
class PathForm:
    """How a path is spelt. It holds no step of a real one."""

    separator: str  # Without one, the steps are numbers in base 36, all of the same width.
    width: int = 1  # of a step that is a number
    start: str = ""
    end: str = ""
    label: str | None = None  # the column that a step is taken from. Without one, it numbers the siblings.
    has_self: bool = True  # whether the last step is the row's own, and not its parent's
    blank: str | None = None  # the path without any step
    is_plain: bool = False  # whether a step has only letters, digits and underscores, as in PostgreSQL's ltree

    def paths(self, frame: pd.DataFrame, forest: Forest, earlier_roots: int) -> pd.Series:
        """The path of each drawn row. No two rows that end theirs in their own step have the same."""
        if self.label:
            steps = as_texts(frame[self.label]).fillna("_").reset_index(drop=True)
            steps = steps.str.replace(r"[^A-Za-z0-9]" if self.is_plain else re.escape(self.separator), "_", regex=True)
            repeats = steps.groupby([steps, forest.parents]).cumcount()
            steps = steps.where(repeats == 0, steps + "__" + repeats.astype("str"))
        else:
            numbers = forest.ranks + 1 + earlier_roots * (forest.parents < 0)
            steps = pd.Series([np.base_repr(n, 10 if self.separator else 36).zfill(self.width) for n in numbers])
        chains = steps.to_numpy(object, copy=True)
        for rows in forest.downwards():
            chains[rows] = chains[forest.parents[rows]] + self.separator + chains[rows]
        paths = self.start + chains + self.end
        return pd.Series(paths if self.has_self else np.append(paths, [self.blank])[forest.parents], frame.index, "str")


def read_paths(frame: pd.DataFrame, name: str, labels: list[str]) -> tuple[PathForm, np.ndarray] | None:
    """The form of a column of paths, and the position of each row's parent by them. None if they are no paths.

    `labels` are the columns that the steps may be taken from. The first is the table's key.
    """
    texts = as_texts(frame[name])
    for form, chains in _readings(texts):
        endings: list[list[_Chain]] = [[()] * len(chains)]
        if labels:
            endings.append([(key,) for key in as_texts(frame[labels[0]])])
        for has_self, ends in zip((True, False), endings, strict=False):
            whole = [chain + end for chain, end in zip(chains, ends, strict=True)]
            places = {chain: row for row, chain in enumerate(whole) if chain}
            parents = np.array([places.get(chain[:-1], -1) for chain in whole])
            is_placed = (parents >= 0) | np.array([len(chain) == 1 for chain in whole])
            is_flat = bool(form.separator) and not (parents >= 0).any()
            if min(is_placed.mean(), len(places) / len(whole)) >= NEARLY_ALL and not is_flat:
                steps = pd.Series([chain[-1] if chain else "" for chain in whole], frame.index, "str")
                label = next(
                    (label for label in labels if (as_texts(frame[label]) == steps).mean() >= NEARLY_ALL), None
                )
                blank = next((text for text, chain in zip(texts, chains, strict=True) if not chain), None)
                lengths = steps.str.len()
                return replace(
                    form,
                    width=int(lengths.min() if lengths.nunique() == 1 or not form.separator else 1),
                    label=label if form.separator else None,
                    has_self=has_self,
                    blank=blank if isinstance(blank, str) else None,
                    is_plain=bool(steps.str.fullmatch(r"\w*").all()),
                ), parents
    return None


def _readings(texts: pd.Series) -> Iterator[tuple[PathForm, list[_Chain]]]:
    """Each way in which the texts can be cut into steps."""
    texts = texts.fillna("")
    filled = texts[texts.str.contains(r"\w")]
    if not len(filled):
        return
    if texts.str.fullmatch(r"[0-9A-Z]+").all() and not (texts.str.len() % (width := texts.str.len().min())).any():
        yield PathForm("", width), [tuple(re.findall("." * width, text)) for text in texts]
    # Ancestors' ids have no separator where no row is deeper than a root's child. Rails would then use a slash.
    for separator in [
        separator for separator in _SEPARATORS if filled.str.contains(separator, regex=False).any()
    ] or "/":
        start, end = (separator * bool(has(separator).all()) for has in (filled.str.startswith, filled.str.endswith))
        yield PathForm(separator, 1, start, end), [tuple(filter(None, text.split(separator))) for text in texts]
