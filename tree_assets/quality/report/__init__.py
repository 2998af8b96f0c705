"""The report: one HTML file that works offline. Every string of the user's passes through Jinja's escaping."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from tree_assets.quality.checks.database import check_table
from tree_assets.quality.checks.verdict import tally
from tree_assets.quality.report import charts, diagram, views
from tree_assets.quality.scores import LABELS
from tree_assets.quality.wording import in_unit, number, percent

if TYPE_CHECKING:
    from tree_assets.quality.checks.thresholds import Thresholds
    from tree_assets.quality.checks.verdict import Verdict
    from tree_assets.quality.databases.measures import DatabaseQuality, TableQuality
    from tree_assets.quality.measures import Quality
    from tree_assets.quality.report.provenance import Provenance
    from tree_assets.quality.scores import Scores, ScoresByFold


def render_report(
    table: str,
    verdicts: Sequence[Verdict],
    *,
    treatments: Mapping[str, str] | None = None,
    quality: Quality | None = None,
    provenance: Provenance | None = None,
    scores: Scores | None = None,
    training: Mapping[str, Any] | None = None,
    by_fold: ScoresByFold | None = None,
) -> str:
    """The report's HTML, with a section for each part that is given.

    Parameters
    ----------
    treatments : mapping
        A line on how each column was treated.
    provenance : Provenance, optional
        Given for the report that is sent with the copy.
    training : mapping, optional
        The predictor's summary of itself.
    by_fold : ScoresByFold, optional
        The results of `walk_forward`.
    """
    page = _environment().get_template("page.html")
    return page.render(
        table=table,
        checks={verdict.name: verdict for verdict in verdicts},
        treatments=treatments or {},
        quality=quality,
        provenance=provenance,
        scores=scores,
        training=training,
        by_fold=by_fold,
    )


def render_database_report(
    database: str,
    verdicts: Sequence[Verdict],
    whole: DatabaseQuality,
    tables: Mapping[str, TableQuality],
    thresholds: Thresholds,
    treatments: Mapping[str, Mapping[str, str]],
    provenance: Provenance | None = None,
) -> str:
    """The HTML of a database's report: its verdict, its schema and keys, and a part for each private table."""
    page = _environment().get_template("database.html")
    return page.render(
        table=database,
        checks={verdict.name: verdict for verdict in verdicts},
        whole=whole,
        schema=diagram.lay_out(list(whole.tables), [(key.child, key.parent) for key in whole.keys]),
        parts=tables,
        part_checks={name: {one.name: one for one in check_table(own, thresholds)} for name, own in tables.items()},
        part_treatments=treatments,
        provenance=provenance,
    )


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__name__), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"percent": percent, "count": "{:,}".format, "number": number, "in_unit": in_unit}
    environment.filters["tally"] = tally
    environment.globals |= {"charts": charts, "views": views, "diagram": diagram, "prefix": "", "metric_labels": LABELS}
    return environment
