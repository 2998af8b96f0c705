"""The synthesizer as an estimator."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any, Self, overload

import pandas as pd

from tree_assets.core.archive import load_model, save_model
from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.seeds import stream
from tree_assets.core.workers import Threads
from tree_assets.diffusion import steps
from tree_assets.diffusion.options import SynthesizerOptions
from tree_assets.diffusion.steering import Balance, Given
from tree_assets.tables.constraints.validate import validate
from tree_assets.tables.options import TableOptions
from tree_assets.tables.schema import infer_schema

Label = str | int | float | bool


@dataclass(frozen=True)
class _Saved:
    target: Label | None
    table: TableOptions
    options: SynthesizerOptions
    labels: dict[str, int | float]
    rows: int
    model: steps.Model


class Synthesizer:
    """Learns a table, and draws new rows like it.

    `columns`, `rules`, `strict` and `max_bad_rows` describe the table as in `tables.yaml`. Every other keyword is an
    option of docs/synthesizer.md, such as `preset`, `timesteps`, `n_jobs` or `random_state`.
    """

    def __init__(
        self,
        target: Label | None = None,
        *,
        columns: Mapping[Any, Any] | None = None,
        rules: Sequence[Any] | None = None,
        strict: bool = False,
        max_bad_rows: float = 0.0,
        **options: Any,
    ) -> None:
        self.target = target
        self.table = TableOptions.parse(
            {"columns": columns, "rules": rules, "strict": strict, "max_bad_rows": max_bad_rows}
        )
        self.options = SynthesizerOptions.parse(options)
        self._fitted: _Saved | None = None

    def fit(self, frame: pd.DataFrame) -> Self:
        settings, seed, workers = self.options.settings, self.options.random_state, Threads(self.options.n_jobs)
        target = None if self.target is None else str(self.target)
        schema = infer_schema(frame, self.table, target)
        rows = validate(frame, schema, self.table.max_bad_rows).frame
        steps.check_size(len(rows), len(schema.modelled), settings.noise)
        encoded = steps.encode(rows, schema, target, settings.encoding, seed)
        prior = steps.fit_prior(encoded, settings.mixture, seed, workers)

        def fit_level(level: int) -> steps.Denoiser:
            corrupted = steps.corrupt(level, encoded, settings.noise, seed)
            return steps.fit_denoiser(corrupted, prior, settings.trees, seed, self.options.n_jobs_xgb)

        denoisers = list(workers.map(fit_level, range(settings.noise.timesteps)))
        model = steps.assemble(encoded, prior, denoisers, settings.sampling, seed, workers)
        labels = {str(label): label for label in frame.columns.tolist() if isinstance(label, int | float)}
        self._fitted = _Saved(self.target, self.table, self.options, labels, len(frame), model)
        return self

    def sample(
        self, n: int | None = None, *, given: Given = None, balance: Balance = None, random_state: int | None = None
    ) -> pd.DataFrame:
        """`n` new rows: by default as many as were fitted, or one for each row of a DataFrame that is `given`."""
        fitted = self._state
        usual = len(given) if isinstance(given, pd.DataFrame) else fitted.rows
        rows = _count("n", usual if n is None else n, least=0)
        batches = steps.draw(fitted.model, rows, self._seed(random_state), Threads(self.options.n_jobs), given, balance)
        copy = pd.concat(batches, ignore_index=True).rename(columns=fitted.labels)
        return copy.set_axis(given.index) if isinstance(given, pd.DataFrame) else copy

    @overload
    def impute(self, frame: pd.DataFrame, *, point: bool = False, random_state: int | None = None) -> pd.DataFrame: ...
    @overload
    def impute(self, frame: pd.DataFrame, *, draws: int, random_state: int | None = None) -> list[pd.DataFrame]: ...
    def impute(
        self, frame: pd.DataFrame, *, point: bool = False, draws: int | None = None, random_state: int | None = None
    ) -> pd.DataFrame | list[pd.DataFrame]:
        """`frame` with each missing cell drawn; or its best guess, with `point`; or a list of `draws` such tables."""
        model, seed, workers = self._state.model, self._seed(random_state), Threads(self.options.n_jobs)
        if draws is None:
            return steps.impute(model, frame, seed, workers, point)
        if point:
            raise TreeAssetsError("point gives one best guess, and draws gives several random tables. Set one of them.")
        seeds = stream(seed, "draws").integers(2**62, size=_count("draws", draws, least=1))
        return [steps.impute(model, frame, int(own), workers) for own in seeds]

    def save(self, path: str | Path) -> None:
        save_model(path, "Synthesizer", self._state)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        saved = load_model(path, "Synthesizer", _Saved)
        loaded = cls(saved.target)
        loaded.table, loaded.options, loaded._fitted = saved.table, saved.options, saved
        return loaded

    def __repr__(self) -> str:
        options = {"target": self.target} | self.options.model_dump(exclude_defaults=True)
        return f"Synthesizer({', '.join(f'{name}={value!r}' for name, value in options.items())})"

    @property
    def _state(self) -> _Saved:
        if self._fitted is None:
            raise TreeAssetsError("This Synthesizer is not fitted yet. Call fit first.")
        return self._fitted

    def _seed(self, random_state: int | None) -> int:
        return self.options.random_state if random_state is None else _count("random_state", random_state, least=0)


def _count(name: str, value: object, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise TreeAssetsError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)
