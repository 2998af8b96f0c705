"""One run of one table: materializing its assets from the store, or into it, and writing their files."""

import time
from collections.abc import Callable

from tree_assets.config.project import Project
from tree_assets.core.errors import TreeAssetsError
from tree_assets.pipeline.cache import ROOT, Cache
from tree_assets.pipeline.graph import table_graph
from tree_assets.pipeline.outcome import Listener, Outcome
from tree_assets.pipeline.publish import publish
from tree_assets.pipeline.results import read_metadata, read_result
from tree_assets.pipeline.steps import Asset
from tree_assets.quality.checks.verdict import Verdict
from tree_assets.store import Entry, Store

LAST_GOOD = "last_good"  # the name under which the store keeps what drift is measured from


class TableRun:
    def __init__(self, project: Project, name: str, listener: Listener) -> None:
        self.store = Store(project.store, name)
        self._table = project.table(name)
        self._output = project.output / name
        self._listener = listener
        self._cache = Cache(self.store, table_graph(name, self._table))

    def start_from(self, raw: Callable[[], Entry | None]) -> None:
        """Where this process has not read the source itself, take the result of `raw` that an earlier one stored."""
        if ROOT not in self._cache.results and (entry := raw()):
            self._cache.results[ROOT] = [entry]

    def result(self, step: str) -> Entry:
        return self._cache.results[step][0]

    def materialize(self, asset: Asset, upstream: object = None) -> Outcome:
        outcome, start = Outcome(asset.name), time.perf_counter()
        self._listener.working(asset.name)
        try:
            self._compute(asset, upstream, outcome)
            if not outcome.metadata.blocked:
                self._publish(asset, outcome)
        except TreeAssetsError as error:
            outcome.error = error
        except OSError as error:
            outcome.error = self.store.explain(error)
        except MemoryError:
            outcome.error = TreeAssetsError("Out of memory. Set `n_jobs: 1`, or give a sample of the source.")
        outcome.seconds = time.perf_counter() - start
        self._listener.finished(outcome)
        return outcome

    def _compute(self, asset: Asset, upstream: object, outcome: Outcome) -> None:
        for step in asset.steps:
            is_new = self._cache.ensure(step, lambda detail: self._listener.working(asset.name, detail), upstream)
            outcome.computed |= is_new and not step.guard
            outcome.entries += self._cache.results[step.name]
            outcome.metadata = read_metadata(outcome.entries)
            if outcome.metadata.blocked:
                return
        if asset.checks == "source":
            outcome.metadata.verdicts += self._drift()

    def _publish(self, asset: Asset, outcome: Outcome) -> None:
        lineage = self._cache.lineage(step.name for step in asset.steps)
        if asset.to:
            from tree_assets.pipeline.ops.results import send_copy

            rows = send_copy(self.result("synthetic"), self.result("validated"), asset.to)
            outcome.metadata.notes.append(f"The database table {asset.to.table!r} now holds the copy's {rows:,} rows.")
        outcome.written = publish(outcome.entries, self.store, self._output)
        self.store.remember(asset.name, lineage)
        if asset.name == ("approved" if self._table.synthesize else "predictions"):
            self.store.remember(LAST_GOOD, self._cache.lineage(["profile"]))

    def _drift(self) -> list[Verdict]:
        """The drift checks. They are never cached, since they depend on earlier runs as well as on the source."""
        from tree_assets.quality.drift import Profile, check_drift

        now, before = self.result("profile"), self.store.recall(LAST_GOOD, "profile")
        earlier = read_result(before, Profile) if before else None
        return check_drift(read_result(now, Profile), earlier, self._table.checks)
