"""Text as features: the scores of a ridge regression of the target on its word and character n-grams.

The training rows get cross-fitted scores, so that the trees learn how far to trust the score of a new row. An n-gram
of too few entities is left out, so a saved model holds no rare word.
"""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize

from tree_assets.core.records import Array
from tree_assets.core.seeds import stream
from tree_assets.core.workers import one_blas_thread, stop_if_cancelled
from tree_assets.frames.categorical import factorized
from tree_assets.schema.kinds.catalogue import Column

_TOKEN = re.compile(r"\w+|[^\w\s]")
_CHARACTERS = (2, 4)  # the shortest and the longest character n-gram
_MAX_LENGTH = 5_000  # Later characters of a cell are not read.
_MAX_ROWS, _MAX_CHARACTERS = 50_000, 5_000_000  # of the sample that is learnt from
_MAX_TERMS, _MAX_COEFFICIENTS = 30_000, 300_000  # for words, and again for characters
_FOLDS, _PENALTIES = 5, (30.0, 10.0, 3.0, 1.0, 0.3)


@dataclass(frozen=True)
class NGrams:
    """A TF-IDF vectorizer, in which the words and the characters of a text weigh the same."""

    words: list[str]  # single words and pairs
    characters: list[str]  # within a word, which is padded with spaces
    idf: Array  # (words + characters,)

    def transform(self, series: pd.Series) -> sparse.csr_matrix:
        codes, texts = _distinct_texts(series)
        blocks, weights = [], np.split(self.idf, [len(self.words)])
        for count, vocabulary, idf in zip(_COUNTERS, self._positions, weights, strict=True):
            if vocabulary:
                blocks.append(normalize(count(texts, vocabulary)[0].multiply(idf).tocsr()))
        return sparse.hstack(blocks, format="csr")[codes]

    @cached_property
    def _positions(self) -> list[dict[str, int]]:
        return [{term: i for i, term in enumerate(terms)} for terms in (self.words, self.characters)]


@dataclass(frozen=True)
class TextFeature:
    column: Column
    ngrams: NGrams
    coefficients: Array  # (terms, outputs)
    intercept: Array  # (outputs,)

    def __post_init__(self) -> None:
        terms = len(self.ngrams.words) + len(self.ngrams.characters)
        if (self.ngrams.idf.shape, self.coefficients.shape) != ((terms,), (terms, len(self.intercept))):
            raise ValueError("the coefficients do not fit the n-grams")

    @property
    def names(self) -> list[str]:
        outputs = len(self.intercept)
        scores = ["words"] if outputs == 1 else [f"words for class {k + 1}" for k in range(outputs)]
        return [f"{self.column.name} ({part})" for part in (*scores, "length")]

    def fill(self, series: pd.Series, out: np.ndarray) -> None:
        out[:-1] = (self.ngrams.transform(series) @ self.coefficients + self.intercept).T
        out[-1] = _lengths(series)


