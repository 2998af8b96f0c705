"""Finding the denial constraints of a generator's rows, beyond the constraints that its codec keeps."""

from tree_assets.constraints.discovery.denials import find_denials
from tree_assets.generators.autoregressive.siblings import Tracked
from tree_assets.generators.families import Families
from tree_assets.generators.protocol import TrainingRows
from tree_assets.learning.codec import Codec
from tree_assets.schema.declared.denial import Denial
from tree_assets.schema.declared.rules import rule_key
from tree_assets.schema.entities import entity_codes


def context_decides(codec: Codec, tracked: Tracked, time: int, varying: list[int]) -> bool:
    """Whether a row's time follows a column of the context that differs between siblings, as a deadline does."""
    name, others = codec.fields[time].column, {codec.fields[index].column for index in varying}
    formulas = (found.names for found in codec.constraints if found.kind in ("equation", "dependency"))
    return time in dict(tracked.residuals) or any(name in names and others & set(names) for names in formulas)


def find_new_denials(
    rows: TrainingRows, families: Families, codec: Codec, drawn: list[int], is_ordered: bool, min_count: int
) -> list[Denial]:
    """The constraints that limit a drawn column, and that the codec does not keep already."""
    schema, names = rows.schema, {codec.fields[index].column for index in drawn} - set(rows.auxiliary)
    given = [
        *(c for c in schema.kept if c.name in (rows.fixed or ())),
        *(c.column for c in rows.context if c.has_rules),
    ]
    known = [
        set(found.names)
        for found in codec.constraints
        if found.kind in ("equation", "inequality") and found.is_invariant
    ]
    looked_up = [set(found.names) for found in codec.constraints if found.kind == "dependency" and found.is_invariant]
    texts = {found.text for found in codec.constraints} | {str(denial.tree) for denial in rows.denials}

    def is_wanted(denial: Denial) -> bool:
        if any(column.name in rows.last for summary in denial.summaries for column in summary.arguments):
            return False
        read = {column.name for column in denial.columns}
        is_of_row = not denial.summaries and (
            read in looked_up or (read in known and not denial.rule.conditions and " < " not in denial.rule.text)
        )
        is_known = is_of_row or str(denial.tree) in texts
        return not (
            is_known or schema.is_ignored([*read, rule_key(str(denial.tree))]) or names.isdisjoint(denial.row_names)
        )

    frame, order = rows.frame.iloc[families.rows], schema.order_by if is_ordered else None
    columns = [column for column in schema.kept if column.name in names]
    subjects = entity_codes(frame, schema)
    return find_denials(frame, columns, given, families.numbers, subjects, order, min_count, is_wanted)
