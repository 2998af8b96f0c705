"""A simulated table whose fresh rows are what a perfect synthesizer would give."""

from dataclasses import replace

import numpy as np
import pandas as pd

from tree_assets.analyses.declared import parse_analyses
from tree_assets.constraints.discovery.infer import find_invariants
from tree_assets.quality.answers.compare import compare_answers
from tree_assets.quality.assess import assess
from tree_assets.quality.cells import count_cells
from tree_assets.quality.checks.copy import check_copy
from tree_assets.quality.checks.thresholds import Thresholds
from tree_assets.quality.leaks.protected import ProtectedValues, SourceTable
from tree_assets.quality.leaks.scan import scan
from tree_assets.quality.measures import CopyQuality, TableQuality
from tree_assets.quality.privacy.cross_fitting import cross_fit
from tree_assets.quality.records import Records
from tree_assets.relational.source.options import LONE
from tree_assets.schema.entities import entity_codes
from tree_assets.schema.options import TableOptions
from tree_assets.schema.table import infer_schema


def shoppers(rows, seed=0):
    rng = np.random.default_rng(seed)
    age = rng.integers(18, 80, rows)
    income = (600 * age * rng.lognormal(0, 0.15, rows)).round(2)
    return pd.DataFrame(
        {
            "age": age,
            "income": np.where(rng.random(rows) < 0.1, np.nan, income),
            "refunds": np.where(rng.random(rows) < 0.8, 0, rng.exponential(50, rows).round(2)),
            "plan": np.where(age < 30, "student", rng.choice(["basic", "plus"], rows)),
            "churned": rng.random(rows) < 1 / (1 + np.exp((age - 45) / 6)),
        }
    )


def invoices(rows, seed=0):
    """The total is the sum of two amounts, and what is paid is never above it."""
    rng = np.random.default_rng(seed)
    net, fee = rng.lognormal(6, 0.5, rows).round(2), rng.uniform(1, 9, rows).round(2)
    total = (net + fee).round(2)
    return pd.DataFrame({"net": net, "fee": fee, "total": total, "paid": (total * rng.random(rows) ** 0.3).round(2)})


def visits(patients, seed=0, first=0):
    """Five rows for each patient, who has one age of many digits."""
    rng = np.random.default_rng(seed)
    people = pd.DataFrame({"patient": [f"P-{first + number:05}" for number in range(patients)]})
    rows = people.assign(age=rng.uniform(20, 80, patients).round(6)).loc[people.index.repeat(5)]
    return rows.assign(pulse=rng.integers(50, 99, len(rows)), ward=rng.choice(list("abc"), len(rows)))


def assessed(source, copy, *, holdout=0.2, columns=None, rules=(), entity=None, invariants=False, **options):
    """`copy` is a frame, a list of batches, or a function of the training rows. The first rows are held out."""
    schema = infer_schema(
        source, TableOptions.parse({"columns": columns or {}, "rules": list(rules), "entity": entity})
    )
    held, train = source[: int(holdout * len(source))], source[int(holdout * len(source)) :]
    copy = copy(train) if callable(copy) else copy
    options["invariants"] = find_invariants(train, schema, 5) if invariants else ()
    batches = [copy] if isinstance(copy, pd.DataFrame) else list(copy)
    quality = assess(train, held, batches, schema, **options)
    table = TableQuality(quality, cells=count_cells(schema.kept, [source], batches))
    return scanned(CopyQuality({LONE: table}), source, schema, batches)


class Whole:
    """A copy in one batch."""

    shared = ()

    def __init__(self, tables):
        self.tables = tables

    def joined(self, names):
        yield self.tables


def answered(source, copy, analyses=(), entity=None, **options):
    """The answers of a lone table's copy. The first fifth of the rows is held out."""
    schema, cut = infer_schema(source, TableOptions.parse({"entity": entity})), len(source) // 5
    records = {LONE: Records.alone(source[cut:], source[:cut], schema, **options)}
    return compare_answers(records, Whole({LONE: copy}), parse_analyses(analyses))


def scanned(quality, source, schema, batches):
    protected = ProtectedValues({"": SourceTable(schema, source, entity_codes(source, schema))}, 5)
    return replace(quality, scan=scan(protected, {"": lambda _: batches}, quality.tables))


def cross_fitted(source, synthesize, *, entity=None, seed=0, comparable=None, **thresholds):
    """`synthesize` takes the training rows and the number of the fit. The first fifth of the rows is held out."""
    schema, cut = infer_schema(source, TableOptions.parse({"entity": entity})), len(source) // 5
    train, held = source[cut:], source[:cut]
    copy, options = [synthesize(train, 0)], {"seed": seed, "comparable": comparable}
    records = Records.alone(train, held, schema, **options)

    def copy_of_fit(names, held_out, fit):
        return [{LONE: synthesize(records.real[~held_out[LONE]], fit) if fit else copy[0]}]

    quality = CopyQuality.alone(assess(train, held, copy, schema, **options))
    quality = cross_fit(quality, {LONE: records}, copy_of_fit, Thresholds(**thresholds), 0.2)
    return scanned(quality, source, schema, copy)


def checked(quality, **thresholds):
    return {verdict.name: verdict for verdict in check_copy(quality, Thresholds(**thresholds))}


def having(status, verdicts):
    return {name for name, verdict in verdicts.items() if verdict.status == status}
