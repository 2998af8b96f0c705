"""The report: one HTML file that works offline. Every string of the user's passes through Jinja's escaping."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from tree_assets.core.errors import counted
from tree_assets.quality.checks.verdict import tallies, tally
from tree_assets.quality.fidelity.pairs import PAIRS_KEPT
from tree_assets.quality.report import charts, diagram, trust, views
from tree_assets.quality.scores import LABELS
from tree_assets.quality.wording import in_unit, in_words, number, percent, told_apart
from tree_assets.relational.source.options import LONE

if TYPE_CHECKING:
    from tree_assets.quality.checks.verdict import Verdict
    from tree_assets.quality.measures import CopyQuality
    from tree_assets.quality.report.provenance import Provenance
    from tree_assets.quality.scores import Scores, ScoresByFold

# A phrase in Hebrew, Arabic or another script that runs from right to left, or a code that turns the direction.
_LETTER = "\u0590-\u060b\u060d-\u08ff\u200f\u202b\u202e\u2067\ufb1d-\ufdff\ufe70-\ufefc\U0001e800-\U0001efff"
_PHRASE = f"[{_LETTER}](?:[{_LETTER}\\d _\u060c\u200c\u200d-]*[{_LETTER}\\d])?"
_RIGHT_TO_LEFT = re.compile(f"('{_PHRASE}'|{_PHRASE})")


def render_report(
    name: str,
    verdicts: Sequence[Verdict],
    *,
    quality: CopyQuality | None = None,
    table_verdicts: Mapping[str, Sequence[Verdict]] | None = None,
    treatments: Mapping[str, Mapping[str, str]] | None = None,
    provenance: Provenance | None = None,
    in_share: str = "",
    predicted: Mapping[str, str] | None = None,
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
    in_share : str, optional
        For the owner of a blocked copy, what `share/` holds from earlier runs.
    predicted : mapping, optional
        For each predicted table of a database, the folder of its own report, with a final slash.
    training : mapping, optional
        The predictor's summary of itself.
    by_fold : ScoresByFold, optional
        The results of `walk_forward`.
    """
    across, checks = quality.across if quality else None, {verdict.name: verdict for verdict in verdicts}
    return (
        environment()
        .get_template("page.html")
        .render(
            title=name,
            checks=checks,
            copy=quality,
            quality=quality and quality.lone,
            part=quality and quality.tables.get(LONE),
            columns=trust.ranked_columns(quality, checks, treatments or {}) if quality else [],
            public=[table for table, size in across.tables.items() if size.role == "public"] if across else [],
            across=across,
            schema=across and diagram.lay_out(list(across.tables), [(key.child, key.parent) for key in across.keys]),
            table_checks={
                table: {verdict.name: verdict for verdict in found} for table, found in (table_verdicts or {}).items()
            },
            is_shared=provenance is not None,
            in_share=in_share,
            predicted=predicted or {},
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
        loader=PackageLoader(__name__),
        autoescape=True,
        undefined=StrictUndefined,
        lstrip_blocks=True,
        finalize=_isolated,
    )
    environment.filters |= {"percent": percent, "count": "{:,}".format, "number": number, "in_unit": in_unit}
    environment.filters |= {"counted": counted, "in_words": in_words, "tally": tally, "tallies": tallies}
    environment.filters |= {"wrappable": _wrappable, "with_code": _with_code}
    environment.globals |= {"charts": charts, "views": views, "diagram": diagram, "trust": trust}
    environment.globals |= {"told_apart": told_apart, "pairs_kept": PAIRS_KEPT, "prefix": "", "metric_labels": LABELS}
    return environment


def _wrappable(name: str) -> Markup:
    """Let a narrow cell break a name after an underscore or a dot, and not in the middle of a word."""
    return Markup(re.sub(r"_|\.(?!\d)", r"\g<0><wbr>", str(escape(_isolated(name)))))


def _with_code(text: str) -> Markup:
    """Set what a message has between backticks as code."""
    return _in_turns(list(map(_isolated, re.split("`([^`]+)`", text))), Markup("<code>{}</code>"))


def _in_turns(parts: Sequence[object], tag: Markup) -> Markup:
    """Join the parts of a text, with every second one in the tag."""
    return Markup().join(tag.format(part) if index % 2 else escape(part) for index, part in enumerate(parts))


def _isolated(value: object) -> object:
    """Put each right-to-left phrase in a `<bdi>`, or a browser would reverse the names and figures next to it.

    Where no tag may stand, as in an attribute, a template avoids this by escaping the text itself.
    """
    if not isinstance(value, str) or isinstance(value, Markup) or value.isascii():
        return value
    return _in_turns(_RIGHT_TO_LEFT.split(value), Markup("<bdi>{}</bdi>"))
