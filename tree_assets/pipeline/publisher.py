"""Publishing an asset's results as part of a version, unless a restore or a withdrawal stands in the way."""

from collections.abc import Mapping
from math import isfinite
from pathlib import Path

from tree_assets.config.project import Project
from tree_assets.core.errors import BrokenRulesError
from tree_assets.core.objects import ObjectUrl
from tree_assets.pipeline.cache import ROOT
from tree_assets.pipeline.outcome import Outcome
from tree_assets.pipeline.publish import output_files, publish
from tree_assets.pipeline.steps import Asset
from tree_assets.pipeline.versions import COPY, AssetResult, Version, Versions
from tree_assets.store import Entry, Store, file_digest

Results = Mapping[str, list[Entry]]

_UNVERSIONED = {"scored"}  # Its rows change with `apply_to`, while the predictor stays the same.
_WITH_FIGURES = {"quality", "predictions", "walk_forward"}


class Publisher:
    def __init__(self, project: Project, name: str, store: Store) -> None:
        self._project, self._name, self._store, self._versions = project, name, store, Versions(store)
        self._made: dict[str, AssetResult] = {}  # in this run

    def restored(self, source: Entry, step: str) -> Entry | None:
        """The step's result in a restored version, if that stays for this source."""
        version = self._versions.staying(self._inputs(source))
        return self._store.find(version.entries[step]) if version and step in version.entries else None

    def publish(self, asset: Asset, outcome: Outcome, results: Results) -> bool:
        """Send and write the asset's files, and note them in the outcome. Say whether they are now the public ones."""
        inputs, is_blocked = self._inputs(results[ROOT][0]), outcome.metadata.blocked
        if asset.name in _UNVERSIONED:
            outcome.written = [] if is_blocked else self._write(outcome)
            return not is_blocked
        own = self._describe(asset, outcome, results)
        if staying := self._versions.staying(inputs):
            if own.files:
                outcome.metadata.notes.append(f"Nothing was written, since version {staying.number} is restored.")
            return False
        draft = self._versions.extended_draft(inputs, self._made | {asset.name: own})
        is_handed_on = asset.name.rpartition("/")[2] == "approved"
        if (own.files or is_handed_on) and (number := self._versions.withdrawal_of(draft)):
            raise BrokenRulesError(
                f"This result is that of version {number}, which was withdrawn. "
                "Restore another version, or change the source or the config, such as `random_state`."
            )
        if not is_blocked:
            self._send(asset, outcome, results)
            outcome.written = self._write(outcome)
        if own != AssetResult():
            self._made[asset.name], number = own, self._versions.record(draft)
            outcome.version = number if own.files else None
        return not is_blocked

    def _inputs(self, source: Entry) -> Version:
        return Version(source=source.digest, config=self._project.digests[self._name])

    def _describe(self, asset: Asset, outcome: Outcome, results: Results) -> AssetResult:
        steps = [] if outcome.metadata.blocked else [step.name for step in asset.steps]
        entries = {step: entry for step in steps for entry in results[step][:1] if output_files(entry)}
        files = {name: file_digest(path) for entry in entries.values() for name, path in output_files(entry).items()}
        if asset.name == COPY:
            entries["synthetic"] = results["synthetic"][0]
        figures = outcome.metadata.figures if asset.name in _WITH_FIGURES else {}
        return AssetResult(
            entries={step: entry.key for step, entry in entries.items()},
            files=files,
            checks={verdict.name: verdict.result for verdict in outcome.metadata.verdicts},
            figures={name: value for name, value in figures.items() if isfinite(value)},
        )

    def _send(self, asset: Asset, outcome: Outcome, results: Results) -> None:
        if asset.to:
            from tree_assets.pipeline.sending import send_copy

            synthetic, export = results["synthetic"][0], results[COPY][0]
            outcome.metadata.notes += send_copy(self._project, self._name, asset.to, synthetic, export)

    def _write(self, outcome: Outcome) -> list[Path | ObjectUrl]:
        return publish(outcome.entries, self._store, self._project.output / self._name)
