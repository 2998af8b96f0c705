"""A run of a database, whose tables are fitted side by side."""

import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import pandas as pd
from joblib import effective_n_jobs

from tree_assets.config.project import Project
from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.workers import Threads
from tree_assets.pipeline.cache import ROOT
from tree_assets.pipeline.graph.database import of_table
from tree_assets.pipeline.materialize import Run
from tree_assets.pipeline.outcome import Listener, Outcome
from tree_assets.pipeline.results import read_result
from tree_assets.pipeline.steps import Asset, Step
from tree_assets.pipeline.task import read_batches
from tree_assets.quality.checks.verdict import Verdict
from tree_assets.store import Entry
from tree_assets.tables.io.databases.catalog import Catalog
from tree_assets.tables.io.databases.location import Target

if TYPE_CHECKING:
    from tree_assets.tables.io.databases.destination import Contents

MAX_FITS = 4  # at one time. Each uses all the workers, and holds its table and those above it in memory.


class DatabaseRun(Run):
    def __init__(self, project: Project, name: str, graph: list[Asset], listener: Listener) -> None:
        super().__init__(project, name, graph, listener)
        self._cache.keys_cover_source = False
        self._config = project.database(name)
        self._has_fitted = False

    def _prepare(self, asset: Asset, outcome: Outcome) -> None:
        if asset.side_by_side and not self._has_fitted:
            self._has_fitted, start = True, time.perf_counter()
            self._fit_side_by_side(asset)
            outcome.seconds -= time.perf_counter() - start  # Each fit reports its own.

    def _source_rows(self, target: Target) -> "Contents":
        from tree_assets.pipeline.ops.database.source import ValidatedTable, copied
        from tree_assets.tables.io.databases.destination import Contents

        def batches(name: str) -> Iterator[pd.DataFrame]:
            schema = read_result(self._cache.result(of_table(name, "validated"))[0], ValidatedTable).schema
            return (rows.drop(columns=schema.of_kind("drop")) for rows in read_batches(raw.part(name)))

        raw, database = self.result(ROOT), self._graph[0].steps[0].options["database"]
        catalog = copied(read_result(raw, Catalog), database)
        return Contents(catalog, {name: partial(batches, name) for name in catalog.tables})

    def _fit_side_by_side(self, first: Asset) -> None:
        """Fill the cache with the job's fits. One that fails is tried again in its turn, which reports the error."""
        steps = [asset.steps[0] for asset in self._job if asset.side_by_side]
        count = min(MAX_FITS, len(steps), MAX_FITS if self._config.compute else effective_n_jobs(steps[0].n_jobs or -1))

        def fit(step: Step) -> None:
            start = time.perf_counter()
            with suppress(TreeAssetsError, OSError, MemoryError):
                if self._cache.ensure(step, lambda _: None):
                    self._computed_early[step.name] = time.perf_counter() - start

        with suppress(TreeAssetsError, OSError):
            if count > 1 and (missing := [step for step in steps if not self._cache.is_stored(step)])[1:]:
                for done, _ in enumerate(Threads(count).map(fit, missing), 1):
                    self._listener.working(first.name, f"{done} of {len(missing)} tables, side by side")

    def _drift(self, now: Entry, before: Entry | None) -> list[Verdict]:
        from tree_assets.quality.checks.database import worst_of
        from tree_assets.quality.drift import Profiles, check_drift

        new, old = (read_result(entry, Profiles).tables if entry else {} for entry in (now, before))
        return worst_of({name: check_drift(own, old.get(name), self._config.checks) for name, own in new.items()})
