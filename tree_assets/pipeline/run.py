"""One run of a table or a database: materializing its assets from the store, or into it, and writing their files."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

from tree_assets.config.project import Project
from tree_assets.core.errors import BrokenRulesError, TreeAssetsError
from tree_assets.core.progress import reporting_to, tracked
from tree_assets.pipeline.cache import ROOT, Cache
from tree_assets.pipeline.comparison import compare_with_published, published_before, remember_published
from tree_assets.pipeline.ledger import Ledger
from tree_assets.pipeline.outcome import Listener, Outcome
from tree_assets.pipeline.publisher import Publisher
from tree_assets.pipeline.results import Metadata, read_metadata, read_result
from tree_assets.pipeline.side_by_side import Background, compute_early, is_worthwhile, thread_count
from tree_assets.pipeline.steps import MEASUREMENTS, Asset, Step, beside
from tree_assets.quality.checks.verdict import Verdict
from tree_assets.relational.source.options import LONE
from tree_assets.store import Entry, Store

if TYPE_CHECKING:
    from tree_assets.io.databases.destination import Destination

LAST_GOOD = "last_good"  # the name under which the store keeps what drift is measured from
_EARLIER = "earlier_profile"  # there, the profile that the last good run was itself compared with


class Run:
    """Materializes the assets of a job, and holds what they share while it runs."""

    def __init__(self, project: Project, name: str, graph: list[Asset], listener: Listener) -> None:
        self.store = Store(project.store, name)
        self._project, self._name, self._graph, self._listener = project, name, graph, listener
        self._cache = Cache(self.store, graph)
        self._publisher = Publisher(project, name, self.store, self._graph)
        self._config = project.jobs[name]
        self._job: list[Asset] = []
        self._partitioned = [asset for asset in graph if asset.is_partitioned]
        self._background: Background | None = None
        self._has_read_source = False  # Under another executor, each asset has a process of its own.
        self._has_fitted = False
        self.has_computed = False  # whether Dagster has been told that not all of the run was cached
        self.has_failed = False  # whether Dagster has been told that an asset failed
        self.skipped_checks: list[tuple[str, Verdict]] = []  # with their assets, those that Dagster has no result of
        self._computed_early: dict[str, float] = {}  # the seconds of each step that was computed before its turn

    def expect(self, names: Iterable[str]) -> None:
        """Say which assets the job has. Only the first call reads them."""
        if not self._job:
            selected = set(names)
            self._job = [asset for asset in self._graph if asset.name in selected]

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
                with reporting_to(partial(self._listener.working, asset.name)):  # Filling a destination can be long.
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

    def close(self) -> None:
        """End the background process, if there is one."""
        if self._background:
            self._computed_early, self._background = self._background.stop(), None
            self.store.clear_scratch()

    def _prepare(self, asset: Asset, outcome: Outcome) -> None:
        """Do what must come before the asset's steps."""
        self._has_read_source |= asset.name == ROOT
        if asset.name != ROOT and not self._is_source_current:
            raise TreeAssetsError(
                f"The source has changed since `{ROOT}` was materialized. "
                "Materialize it again, and the assets between it and this one."
            )
        if asset.group == "prediction":
            self.close()
        if asset.role == "scored":
            self._choose_predictor(asset)
        if asset.side_by_side and not self._has_fitted:
            self._has_fitted, start = True, time.perf_counter()
            self._fit_tables()
            outcome.seconds -= time.perf_counter() - start  # Each fit reports its own.

    @cached_property
    def _is_source_current(self) -> bool:
        """Whether the source still has the rows of `raw`. A run that leaves `raw` out reads the source to tell."""
        raw, stored = self._graph[0], self._cache.result(ROOT)[0]
        if not (raw in self._job or raw.upstream):
            self._cache.ensure(raw.steps[0], partial(self._listener.working, ROOT))
        if self.result(ROOT).digest == stored.digest:
            return True
        from tree_assets.pipeline.task import have_same_rows

        return have_same_rows(self.result(ROOT), stored)  # An earlier release stored the same rows in other bytes.

    def _fit_tables(self) -> None:
        """Fill the cache with the fits of a database's tables, side by side."""
        steps = [asset.steps[0] for asset in self._job if asset.side_by_side]
        with suppress(TreeAssetsError, OSError):  # An asset that cannot be computed says why when its turn comes.
            missing = [step for step in steps if not self._cache.is_stored(step)]
            if (threads := thread_count(missing)) > 1:
                with reporting_to(progress := partial(self._listener.working, "fitting")):
                    fitting = compute_early(self._cache, missing, threads, progress)
                    self._computed_early.update(tracked(fitting, len(missing), "tables"))

    def _start_predictor(self, source: Metadata) -> None:
        """Train the predictor in the background while the copy is made, if that saves time."""
        synthesis, prediction = (
            [step for asset in self._job if asset.group == group for step in asset.steps]
            for group in ("synthesis", "prediction")
        )
        with suppress(TreeAssetsError, OSError):
            if is_worthwhile(self._cache, (source.rows or 0) * len(source.dtypes), synthesis, prediction):
                self._background = Background(self._cache, prediction)

    def _choose_predictor(self, scored: Asset) -> None:
        """Score with the published predictor, and never with a blocked one or with one that a restore replaced."""
        predictor, name = beside(scored.name, "predictor"), beside(scored.name, "predictions")
        (comparison,) = (asset.comparison for asset in self._graph if asset.name == name and asset.comparison)
        if restored := self.restored(predictor):
            self._cache.results[predictor] = [restored]
        elif (verdict := compare_with_published(self._cache, comparison)).blocks:
            raise BrokenRulesError(f"`{name}` failed a blocking check. {verdict.headline}")

    def _begin(self) -> list[str]:
        """Refuse what can be refused before the source is read, and finish what a killed run left half published."""
        self._publisher.check_records()
        if destination := self._destination():
            if lone := destination.target.table:
                destination.refuse_origins([lone])
            else:
                tables = sorted({asset.table for asset in self._graph if asset.table})
                destination.refuse_origins(tables, self._project.databases[self._name].source.schemas)
        return self._publisher.recover()

    def _destination(self) -> "Destination | None":
        """Where this job sends the copy, if it does."""
        for to in (asset.to for asset in self._job if asset.to):
            from tree_assets.pipeline.sending import destination_of

            return destination_of(self._project, self.store, to.target)
        return None

    def _compute(self, asset: Asset, upstream: object, outcome: Outcome) -> None:
        progress = partial(self._listener.working, asset.name)
        for step in map(self._for_this_run, asset.steps):
            for partitioned in (read.steps[0] for read in self._partitioned if read.name in step.reads):
                self._complete(partitioned, progress, outcome)
            is_new = self._cache.ensure(step, progress, upstream)
            outcome.computed |= (is_new and not step.guard) or step.name in self._computed_early
            outcome.seconds += self._computed_early.get(step.name, 0)
            outcome.entries += self._cache.results[step.name]
            outcome.metadata = read_metadata(outcome.entries)
            if outcome.metadata.blocked:
                outcome.in_share = self._in_share() if step.name == "approved" else ""
                return
        if asset.name == "validated" and self._has_read_source:
            self._start_predictor(outcome.metadata)
        options = self._config.synthesize
        # A treatment says what the copy does with a column. The predictor lists its own features.
        outcome.metadata.treatments = outcome.metadata.treatments if options else {}
        outcome.metadata.notes += outcome.metadata.copy_notes if options else []
        if asset.name == "validated" and options and options.epsilon:
            # The copy has other kinds than these, and a rehearsal would show them to the destination.
            outcome.metadata.treatments = {}
        elif asset.name == "validated" and (destination := self._destination()):
            from tree_assets.pipeline.sending import source_contents

            destination.rehearse(source_contents(self._cache, self._graph, destination.target))
        # These checks depend on earlier runs too, so they are never cached.
        if asset.name == MEASUREMENTS and options:
            outcome.metadata.figures |= Ledger(self.store).figures(options.budget)
        if asset.checks == "source":
            self._check_drift(asset, outcome.metadata)
        if asset.comparison:
            outcome.metadata.verdicts.append(compare_with_published(self._cache, asset.comparison))

    def _for_this_run(self, step: Step) -> Step:
        """Tell the report of a blocked copy what `share/` holds, which depends on earlier runs."""
        options = self._config.synthesize
        if step.name != "report" or not options or options.epsilon:
            return step
        self._cache.ensure(next(asset.steps[0] for asset in self._graph if asset.name == "approved"), lambda _: None)
        if not read_metadata(self._cache.results["approved"]).blocked:
            return step
        return replace(step, options={**step.options, "in_share": self._in_share()})

    def _in_share(self) -> str:
        return self._publisher.describe_share(self._cache.result("synthetic")[0])

    def _check_drift(self, asset: Asset, metadata: Metadata) -> None:
        from tree_assets.quality.checks.copy import worst_of
        from tree_assets.quality.drift import Profile, Profiles, check_drift

        def profiles(entry: Entry | None) -> dict[str, Profile]:
            if entry and self._name in self._project.databases:
                return read_result(entry, Profiles).tables
            return {LONE: read_result(entry, Profile)} if entry else {}

        before, thresholds = profiles(self._earlier_profile()), self._config.checks
        if asset.table:
            now = read_result(self.result(asset.steps[-1].name), Profile)
            metadata.table_verdicts[asset.table] += check_drift(now, before.get(asset.table), thresholds)
            return
        tables = profiles(self.result("profile"))
        metadata.verdicts += worst_of(
            {name: check_drift(now, before.get(name), thresholds) for name, now in tables.items()}
        )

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
        if asset.comparison:
            predictor = self.result(beside(asset.name, "predictor"))
            replaced = published_before(self.store, asset.name, predictor)
            comparisons = self._cache.results.get(asset.comparison.name, [])
            remember_published(self.store, asset.name, predictor, replaced, *comparisons)
        if asset.name == "approved" or (asset.comparison and not self._config.synthesize):
            earlier = self._earlier_profile()
            self.store.remember(LAST_GOOD, self._cache.lineage(["profile"]) | {_EARLIER: [earlier] if earlier else []})

    def _earlier_profile(self) -> Entry | None:
        """The profile of the last good source that was not this one, so that a rerun repeats a drift warning."""
        last = self.store.recall(LAST_GOOD, ROOT)
        is_rerun = last is not None and last.digest == self.result(ROOT).digest
        return self.store.recall(LAST_GOOD, _EARLIER if is_rerun else "profile")
