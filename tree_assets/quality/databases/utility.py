"""Utility in a database: train on the copy, with features from its related rows, and test on real subjects."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from tree_assets.core.seeds import stream
from tree_assets.features.layout import Layout
from tree_assets.features.own import own_schema
from tree_assets.features.paths import FeatureOptions
from tree_assets.features.steps import compute_features, fit_features, with_features
from tree_assets.quality.encoder import OrdinalEncoder
from tree_assets.quality.fidelity.utility import MAX_ROWS, utility
from tree_assets.quality.measures import Utility
from tree_assets.quality.records import Copy, Records
from tree_assets.quality.subsampling import subsample
from tree_assets.schema.table import Schema


def related_utility(
    records: Records, copy: Copy, schemas: Mapping[str, Schema], options: FeatureOptions
) -> Utility | None:
    """Measure `utility` with the features that a predictor of the table has. Both sides get the same ones."""
    assert records.joins
    name, database, rng = records.name, records.joins.database, stream(records.seed, "related utility")
    layout = Layout.of(database, schemas, {table: records.joins.size(table) for table in database.tables}, options)
    alike = records.comparable(records.real).index if records.comparable else records.real.index
    sides = [
        subsample(records.joins.frames[name].loc[alike][records.held_out[alike] == side], MAX_ROWS, rng)
        for side in (0, 1)
    ]
    rows = pd.concat(sides)
    fitted = fit_features(layout, layout.encoded(records.joins.frames), rows)
    real = pd.concat([rows, fitted.values], axis=1)
    schema = with_features(own_schema(database, options, schemas[name], rows), fitted.plan)
    encoder, drawn = OrdinalEncoder.fit(schema, real[: len(sides[0])], records.min_count), []
    for frames in copy.joined(list(layout.tables)):
        rows = subsample(frames[name], MAX_ROWS, rng)
        values = compute_features(fitted.plan, database, layout.encoded(frames), rows)
        drawn.append(encoder.transform(pd.concat([rows, values], axis=1)))
        if sum(map(len, drawn)) >= MAX_ROWS or name in copy.shared:
            break
    train, holdout = np.split(encoder.transform(real), [len(sides[0])])
    return utility(encoder, train, np.vstack(drawn), holdout, options.target)
