"""The report of a copy with `epsilon`. The shared one is given the private model, and nothing else of the source."""

from collections.abc import Sequence
from math import exp
from typing import Any

from tree_assets.generators.private.describing import treatments
from tree_assets.generators.private.plan import ENTITIES
from tree_assets.quality.checks.verdict import Verdict
from tree_assets.quality.report import environment
from tree_assets.relational.model import DatabaseModel

_FALSE_ALARMS = 0.01
_PARTS = ("files", "release", "seed", "quality", "scores", "training", "by_fold")


def render_guarantee(name: str, model: DatabaseModel, verdicts: Sequence[Verdict] = (), **parts: Any) -> str:
    """Give the page's HTML. The shared one has `files`, `release` and `seed`, and the owner's the other parts."""
    assert model.private
    plan, measurements = model.private.plan, model.private.measurements
    charges, parts = measurements.charges, dict.fromkeys(_PARTS) | parts
    choices = [charge for charge in charges if charge.mechanism == "choice"]
    odds, delta = exp(min(measurements.epsilon, 700)), measurements.delta
    page = environment().get_template("guarantee.html")
    return page.render(
        title=name,
        epsilon=measurements.epsilon,
        delta=delta,
        odds=odds,
        false_alarms=_FALSE_ALARMS,
        found=min(odds * _FALSE_ALARMS + delta, 1 - (1 - _FALSE_ALARMS - delta) / odds),
        entity=plan.subject.names if plan.subject.name == ENTITIES else None,
        subject=plan.subject.name,
        subjects=model.private.subjects,
        public=[table for table in model.public if not model.database.tables[table].empty],
        bounds={table: found.bound for table, found in measurements.tables.items() if plan.tables[table].owner},
        treatments=treatments(plan, measurements),
        counts=[charge for charge in charges if charge.mechanism != "choice"],
        choices=(len(choices), sum(charge.rho for charge in choices)),
        rho=sum(charge.rho for charge in charges),
        threshold_delta=sum(charge.delta for charge in charges),
        checks={verdict.name: verdict for verdict in verdicts},
        is_shared=parts["files"] is not None,
        copy=parts.pop("quality"),
        **parts,
    )
