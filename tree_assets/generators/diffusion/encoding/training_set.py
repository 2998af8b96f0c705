"""Fitting the latent space to a table, and the training rows in it."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import ndtr

from tree_assets.core.records import Array
from tree_assets.core.seeds import stream
from tree_assets.fake.repeats import Repeats
from tree_assets.frames.columns import with_text_labels
from tree_assets.generators.diffusion.encoding.latent import LatentSpace
from tree_assets.generators.diffusion.encoding.lookups import find_lookups, replace_rare
from tree_assets.generators.diffusion.encoding.value_types import find_value_types
from tree_assets.generators.diffusion.encoding.variables import (
    CategoricalVariable,
    Lookup,
    dequantize,
    fit_numeric,
    midrank_scores,
)
from tree_assets.generators.diffusion.limits import training_rows
from tree_assets.generators.diffusion.prior.em import impute_scores
from tree_assets.generators.options import EncodingSettings
from tree_assets.learning.codec import Codec, fit_codec
from tree_assets.learning.quantiles import value_counts, winsorize
from tree_assets.learning.rows import Rows
from tree_assets.schema.entities import entity_codes, representative_rows
from tree_assets.schema.kinds.invented import Invented
from tree_assets.schema.table import Schema

MAX_DISCRETE_VALUES = 20  # A number with no more is modelled as a category.
# The prior of fewer subjects has one component or so, in which only scores are correlated, and categories are not.
# So such a table keeps a number of few values as a score, and a point mass as a step of its quantile function.
MIN_SUBJECTS_FOR_CODES = 500
_ROWS_FOR_TYPES = 50_000
_MAX_CELL_ROWS, _MAX_CELLS = 40_000, 4_000_000
_MIN_GROUPS = 8


@dataclass(frozen=True)
class TrainingSet:
    """The training rows, in random order. A number is an interval of ranks, from which each use draws a score."""

    codec: Codec
    space: LatentSpace
    ranks: Array  # (2, rows, numeric variables): the lowest and the highest
    codes: Array  # (rows, categorical variables)
    missing: Array  # (rows, numeric variables): true where the rank was imputed
    groups: Array  # (rows,): the rows of a group stay together when some are held out
    marginals: list[Array]  # the probabilities of each code's values
    target: int | None  # the index of the target among the numbers and then the codes
    class_column: int | None  # its index among the codes, if each class gets its own trees
    cells: Array  # (rows, fields) for the first rows, which the discriminator learns from

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def entities_per_row(self) -> float:
        """The number of groups over the number of rows: a row's weight if the rows of one group are all alike."""
        return (int(self.groups.max()) + 1) / len(self)

    def dequantized(self, rows: np.ndarray | slice, rng: np.random.Generator) -> Rows:
        """These rows as the diffusion models them, with fresh scores for the tied values."""
        return Rows(dequantize(self.ranks[:, rows], rng), self.codes[rows])

    def midranks(self, count: int) -> Rows:
        """The first rows, as `LatentSpace.encode` gives them."""
        ranks = np.where(self.missing[:count], np.nan, self.ranks[:, :count])
        return Rows(midrank_scores(ranks), self.codes[:count])


