"""The report: one HTML file that works offline. Every string of the user's passes through Jinja's escaping."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from tree_assets.quality.checks.verdict import tally
from tree_assets.quality.report import charts, diagram, views
from tree_assets.quality.scores import LABELS
from tree_assets.quality.wording import in_unit, number, percent
from tree_assets.relational.source.options import LONE

if TYPE_CHECKING:
    from tree_assets.quality.checks.verdict import Verdict
    from tree_assets.quality.measures import CopyQuality
    from tree_assets.quality.report.provenance import Provenance
    from tree_assets.quality.scores import Scores, ScoresByFold


def render_report(
    name: str,
    verdicts: Sequence[Verdict],
    *,
    quality: CopyQuality | None = None,
    table_verdicts: Mapping[str, Sequence[Verdict]] | None = None,
    treatments: Mapping[str, Mapping[str, str]] | None = None,
    provenance: Provenance | None = None,
    scores: Scores | None = None,
    training: Mapping[str, Any] | None = None,
    by_fold: ScoresByFold | None = None,
) -> str:
    """Give the report's HTML, with a section for each part that is given.

    Parameters
    ----------
    table_verdicts : mapping, optional
        The verdicts on each table of a database.
    treatments : mapping, optional
        For each table, a line on how each column was treated.
    provenance : Provenance, optional
        Given for the report that is sent with the copy.
    training : mapping, optional
        The predictor's summary of itself.
    by_fold : ScoresByFold, optional
        The results of `walk_forward`.
    """
    across = quality.across if quality else None
    return (
        environment()
        .get_template("page.html")
        .render(
            title=name,
            checks={verdict.name: verdict for verdict in verdicts},
            copy=quality,
            quality=quality and quality.lone,
            treatments=(treatments or {}).get(LONE),
            across=across,
            schema=across and diagram.lay_out(list(across.tables), [(key.child, key.parent) for key in across.keys]),
            table_checks={
                table: {verdict.name: verdict for verdict in found} for table, found in (table_verdicts or {}).items()
            },
            table_treatments=treatments or {},
            provenance=provenance,
            scores=scores,
            training=training,
            by_fold=by_fold,
        )
    )


@cache
def environment() -> Environment:
    """The templates, with their filters."""
    environment = Environment(
        loader=PackageLoader(__name__), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"percent": percent, "count": "{:,}".format, "number": number, "in_unit": in_unit}
    environment.filters["tally"] = tally
    environment.globals |= {"charts": charts, "views": views, "diagram": diagram, "prefix": "", "metric_labels": LABELS}
    return environment
