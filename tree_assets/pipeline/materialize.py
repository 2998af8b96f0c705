"""One run of a table or a database: materializing its assets from the store, or into it, and writing their files."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from functools import partial
from typing import TYPE_CHECKING

from tree_assets.config.project import Project
from tree_assets.core.errors import TreeAssetsError
from tree_assets.pipeline.cache import ROOT, Cache
from tree_assets.pipeline.outcome import Listener, Outcome
from tree_assets.pipeline.publisher import Publisher
from tree_assets.pipeline.results import read_metadata
from tree_assets.pipeline.steps import Asset, Step
from tree_assets.quality.checks.verdict import Verdict
from tree_assets.store import Entry, Store
from tree_assets.tables.io.databases.location import Target

if TYPE_CHECKING:
    from tree_assets.tables.io.databases.destination import Contents, Destination

LAST_GOOD = "last_good"  # the name under which the store keeps what drift is measured from
_EARLIER = "earlier_profile"  # there, the profile that the last good run was itself compared with


class Run(ABC):
    _goal = "approved"  # the asset whose success makes this version of the source the last good one

    def __init__(self, project: Project, name: str, graph: list[Asset], listener: Listener) -> None:
        self.store = Store(project.store, name)
        self._project, self._name, self._graph, self._listener = project, name, graph, listener
        self._cache = Cache(self.store, graph)
        self._publisher = Publisher(project, name, self.store)
        self._job: list[Asset] = []
        self._computed_early: dict[str, float] = {}  # the seconds of each step that was computed before its turn

    def expect(self, names: Collection[str]) -> None:
        """Say which assets the job has."""
        self._job = [asset for asset in self._graph if asset.name in names]

    def start_from(self, raw: Callable[[], Entry | None]) -> None:
        """Where this process has not read the source itself, take the result of `raw` that an earlier one stored."""
        if ROOT not in self._cache.results and (entry := raw()):
            self._cache.results[ROOT] = [entry]

    def result(self, step: str) -> Entry:
        return self._cache.results[step][0]

    def restored(self, step: str) -> Entry | None:
        """The step's result in a restored version, for as long as that stays."""
        return self._publisher.restored(self._cache.result(ROOT)[0], step)

    def materialize(
        self, asset: Asset, upstream: object = None, checks_only: bool = False, partition: str | None = None
    ) -> Outcome:
        outcome, start = Outcome(asset.name), time.perf_counter()
        self._listener.working(asset.name)
        try:
            notes = self._begin() if asset.name == ROOT else []
            self._prepare(asset, outcome)
            if partition:
                self._compute_partition(asset, partition, outcome)
            else:
                self._compute(asset, upstream, outcome)
            outcome.metadata.notes += notes
            if not (checks_only or partition):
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

    def close(self) -> None:  # noqa: B027
        """End whatever the run has started."""

    @abstractmethod
    def _prepare(self, asset: Asset, outcome: Outcome) -> None:
        """Do what must come before the asset's steps."""

    @abstractmethod
    def _source_rows(self, target: Target) -> "Contents":
        """The validated source, in the tables and columns that its copy will have."""

    @abstractmethod
    def _drift(self, now: Entry, before: Entry | None) -> list[Verdict]:
        """The drift checks of two profiles. They are never cached, since they depend on earlier runs too."""

    def _stepped(self, step: Step, outcome: Outcome) -> None:  # noqa: B027
        """Act on a step's result."""

    def _begin(self) -> list[str]:
        """Refuse what can be refused before the source is read, and finish what a killed run left half published."""
        self._publisher.check_records()
        if destination := self._destination():
            lone = destination.target.table
            destination.refuse_origins([lone] if lone else [asset.part for asset in self._graph if asset.part])
        return self._publisher.recover()

    def _destination(self) -> "Destination | None":
        """Where this job sends the copy, if it does."""
        for to in (asset.to for asset in self._job if asset.to):
            from tree_assets.pipeline.sending import destination_of

            return destination_of(self._project, self.store, to.target)
        return None

    def _compute(self, asset: Asset, upstream: object, outcome: Outcome) -> None:
        progress = partial(self._listener.working, asset.name)
        for step in asset.steps:
            for partitioned in (own.steps[0] for own in self._graph if own.is_partitioned and own.name in step.reads):
                self._complete(partitioned, progress, outcome)
            is_new = self._cache.ensure(step, progress, upstream)
            outcome.computed |= (is_new and not step.guard) or step.name in self._computed_early
            outcome.seconds += self._computed_early.get(step.name, 0)
            outcome.entries += self._cache.results[step.name]
            outcome.metadata = read_metadata(outcome.entries)
            if outcome.metadata.blocked:
                return
            self._stepped(step, outcome)
        if asset.name == "validated" and (destination := self._destination()):
            destination.rehearse(self._source_rows(destination.target))
        outcome.metadata.verdicts += self._checks_against_earlier_runs(asset)

    def _checks_against_earlier_runs(self, asset: Asset) -> list[Verdict]:
        return self._drift(self.result("profile"), self._earlier_profile()) if asset.checks == "source" else []

    def _complete(self, step: Step, progress: Callable[[str], None], outcome: Outcome) -> None:
        """Compute every partition that the store lacks, for an asset that reads them all."""
        before = self._cache.partitions(step)
        self._cache.ensure(step, progress)
        for (name, stored), entry in zip(before.items(), self._cache.results[step.name], strict=True):
            outcome.partitions[name] = Outcome(step.name, not stored, 0.0, [entry], read_metadata([entry]))

    def _compute_partition(self, asset: Asset, name: str, outcome: Outcome) -> None:
        (step,) = asset.steps
        entry, outcome.computed = self._cache.ensure_partition(step, name, lambda _: None)
        outcome.entries, outcome.metadata = [entry], read_metadata([entry])
        stored = [entry for entry in self._cache.partitions(step).values() if entry]
        self.store.remember(asset.name, self._cache.lineage(step.reads) | {step.name: stored})

    def _publish(self, asset: Asset, outcome: Outcome) -> None:
        is_published = self._publisher.publish(asset, outcome, self._cache.results)
        if not outcome.metadata.blocked:
            lineage = self._cache.lineage(step.name for step in asset.steps)
            if asset.rows and (rows := self.restored(asset.rows)):
                lineage[asset.rows] = [rows, *lineage[asset.rows]]
            self.store.remember(asset.name, lineage)
        if is_published:
            self._published(asset)

    def _published(self, asset: Asset) -> None:
        """Keep what later runs are compared with."""
        if asset.name == self._goal:
            earlier = self._earlier_profile()
            self.store.remember(LAST_GOOD, self._cache.lineage(["profile"]) | {_EARLIER: [earlier] if earlier else []})

    def _earlier_profile(self) -> Entry | None:
        """The profile of the last good source that was not this one, so that a rerun repeats a drift warning."""
        last = self.store.recall(LAST_GOOD, ROOT)
        is_rerun = last is not None and last.digest == self.result(ROOT).digest
        return self.store.recall(LAST_GOOD, _EARLIER if is_rerun else "profile")