def encode(
    frame: pd.DataFrame, schema: Schema, target: str | None, settings: EncodingSettings, seed: int
) -> TrainingSet:
    """Fit the codec and the latent space to a table, and encode its rows, or a random sample of a large one."""
    rng = stream(seed, "encode")
    frame, schema = _without_dominance(frame, schema, settings.min_category_count)
    codec = fit_codec(frame, schema, settings.min_category_count)
    chosen = rng.permutation(len(frame))[: training_rows(*frame.shape)]
    cells, entities = np.asfortranarray(codec.encode(frame.iloc[chosen])), entity_codes(frame, schema)[chosen]
    field = None if target is None else codec.field_of(target)
    is_categorical = np.array([codec_field.cardinality > 0 for codec_field in codec.fields])
    space, winsorized = _fit_space(cells, entities, is_categorical, field, settings, rng)
    ranks, codes = space.rank_intervals(winsorized), space.codes(cells)
    replace_rare(codes, cells, np.isnan(cells) & is_categorical, space.categoricals, space.lookups, rng)
    counts = [np.bincount(column, minlength=size) for column, size in zip(codes.T, space.cardinalities, strict=True)]
    marginals = [np.maximum(count, 1e-3) / np.maximum(count, 1e-3).sum() for count in counts]
    class_column, missing = space.index_of(field) if settings.per_class else None, np.isnan(ranks[0])
    head = cells[: min(_MAX_CELL_ROWS, _MAX_CELLS // cells.shape[1])].copy(order="F")
    training = TrainingSet(
        codec,
        space,
        ranks,
        codes,
        missing,
        _groups(entities, rng),
        marginals,
        space.feature_of(field),
        class_column,
        head,
    )
    if not missing.any():
        return training
    start = Rows(dequantize(np.where(missing, np.arange(2, dtype=np.float32)[:, None, None], ranks), rng), codes)
    return replace(training, ranks=np.where(missing, ndtr(impute_scores(start, missing, marginals, rng)), ranks))


def _without_dominance(frame: pd.DataFrame, schema: Schema, min_count: int) -> tuple[pd.DataFrame, Schema]:
    """Drop the excess rows of an entity that dominates the table, and refit how often invented values repeat."""
    kept = with_text_labels(representative_rows(frame, schema, min_count))
    if len(kept) == len(frame):
        return frame, schema
    columns = [
        replace(column, repeats=Repeats.fit(kept[column.name]))
        if isinstance(column, Invented) and column.repeats.any
        else column
        for column in schema.columns
    ]
    return kept, replace(schema, columns=columns)


def _groups(entities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The entities, numbered in random order. If they are too few to hold some out, each row is a group."""
    distinct, codes = np.unique(entities, return_inverse=True)
    return rng.permutation(len(distinct))[codes] if len(distinct) >= _MIN_GROUPS else np.arange(len(entities))


def _fit_space(
    cells: np.ndarray,
    entities: np.ndarray,
    is_categorical: np.ndarray,
    target: int | None,
    settings: EncodingSettings,
    rng: np.random.Generator,
) -> tuple[LatentSpace, np.ndarray]:
    """The space, and the cells with each numeric variable winsorized. The `target` field is never a lookup."""
    categoricals = [
        CategoricalVariable(field, values)
        for field, declared in enumerate(is_categorical)
        if (values := _categories(cells[:, field], entities, declared, settings)) is not None
    ]
    rare = np.isnan(cells) & is_categorical
    categoricals, lookups = (
        find_lookups(cells, rare, categoricals, target, entities, settings.min_category_count)
        if settings.structure
        else (categoricals, [])
    )
    is_small, ordinals = len(np.unique(entities)) < MIN_SUBJECTS_FOR_CODES, set[int]()
    if is_small:
        categoricals, lookups, ordinals = _without_ordinals(cells, categoricals, lookups, is_categorical, target)
    taken = {variable.field for variable in categoricals} | {variable.field for variable in lookups}
    fields = [field for field in range(cells.shape[1]) if field not in taken]
    sample, winsorized, numerics = slice(_ROWS_FOR_TYPES), cells.copy("F"), []
    for i, field in enumerate(fields):
        winsorized[:, field] = winsorize(cells[:, field], entities, settings.min_category_count)
        searched = settings.model_copy(update={"structure": False}) if field in ordinals else settings
        has_missing = np.isnan(cells[:, field]).any()
        types = find_value_types(cells[sample], entities[sample], field, fields[:i], has_missing, searched, is_small)
        variable = fit_numeric(cells, winsorized[:, field], entities, field, types, settings.min_category_count, rng)
        numerics.append(replace(variable, is_ordinal=field in ordinals))
    return LatentSpace(numerics, categoricals, lookups), winsorized


def _without_ordinals(
    cells: np.ndarray,
    variables: list[CategoricalVariable],
    lookups: list[Lookup],
    is_categorical: np.ndarray,
    target: int | None,
) -> tuple[list[CategoricalVariable], list[Lookup], set[int]]:
    """Take out the numbers of three values or more, unless one is the target or has lookups. Also give their fields.

    Their `cells` become the nearest common value, so that the copy has no other.
    """
    determinants, kept, ordinals = {lookup.determinant for lookup in lookups}, list[int](), set[int]()
    for place, variable in enumerate(variables):
        is_ordinal = not is_categorical[variable.field] and np.isfinite(variable.values).sum() > 2
        if is_ordinal and variable.field != target and place not in determinants:
            cells[:, variable.field] = variable.values[variable.encode(cells)]
            ordinals.add(variable.field)
        else:
            kept.append(place)
    lookups = [replace(lookup, determinant=kept.index(lookup.determinant)) for lookup in lookups]
    return [variables[place] for place in kept], lookups, ordinals


def _categories(
    values: np.ndarray, entities: np.ndarray, is_categorical: bool, settings: EncodingSettings
) -> np.ndarray | None:
    """The values of a field that is to be a categorical variable, or None for one that is to be numeric."""
    present = values[~np.isnan(values)]
    distinct, counts, people = value_counts(present, entities[~np.isnan(values)])
    if is_categorical:
        return distinct if len(distinct) else np.zeros(1)
    common = people >= max(settings.min_category_count, 2)
    is_few = common.sum() <= (MAX_DISCRETE_VALUES if settings.structure else 2)
    # The other values become the nearest common one, which would cut off a tail of any weight.
    negligible = min(0.03 * len(present), max(0.002 * len(present), 2 * settings.min_category_count))
    missing = [np.nan] if len(present) < len(values) else []
    return np.r_[distinct[common], missing] if is_few and counts[~common].sum() <= negligible else None
