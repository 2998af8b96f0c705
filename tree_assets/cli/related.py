"""A warning for tables that the config lists separately, but that seem to be related."""

from tree_assets.cli.terminal import say_warning
from tree_assets.config.project import Project
from tree_assets.pipeline.outcome import Outcome
from tree_assets.pipeline.task import read_frame
from tree_assets.relational.source.options import RelatedTableOptions
from tree_assets.relational.source.suggest import may_be_a_key, suggest_foreign_keys, suggest_primary_keys

_KEYS_SHOWN = 5


def warn_of_lost_joins(project: Project, outcomes: dict[str, list[Outcome]]) -> None:
    """Warn of foreign keys among tables that were copied separately, judging by their first and key-like columns."""
    sources = {
        frozenset(steps[0].metadata.dtypes): (name, steps[0])  # Tables with the same columns are not parent and child.
        for name, steps in outcomes.items()
        if name in project.tables and project.tables[name].synthesize and not steps[0].exit_code
    }
    if len(sources) < 2:
        return
    firsts = {next(iter(raw.metadata.dtypes)) for _, raw in sources.values()}
    frames = {}
    for name, raw in sources.values():
        frame = read_frame(raw.entries[0])
        frames[name] = frame[[column for column in frame if column in firsts or may_be_a_key(column)]].copy()
    tables = {name: RelatedTableOptions(primary_key=key) for name, key in suggest_primary_keys(frames).items()}
    keys = [
        f"{name}({', '.join(key.columns)}) -> {key.table}"
        for name, found in suggest_foreign_keys(frames, tables).items()
        for key in found
        if key.table not in (name, "")
    ]
    if keys:
        say_warning(
            f"These tables seem to be related: {', '.join(keys[:_KEYS_SHOWN])}. Each is copied by itself, "
            "so their joins will be lost. To keep them, list the tables' folder or database under `databases`: "
            "`tree-assets init` writes that config."
        )
