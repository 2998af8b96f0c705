"""One run of one table: materializing its assets from the store, or into it, and writing their files."""

import time
from collections.abc import Callable, Collection
from contextlib import suppress

from tree_assets.config.project import Project
from tree_assets.core.errors import TreeAssetsError
from tree_assets.pipeline.background import Background, is_worthwhile
from tree_assets.pipeline.cache import ROOT, Cache
from tree_assets.pipeline.destination import refuse_source_as_destination
from tree_assets.pipeline.graph import table_graph
from tree_assets.pipeline.outcome import Listener, Outcome
from tree_assets.pipeline.publish import publish
from tree_assets.pipeline.results import Metadata, read_metadata, read_result
from tree_assets.pipeline.steps import Asset
from tree_assets.quality.checks.verdict import Verdict
from tree_assets.store import Entry, Store

LAST_GOOD = "last_good"  # the name under which the store keeps what drift is measured from
_EARLIER = "earlier_profile"  # there, the profile that the last good run was itself compared with


class TableRun:
    def __init__(self, project: Project, name: str, listener: Listener) -> None:
        self.store = Store(project.store, name)
        self._table = project.table(name)
        self._output = project.output / name
        self._listener = listener
        self._name, self._sources = name, project.sources
        self._graph = table_graph(name, self._table)
        self._cache = Cache(self.store, self._graph)
        self._job: list[Asset] = []  # the assets that this process will materialize, where that is known
        self._background: Background | None = None
        self._background_seconds: dict[str, float] = {}

    def expect(self, names: Collection[str]) -> None:
        """Say, before `raw`, which assets the job has."""
        self._job = [asset for asset in self._graph if asset.name in names]

    def stop_background(self) -> None:
        if self._background:
            self._background_seconds, self._background = self._background.stop(), None
            self.store.clear_scratch()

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
        outcome.seconds += time.perf_counter() - start
        self._listener.finished(outcome)
        return outcome

    def _compute(self, asset: Asset, upstream: object, outcome: Outcome) -> None:
        if asset.name == ROOT and self._table.synthesize and self._table.synthesize.to:
            refuse_source_as_destination(self._table.synthesize.to, self._sources)
        if asset.group == "prediction":
            self.stop_background()
        for step in asset.steps:
            is_new = self._cache.ensure(step, lambda detail: self._listener.working(asset.name, detail), upstream)
            outcome.computed |= (is_new and not step.guard) or step.name in self._background_seconds
            outcome.seconds += self._background_seconds.get(step.name, 0)
            outcome.entries += self._cache.results[step.name]
            outcome.metadata = read_metadata(outcome.entries)
            if outcome.metadata.blocked:
                return
            if step.name == "validated":
                self._start_background(outcome.metadata)
        if asset.checks == "source":
            outcome.metadata.verdicts += self._drift()

    def _start_background(self, source: Metadata) -> None:
        synthesis, prediction = (
            [step for asset in self._job if asset.group == group for step in asset.steps]
            for group in ("synthesis", "prediction")
        )
        # An asset that cannot be computed says why when its turn comes.
        with suppress(TreeAssetsError, OSError):
            if is_worthwhile(self._cache, (source.rows or 0) * len(source.dtypes), synthesis, prediction):
                self._background = Background(self._cache, prediction)

    def _publish(self, asset: Asset, outcome: Outcome) -> None:
        lineage = self._cache.lineage(step.name for step in asset.steps)
        if asset.to:
            from tree_assets.pipeline.ops.results import send_copy

            refuse_source_as_destination(asset.to, self._sources, required=self._name)
            rows = send_copy(self.result("synthetic"), self.result("validated"), asset.to)
            outcome.metadata.notes.append(f"The database table {asset.to.table!r} now holds the copy's {rows:,} rows.")
        outcome.written = publish(outcome.entries, self.store, self._output)
        self.store.remember(asset.name, lineage)
        if asset.name == ("approved" if self._table.synthesize else "predictions"):
            earlier = self._earlier_profile()
            self.store.remember(LAST_GOOD, self._cache.lineage(["profile"]) | {_EARLIER: [earlier] if earlier else []})

    def _drift(self) -> list[Verdict]:
        """The drift checks. They are never cached, since they depend on earlier runs as well as on the source."""
        from tree_assets.quality.drift import Profile, check_drift

        now, before = self.result("profile"), self._earlier_profile()
        earlier = read_result(before, Profile) if before else None
        return check_drift(read_result(now, Profile), earlier, self._table.checks)

    def _earlier_profile(self) -> Entry | None:
        """The profile of the last good source that was not this one, so that a rerun repeats a drift warning."""
        last = self.store.recall(LAST_GOOD, ROOT)
        is_rerun = last is not None and last.digest == self.result(ROOT).digest
        return self.store.recall(LAST_GOOD, _EARLIER if is_rerun else "profile")