def fit_text(
    column: Column, series: pd.Series, y: np.ndarray, entities: np.ndarray, groups: np.ndarray, min_count: int
) -> tuple[TextFeature, np.ndarray] | None:
    """A column's feature and its values in these rows, or None if the text predicts no better than a constant.

    `y` is (rows, outputs). Rows of one of the `groups` are scored by a model that saw none of them.
    """
    rng, lengths = stream(0, "text"), _lengths(series)
    order = rng.permutation(len(y))[:_MAX_ROWS]
    sample = order[np.minimum(lengths[order], _MAX_LENGTH).cumsum() <= _MAX_CHARACTERS]
    max_terms = min(_MAX_TERMS, _MAX_COEFFICIENTS // y.shape[1])
    ngrams = _fit_ngrams(series.iloc[sample], entities[sample], min_count, max_terms)
    folds = pd.factorize(groups[sample])[0] % _FOLDS
    if not (ngrams and folds.any()):
        return None
    with one_blas_thread():
        scores, models = _cross_fit(ngrams.transform(series.iloc[sample]), y[sample], folds)
    if np.mean((scores - y[sample]) ** 2) >= y[sample].var(axis=0).mean():
        return None
    coefficients = np.array([model.coef_.reshape(y.shape[1], -1).T for model in models], np.float32).mean(axis=0)
    feature = TextFeature(column, ngrams, coefficients, np.mean([model.intercept_ for model in models], axis=0))
    values = np.empty((len(y), len(feature.names)), np.float32)
    values[sample] = np.c_[scores, lengths[sample]]
    others = np.setdiff1d(np.arange(len(y)), sample)
    for rows in np.array_split(others, len(others) // len(sample) + 1):
        feature.fill(series.iloc[rows], filled := np.empty((len(feature.names), len(rows))))
        values[rows] = filled.T
    return feature, values


def _cross_fit(matrix: sparse.csr_matrix, y: np.ndarray, folds: np.ndarray) -> tuple[np.ndarray, list[Ridge]]:
    """Each row's held-out scores, and each fold's model. The first fold chooses the penalty."""
    scores, models = np.empty(y.shape), []

    def fit(held_out: np.ndarray, penalty: float) -> tuple[Ridge, np.ndarray]:
        stop_if_cancelled()
        model = Ridge(penalty, solver="sparse_cg", tol=1e-2).fit(matrix[~held_out], y[~held_out])
        return model, model.predict(matrix[held_out]).reshape(-1, y.shape[1])

    least_error, chosen = np.inf, _PENALTIES[0]
    for penalty in _PENALTIES:
        if (error := np.mean((fit(folds == 0, penalty)[1] - y[folds == 0]) ** 2)) >= least_error:
            break
        least_error, chosen = error, penalty
    for fold in np.unique(folds):
        model, scores[folds == fold] = fit(folds == fold, chosen)
        models.append(model)
    return scores, models


def _fit_ngrams(series: pd.Series, entities: np.ndarray, min_count: int, max_terms: int) -> NGrams | None:
    codes, texts = _distinct_texts(series)
    entities, shape = pd.factorize(entities)[0], (len(codes), len(texts))
    texts_of_entities = sparse.csr_matrix((np.ones(len(codes)), (entities, codes % len(texts))), shape)
    kept, idf = [], []
    for counts, terms in (count(texts, None) for count in _COUNTERS):
        holders = (texts_of_entities @ counts).getnnz(axis=0)
        common = np.argsort(-holders, kind="stable")[: min(max_terms, np.count_nonzero(holders >= min_count))]
        kept.append(terms[common].tolist())
        idf.append(1 + np.log((entities.max() + 1) / holders[common]))
    return NGrams(kept[0], kept[1], np.concatenate(idf).astype(np.float32)) if kept[1] else None


def _word_counts(texts: list[str], vocabulary: dict[str, int] | None) -> tuple[sparse.csr_matrix, np.ndarray]:
    """Which words and pairs of words each text has, and those terms."""
    words = CountVectorizer(analyzer=_words_and_pairs, vocabulary=vocabulary, binary=True)
    return words.fit_transform(texts), words.get_feature_names_out()


def _character_counts(texts: list[str], vocabulary: dict[str, int] | None) -> tuple[sparse.csr_matrix, np.ndarray]:
    """Which character n-grams each text has, and those n-grams. Each distinct word is cut up only once."""
    tokens = CountVectorizer(analyzer=_TOKEN.findall, binary=True)
    by_token = tokens.fit_transform(texts)
    characters = CountVectorizer(analyzer="char_wb", ngram_range=_CHARACTERS, vocabulary=vocabulary)
    counts = by_token @ characters.fit_transform(tokens.get_feature_names_out())
    return counts.sign(), characters.get_feature_names_out()


_COUNTERS = _word_counts, _character_counts


def _words_and_pairs(text: str) -> list[str]:
    words = _TOKEN.findall(text)
    return [*words, *map(" ".join, pairwise(words))]


def _distinct_texts(series: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Each cell's position among the distinct texts. An empty cell has -1, and the last text stands for it."""
    codes, texts = factorized(series)
    return codes, [*(text[:_MAX_LENGTH].casefold() for text in texts), "∅"]


def _lengths(series: pd.Series) -> np.ndarray:
    codes, texts = factorized(series)
    return np.append(texts.str.len(), 0)[codes]
