"""A run of one table, whose predictor is trained in the background while its copy is made."""

from contextlib import suppress
from typing import TYPE_CHECKING

from tree_assets.config.project import Project
from tree_assets.core.errors import BrokenRulesError, TreeAssetsError
from tree_assets.pipeline.background import Background, is_worthwhile
from tree_assets.pipeline.cache import ROOT
from tree_assets.pipeline.comparison import compare_with_published, published_before, remember_published
from tree_assets.pipeline.materialize import Run
from tree_assets.pipeline.outcome import Listener, Outcome
from tree_assets.pipeline.results import Metadata, read_result
from tree_assets.pipeline.steps import Asset, Step
from tree_assets.pipeline.task import read_batches
from tree_assets.quality.checks.verdict import Verdict
from tree_assets.store import Entry
from tree_assets.tables.io.databases.location import Target

if TYPE_CHECKING:
    from tree_assets.tables.io.databases.destination import Contents


class TableRun(Run):
    def __init__(self, project: Project, name: str, graph: list[Asset], listener: Listener) -> None:
        super().__init__(project, name, graph, listener)
        self._table = project.table(name)
        self._goal = "approved" if self._table.synthesize else "predictions"
        self._background: Background | None = None
        self._runs_whole_job = False  # Under another executor, each asset has a process of its own.

    def close(self) -> None:
        if self._background:
            self._computed_early, self._background = self._background.stop(), None
            self.store.clear_scratch()

    def _prepare(self, asset: Asset, outcome: Outcome) -> None:
        self._runs_whole_job |= asset.name == ROOT
        if asset.group == "prediction":
            self.close()
        if asset.name == "scored":
            self._choose_predictor()

    def _source_rows(self, target: Target) -> "Contents":
        from tree_assets.pipeline.ops.source import Validated
        from tree_assets.tables.io.databases.destination import Contents

        schema = read_result(entry := self.result("validated"), Validated).schema
        return Contents.of_table(
            str(target.table), lambda: (rows[schema.names] for rows in read_batches(entry)), schema
        )

    def _choose_predictor(self) -> None:
        """New rows are scored by the published predictor: never by one that was blocked, or that a restore replaced."""
        if restored := self.restored("predictor"):
            self._cache.results["predictor"] = [restored]
        elif (verdict := compare_with_published(self._cache, self._table)).blocks:
            raise BrokenRulesError(f"`predictions` failed a blocking check. {verdict.headline}")

    def _checks_against_earlier_runs(self, asset: Asset) -> list[Verdict]:
        if asset.checks != "predictions":
            return super()._checks_against_earlier_runs(asset)
        return [compare_with_published(self._cache, self._table)]

    def _published(self, asset: Asset) -> None:
        super()._published(asset)
        if asset.checks == "predictions":
            predictor, comparisons = self.result("predictor"), self._cache.results.get("comparison", [])
            remember_published(self.store, predictor, published_before(self.store, predictor), *comparisons)

    def _stepped(self, step: Step, outcome: Outcome) -> None:
        if step.name == "validated" and self._runs_whole_job:
            self._start_background(outcome.metadata)

    def _start_background(self, source: Metadata) -> None:
        synthesis, prediction = (
            [step for asset in self._job if asset.group == group for step in asset.steps]
            for group in ("synthesis", "prediction")
        )
        # An asset that cannot be computed says why when its turn comes.
        with suppress(TreeAssetsError, OSError):
            if is_worthwhile(self._cache, (source.rows or 0) * len(source.dtypes), synthesis, prediction):
                self._background = Background(self._cache, prediction)

    def _drift(self, now: Entry, before: Entry | None) -> list[Verdict]:
        from tree_assets.quality.drift import Profile, check_drift

        earlier = read_result(before, Profile) if before else None
        return check_drift(read_result(now, Profile), earlier, self._table.checks)
