"""Computing a step only if the store lacks its result. Dagster records versions, but never skips a step by itself."""

from collections.abc import Callable, Iterable
from pathlib import Path

from tree_assets.core.errors import BrokenRulesError, TreeAssetsError
from tree_assets.core.objects import ObjectUrl
from tree_assets.core.progress import reporting_to, tracked
from tree_assets.core.records import write_record
from tree_assets.io.files import source_files, source_state
from tree_assets.pipeline.memory import releasing_memory
from tree_assets.pipeline.results import Metadata, read_metadata
from tree_assets.pipeline.steps import Asset, Step
from tree_assets.pipeline.task import Task
from tree_assets.store import Entry, Store, digest, file_digest

ROOT = "raw"


class Cache:
    """The results of a job's steps during a run.

    Every key follows from the result of `raw`, the config and the code. So a run of only some assets finds exactly
    the results that a whole run would have made, or none: it cannot mix an old result with a new one.
    """

    def __init__(self, store: Store, graph: list[Asset]) -> None:
        self.store = store
        # The keys of a database do not, so that a change to a table leaves the fits of the others cached.
        self._keys_cover_source = not any(asset.table for asset in graph)
        self.results: dict[str, list[Entry]] = {}
        self._steps = {step.name: step for asset in graph for step in asset.steps}
        self._owners = {step.name: asset.name for asset in graph for step in asset.steps}

    def ensure(self, step: Step, progress: Callable[[str], None], upstream: object = None) -> bool:
        """Find or compute the step's result, and say whether any of it is new."""
        if step.always:
            entry, is_new = self._compute(step, None, progress, upstream)
            self.results[step.name] = [entry]
            return is_new
        keys = self._keys(step)
        missing = {part: key for part, key in enumerate(keys) if not self.store.find(key)}
        if missing and (step.timesteps or step.partitions):
            self._compute_parts(step, missing, progress)
        elif missing:
            self._compute(step, keys[0], progress)
        self.results[step.name] = self._found(keys)
        return bool(missing)

    def ensure_partition(self, step: Step, name: str, progress: Callable[[str], None]) -> tuple[Entry, bool]:
        """Find or compute one partition's result, and say whether it is new."""
        names = list(self.partitions(step))
        if name not in names:
            raise TreeAssetsError(f"`{step.partitions}` has no partition {name!r} for this source and config.")
        key = self._keys(step)[names.index(name)]
        if is_new := not self.store.find(key):
            self._compute_parts(step, {names.index(name): key}, progress)
        return self._found([key])[0], is_new

    def partitions(self, step: Step) -> dict[str, Entry | None]:
        """Each partition's result, if the store has it."""
        return dict(zip(self._partition_digests(step), map(self.store.find, self._keys(step)), strict=True))

    def is_stored(self, step: Step) -> bool:
        """Whether the store has the step's result. Those of the steps that it reads must be there."""
        return all(map(self.store.find, self._keys(step)))

    def lineage(self, steps: Iterable[str]) -> dict[str, list[Entry]]:
        """The results of these steps and of all that they were made from."""
        found: dict[str, list[Entry]] = {}
        waiting = list(steps)
        while waiting:
            if (name := waiting.pop()) not in found:
                found[name] = self.result(name)
                waiting += self._steps[name].reads
        return found

    def result(self, name: str) -> list[Entry]:
        """An earlier step's result, which this run may not have made."""
        if name not in self.results and name != ROOT and self._steps[name].always:
            self.ensure(self._steps[name], lambda _: None)
        if name not in self.results:
            keys = [] if name == ROOT else self._keys(self._steps[name])
            if not keys or len(entries := self._found(keys)) < len(keys):
                raise TreeAssetsError(
                    f"`{self._owners[name]}` has no result for this source and config. "
                    "Materialize it, and the assets between it and this one. If the UI lacks it, reload definitions."
                )
            self.results[name] = entries
        return self.results[name]

    def _inputs(self, step: Step) -> dict[str, list[Entry]]:
        inputs = {name: self.result(name) for name in step.reads}
        for name, entries in inputs.items():
            # The gate. Dagster's own holds only within a run that has the check in it.
            if blocks := [verdict.headline for verdict in read_metadata(entries[:1]).verdicts if verdict.blocks]:
                raise BrokenRulesError(f"`{self._owners[name]}` failed a blocking check. {' '.join(blocks)}")
        return inputs

    def _partition_digests(self, step: Step) -> dict[str, str]:
        return read_metadata(self._inputs(step)[step.partitions or ""]).partitions

    def _keys(self, step: Step) -> list[str]:
        if step.partitions:
            code = digest(step.op, step.code_version, dict(step.options))
            return [digest(code, partition) for partition in self._partition_digests(step).values()]
        inputs = {name: [entry.digest for entry in entries] for name, entries in self._inputs(step).items()}
        source = self.result(ROOT)[0].digest if step.reads and self._keys_cover_source else None
        key = digest(step.op, step.code_version, dict(step.options), _files_digest(step.files), inputs, source)
        return [digest(key, timestep) for timestep in range(step.timesteps)] or [key]

    def _found(self, keys: list[str]) -> list[Entry]:
        return [entry for key in keys if (entry := self.store.find(key))]

    def _compute(
        self, step: Step, key: str | None, progress: Callable[[str], None], upstream: object = None
    ) -> tuple[Entry, bool]:
        with self.store.scratch() as folder, reporting_to(progress), releasing_memory():
            task = Task(step, self._inputs(step), folder, progress, upstream, store=self.store)
            try:
                record = step.function()(task, **step.options)
            finally:  # also after an error, which a half-written file would explain
                if step.files and self._keys(step) != [key]:
                    raise TreeAssetsError(f"{step.files} changed while it was read. Run again when it is complete.")
            if record is not None:
                write_record(record, folder)
            task.metadata.write(folder)
            return self.store.keep(folder, key or task.key)

    def _compute_parts(self, step: Step, keys: dict[int, str], progress: Callable[[str], None]) -> None:
        """Compute some of the step's timesteps or partitions, and store each as it is done."""
        with self.store.scratch() as unused, reporting_to(progress), releasing_memory():
            task = Task(step, self._inputs(step), unused, progress)
            records = step.function()(task, list(keys), **step.options)
            for key in tracked(keys.values(), len(keys), "timesteps" if step.timesteps else "new partitions"):
                with self.store.scratch() as folder:
                    write_record(next(records), folder)
                    (Metadata(figures={"timesteps": step.timesteps}) if step.timesteps else task.metadata).write(folder)
                    self.store.keep(folder, key)


def _files_digest(path: Path | ObjectUrl | None) -> object:
    if isinstance(path, ObjectUrl):  # Entity tags tell of a change without a download.
        return source_state(path)
    # A folder's name can be data, as in `year=2024/`; the place of the project is not.
    files = source_files(path) if path else []
    return [("/".join([*(part for part in file.parts if "=" in part), file.name]), file_digest(file)) for file in files]
