"""Whether a copy keeps the relations across its rows and tables, declared or found."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from tree_assets.frames.columns import with_text_labels
from tree_assets.quality.estimates import Estimate, rate_difference
from tree_assets.quality.records import BatchJoins, Copy
from tree_assets.quality.wording import qualified
from tree_assets.relational.context.assertions import assertions_of
from tree_assets.relational.context.exclusions import Exclusion
from tree_assets.relational.context.relations import Relation
from tree_assets.relational.context.totals import Total
from tree_assets.relational.source.description import Database
from tree_assets.relational.source.join_index import JoinIndex


def measure_relations(
    real: JoinIndex, copy: Copy, relations: Sequence[Relation]
) -> tuple[dict[str, int], dict[str, Estimate]]:
    """The rows of the whole copy that break each declared rule, and how much more often it breaks each found one.

    A found one is measured in the first batch, unless rows of different batches can break it together.
    """
    # A shared table's totals run over all batches, so they are checked after the last.
    running = {rule.text: rule for rule in relations if isinstance(rule, Total) and _spans_batches(rule, copy)}
    local = [rule for rule in relations if not isinstance(rule, Exclusion) and rule.text not in running]
    violations, partials, broken = Counter[str](), dict[str, pd.DataFrame](), dict[str, np.ndarray]()
    for number, frames in enumerate(copy.joined(list(real.database.tables)) if local or running else ()):
        batch = BatchJoins(real, frames)
        partials = {text: total.partials(batch, partials.get(text)) for text, total in running.items()}
        if number:
            declared = (rule for rule in local if rule.declared and rule.table not in copy.shared)
            violations.update({rule.text: int(rule.violated(batch).sum()) for rule in declared})
        else:
            first, broken = batch, {rule.text: rule.violated(batch) for rule in local}
        if not (running or any(rule.declared for rule in local)):
            break
    broken |= {text: total.violated(first, partials[text]) for text, total in running.items()}
    for rule in (rule for rule in relations if isinstance(rule, Exclusion)):
        parts = [with_text_labels(frame)[rule.names] for frame in copy.batches(rule.table)]
        broken[rule.text] = rule.clashes(pd.concat(parts, ignore_index=True))
    violations.update({rule.text: int(broken[rule.text].sum()) for rule in relations if rule.declared})
    masks = {rule.text: [broken[rule.text], rule.violated(real)] for rule in relations if not rule.declared}
    columns = [qualified(table, column) for table, frame in real.frames.items() for column in frame]
    return dict(violations), {
        text: rate_difference(
            np.concatenate(sides), np.repeat([True, False], list(map(len, sides))), _named(text, columns), len(masks)
        )
        for text, sides in masks.items()
        if all(map(len, sides))
    }


def _named(text: str, columns: Sequence[str]) -> list[str]:
    """Those of the columns that a rule's text names."""
    return [name for name in columns if name in text and re.search(rf"(?<![\w.]){re.escape(name)}(?![\w.])", text)]


def count_offenders(database: Database, copy: Copy) -> dict[str, int]:
    """The rows that each `assert` returns from the whole copy, which must be as it is published."""
    return {assertion.text: assertion.count(copy.batches) for assertion in assertions_of(database)}


def _spans_batches(total: Total, copy: Copy) -> bool:
    return total.table in copy.shared and total.key.child not in copy.shared
