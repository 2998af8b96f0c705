"""Publishing an asset's results as part of a version, unless a restore or a withdrawal stands in the way."""

import shlex
from collections.abc import Iterable, Mapping
from math import isfinite

from tree_assets.config.project import Project
from tree_assets.core.errors import BrokenRulesError, TreeAssetsError
from tree_assets.pipeline.cache import ROOT
from tree_assets.pipeline.commit import commit
from tree_assets.pipeline.outcome import Outcome
from tree_assets.pipeline.publish import output_files, unchanged_files
from tree_assets.pipeline.restore import copy_among
from tree_assets.pipeline.steps import MEASUREMENTS, Asset
from tree_assets.pipeline.versions import COPY, AssetResult, Version, Versions
from tree_assets.pipeline.withdrawn_rows import public_tables, sample_of, withdrawal_of_rows
from tree_assets.store import Entry, Store, file_digest

Results = Mapping[str, list[Entry]]

_UNVERSIONED = {"scored"}  # Its rows change with `apply_to`, while the predictor stays the same.
_WITH_FIGURES = {MEASUREMENTS, "quality", "predictions", "walk_forward"}


class Publisher:
    def __init__(self, project: Project, name: str, store: Store, graph: Iterable[Asset]) -> None:
        # The last scores stay until the job writes new ones, also if it fails to.
        self._rescored = [f"{asset.steps[0].output}scored.parquet" for asset in graph if asset.role == "scored"]
        self._project, self._name, self._store, self._versions = project, name, store, Versions(store)
        self._made: dict[str, AssetResult] = {}  # in this run
        self._withdrawals: dict[str, int | None] = {}  # by the key of a copy, the withdrawn version that has its rows

    def check_records(self) -> None:
        """Raise if a record is damaged, before any work is done that could not be published."""
        list(self._versions), self._versions.restored

    def recover(self) -> list[str]:
        """Publish the current version again if a process was killed while it published. Returns notes."""
        if not self._versions.is_unfinished:
            return []
        version = self._versions.get(number) if (number := self._versions.current) else None
        entries = self._versions.stored(version) if version else None
        if version and entries and not self._versions.withdrawal_of(version):
            if COPY in entries and not self._project.jobs[self._name].synthesize:
                return []  # This run does not know the destination.
            try:
                commit(self._project, self._name, self._store, dict.fromkeys(entries.values()), copy_among(entries))
            except TreeAssetsError as error:
                return [f"Version {number} was left half published, and still is. {error}"]
        self._versions.set_unfinished(False)
        return [f"Version {number} was published again, since a run was interrupted."] if entries else []

    def restored(self, source: Entry, step: str) -> Entry | None:
        """The step's result in a restored version, if that stays for this source."""
        version = self._versions.staying(self._inputs(source))
        return self._store.find(version.entries[step]) if version and step in version.entries else None

    def publish(self, asset: Asset, outcome: Outcome, results: Results) -> bool:
        """Send and write the asset's files, and note them in the outcome. Say whether they are now the public ones."""
        inputs, is_blocked = self._inputs(results[ROOT][0]), outcome.metadata.blocked
        if asset.role in _UNVERSIONED:
            outcome.written = [] if is_blocked else commit(*self._job, outcome.entries, {}).written
            return not is_blocked
        made = self._describe(asset, outcome, results)
        if staying := self._versions.staying(inputs):
            if made.files:
                outcome.metadata.notes.append(f"Nothing was written, since version {staying.number} is restored.")
            return False
        draft = self._versions.extended_draft(inputs, self._made | {asset.name: made})
        is_handed_on = asset.role == "approved"
        if (made.files or is_handed_on) and (number := self._versions.withdrawal_of(draft)):
            raise BrokenRulesError(
                f"This result is that of version {number}, which was withdrawn. "
                "Restore another version, or change the source or the config, such as `random_state`."
            )
        if not is_blocked and (asset.name == COPY or is_handed_on):
            self._refuse_withdrawn_rows(results["synthetic"][0])
        copy = {step: results[step][0] for step in ("synthetic", COPY)} if COPY in made.entries else {}
        if copy:
            sample_of(self._store, copy["synthetic"])
        numbers: list[int | None] = []

        def record() -> None:
            if made != AssetResult():
                numbers.append(self._versions.record(draft))

        entries = [] if is_blocked else outcome.entries
        kept = [*draft.files, *self._rescored]
        outcome.written, outcome.removed, notes = commit(*self._job, entries, copy, record, kept)
        outcome.metadata.notes += notes
        for number in numbers:
            self._made[asset.name], outcome.version = made, number if made.files else None
        return not is_blocked

    def describe_share(self, blocked: Entry) -> str:
        """Tell the owner of a blocked copy which version's copy lies in `share/`, and how to take that back."""
        for version in reversed(list(self._versions)):
            files = {name: sha for name, sha in version.files.items() if sha in version.copy_files}
            if files and unchanged_files(files, self._project.output / self._name):
                shared = self._store.find(version.entries.get("synthetic", ""))
                which = "this same copy" if shared and shared.digest == blocked.digest else "an earlier copy"
                return (
                    f"share/ still holds {which}, which was approved as version {version.number}. "
                    f"To take it back, run `tree-assets withdraw {shlex.quote(self._name)} {version.number}`."
                )
        return "No earlier version of the copy is in share/."

    @property
    def _job(self) -> tuple[Project, str, Store]:
        return self._project, self._name, self._store

    @property
    def _seed(self) -> int | None:
        options = self._project.jobs[self._name].synthesize
        return options.random_state if options else None

    def _refuse_withdrawn_rows(self, copy: Entry) -> None:
        if copy.key not in self._withdrawals:
            public = public_tables(self._project, self._name)
            self._withdrawals[copy.key] = withdrawal_of_rows(self._store, copy, self._seed, public)
        if number := self._withdrawals[copy.key]:
            raise BrokenRulesError(
                f"This copy has the rows of version {number}, which was withdrawn. "
                "Restore another version, or draw other rows with another `random_state`."
            )

    def _inputs(self, source: Entry) -> Version:
        return Version(source=source.digest, config=self._project.digests[self._name])

    def _describe(self, asset: Asset, outcome: Outcome, results: Results) -> AssetResult:
        steps = [] if outcome.metadata.blocked else [step.name for step in asset.steps]
        entries = {step: entry for step in steps for entry in results[step][:1] if output_files(entry)}
        files = {name: file_digest(path) for entry in entries.values() for name, path in output_files(entry).items()}
        if asset.name == COPY:
            entries["synthetic"] = results["synthetic"][0]
        has_figures = asset.role in _WITH_FIGURES and not asset.table
        figures = outcome.metadata.figures if has_figures else {}
        return AssetResult(
            entries={step: entry.key for step, entry in entries.items()},
            files=files,
            checks={verdict.name: verdict.result for verdict in outcome.metadata.verdicts},
            figures={name: value for name, value in figures.items() if isfinite(value)},
            seed=self._seed if COPY in entries else None,
        )
