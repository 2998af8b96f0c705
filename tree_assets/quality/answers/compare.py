"""Asking the real rows and the copy the same questions, for a lone table and a database alike."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from tree_assets.analyses.declared import Analysis
from tree_assets.core.seeds import stream
from tree_assets.frames.dtypes import concatenated
from tree_assets.quality.answers.findings import Noise, judge_declared, judge_undeclared
from tree_assets.quality.answers.undeclared import REGRESSIONS, Column, Slope, random_slopes
from tree_assets.quality.encoder import OrdinalEncoder
from tree_assets.quality.measures import Answers
from tree_assets.quality.records import BatchJoins, Copy, Records
from tree_assets.relational.source.join_index import JoinIndex
from tree_assets.relational.source.keys import Frames
from tree_assets.schema.entities import without_excess
from tree_assets.schema.table import Schema

MAX_ROWS = 5_000  # of each side, for the undeclared regressions
_MIN_REGRESSIONS = 60  # for each table of a database
_MIN_SUBJECTS = 10  # behind an undeclared slope, for it to be judged and shown


@threadpool_limits.wrap(1)
def compare_answers(
    records: Mapping[str, Records],
    copy: Copy,
    analyses: Sequence[Analysis] = (),
    public: Mapping[str, Schema] | None = None,
) -> Answers:
    """Compare the copy's answers with those of all the real rows, the held-out ones too.

    Parameters
    ----------
    records : mapping of str to Records
        The real rows of each private table.
    copy : Copy
        Of a long one, only the first batches are read.
    public : mapping of str to Schema, optional
        The public tables of a database, whose columns may be predictors.
    """
    first = next(iter(records.values()))
    joins, seed, min_count = first.joins, first.seed, first.min_count
    learned = {name: table for name, table in records.items() if not (joins and joins.is_tiny(name))}
    real, subjects = dict(joins.frames) if joins else {first.name: first.real}, {}
    for name, table in records.items():
        subjects[name] = table.subjects
        if table.comparable:
            alike = table.comparable(table.real)
            real[name], subjects[name] = real[name].loc[alike.index].reset_index(drop=True), table.subjects[alike.index]
            real[name] = real[name].assign(
                **{column.name: alike[column.name].array for column in table.schema.modelled}
            )
    synthetic = _first_batches(copy, real)

    def noise(name: str, real_rows: int, rows: int) -> Noise:
        """The noise with samples of so many rows of a table. It is at least that of a redraw of the real rows."""
        held_out, whole = records[name].held_out.mean(), len(real[name])
        variance = max(real_rows / max(rows, 1), whole / max(len(synthetic[name]), 1)) + 1 - real_rows / whole
        return Noise(math.sqrt(real_rows / max(rows, 1)), math.sqrt(max(1, variance, held_out / (1 - held_out))))

    paths = joins.database.paths if joins else None
    modelled = {name: [c.name for c in table.schema.modelled if name in learned] for name, table in records.items()}
    fitted = [analysis.fit(real, subjects, paths, min_count, modelled) for analysis in analyses]
    declared = [(found, noise(found.table, found.rows, len(synthetic[found.table]))) for found in fitted]

    schemas = {name: table.schema for name, table in learned.items()} | dict(public or {})
    encoders = {name: OrdinalEncoder.fit(schema, real[name], min_count) for name, schema in schemas.items()}
    sides = [BatchJoins(joins, side) for side in (real, synthetic)] if joins else []
    slopes = list[tuple[Slope, Noise]]()
    for name in (name for name in learned if len(real[name]) and len(synthetic[name])):
        rng, codes = stream(seed, "answers", name), pd.factorize(subjects[name])[0]
        samples = [np.flatnonzero(without_excess(codes, min_count)), np.arange(len(synthetic[name]))]
        samples = [rng.choice(rows, min(len(rows), MAX_ROWS), replace=False) for rows in samples]
        frames = [side[name].iloc[rows] for side, rows in zip((real, synthetic), samples, strict=True)]
        codes = pd.factorize(codes[samples[0]])[0]
        columns = _columns(f"{name}." * bool(joins), encoders[name], frames, codes)
        columns += _related_columns(name, sides, samples, encoders, subjects, codes, copy.shared) if sides else []
        found = random_slopes(columns, rng, max(REGRESSIONS // len(learned), _MIN_REGRESSIONS))
        of_samples = noise(name, *map(len, samples))
        slopes += [(slope, of_samples) for slope in found if slope.subjects >= max(_MIN_SUBJECTS, min_count)]
    return Answers(
        judge_declared(declared, synthetic) if declared else [], judge_undeclared(slopes) if slopes else None
    )


def _first_batches(copy: Copy, real: Frames) -> Frames:
    """Join batches of the copy until it has as many rows as the real tables."""
    batches, missing = list[Frames](), sum(len(real[name]) for name in real if name not in copy.shared)
    for batch in copy.joined(list(real)):
        if batches and any(batch[name] is not batches[0][name] for name in real if name in copy.shared):
            break  # It has another window of a large public table, so it does not join with the first.
        batches.append(batch)
        if (missing := missing - sum(len(batch[name]) for name in real if name not in copy.shared)) <= 0:
            break
    return {name: concatenated(batch[name] for batch in batches[: 1 if name in copy.shared else None]) for name in real}


def _columns(
    prefix: str, encoder: OrdinalEncoder, frames: Sequence[pd.DataFrame], subjects: np.ndarray
) -> list[Column]:
    real, synthetic = map(encoder.transform, frames)
    return [
        Column(prefix + name, real[:, index], synthetic[:, index], encoder.categories.get(name), subjects)
        for index, name in enumerate(encoder.names)
    ]


def _related_columns(
    name: str,
    sides: Sequence[JoinIndex],
    samples: Sequence[np.ndarray],
    encoders: Mapping[str, OrdinalEncoder],
    all_subjects: Mapping[str, np.ndarray],
    subjects: np.ndarray,
    shared: Sequence[str],
) -> Iterator[Column]:
    """The columns of each row's ancestors, and the counts of the children that belong to it."""
    real = sides[0]
    for alias, path in real.database.paths(name).items():
        parent = path[-1].parent
        positions = [side.follow(name, path)[rows] for side, rows in zip(sides, samples, strict=True)]
        if parent in encoders and all(len(side.frames[parent]) for side in sides):
            frames = [side.frames[parent].iloc[rows] for side, rows in zip(sides, positions, strict=True)]
            clusters = pd.factorize(all_subjects[parent][positions[0]])[0] if parent in all_subjects else subjects
            for column in _columns(f"{alias}.", encoders[parent], frames, clusters):
                column.real[positions[0] < 0] = column.synthetic[positions[1] < 0] = np.nan
                yield column._replace(is_outcome=False)
    for key in real.database.keys_to(name):
        if key.child in encoders and key == real.owner(key.child) and name not in shared:
            counts = (side.counts(key)[rows].astype(float) for side, rows in zip(sides, samples, strict=True))
            yield Column(f"count({key.child})", next(counts), next(counts), None, subjects)
