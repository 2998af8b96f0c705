"""What the estimators of a table and of a database share: fitting, drawing, saving and loading."""

import warnings
from collections.abc import Iterator, Mapping
from numbers import Integral
from pathlib import Path
from typing import Any, ClassVar, Self

from sklearn.base import BaseEstimator

from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.workers import Threads
from tree_assets.frames.columns import FORMATS, with_text_labels
from tree_assets.generators.diffusion.trees.trial import try_xgboost_params
from tree_assets.generators.options import SynthesizerOptions
from tree_assets.generators.private import budget
from tree_assets.generators.steering import Balance, Given
from tree_assets.relational.source import public
from tree_assets.relational.source.description import Database
from tree_assets.relational.source.keys import Frames
from tree_assets.relational.source.options import LONE, DatabaseOptions
from tree_assets.schema.stand_ins import StandIns
from tree_assets.schema.table import Schema
from tree_assets.synthesis import private, steps
from tree_assets.synthesis.private_plan import make_plan
from tree_assets.synthesis.saving import Fitted

_INFERRED = (
    "`read_table` chose the format of each column from all its cells, so one subject may have changed how all others "
    "were read, and `epsilon` does not cover that. Read the file with `read_table(..., literal=True)`."
)


class BaseSynthesizer(BaseEstimator):
    """A subclass turns its parameters into the options of a database, and back."""

    _name: ClassVar[str]  # in the header of a saved model
    _stand_ins = StandIns()  # They hold real values, so they are not saved, and a loaded model has none.
    _spent: tuple[float, ...] = ()  # the ε of each fit

    @property
    def epsilon_spent_(self) -> float:
        """The ε of all the fits of this estimator together. A clone of it starts again from 0."""
        if not self._spent:
            raise AttributeError("epsilon_spent_")
        return budget.total(self._spent)

    @property
    def options(self) -> SynthesizerOptions:
        """The parameters of the model, validated."""
        given = self.get_params()
        return SynthesizerOptions.parse(
            {name: given[name] for name in SynthesizerOptions.model_fields if name in given}
        )

    def save(self, path: str | Path) -> None:
        """Write the fitted model to a zip file, which holds no code, and no row but those of public tables.

        Parameters
        ----------
        path : str or Path
            The file. One that is there is replaced only once the new one is whole.

        Examples
        --------
        >>> from tree_assets import Synthesizer, read_table
        >>> Synthesizer(timesteps=2).fit(read_table("customers.csv")).save("model.zip")
        """
        self._fitted.save(path)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Open a model that this release or an earlier one saved. No code in the file is run.

        Parameters
        ----------
        path : str or Path
            A file from this class's `save`, or a run's `synthesizer.zip`.

        Returns
        -------
        Synthesizer or DatabaseSynthesizer
            The fitted estimator, with the parameters that it was fitted with.

        Examples
        --------
        >>> from tree_assets import Synthesizer, read_table
        >>> Synthesizer(timesteps=2).fit(read_table("customers.csv")).save("model.zip")
        >>> Synthesizer.load("model.zip")
        Synthesizer(timesteps=2)
        """
        fitted = Fitted.load(path, cls._name)
        loaded = cls(**cls._params_of(fitted), **fitted.options.model_dump(exclude_defaults=True))
        loaded.fitted_, loaded._spent = fitted, tuple(fitted.spent)
        return loaded

    @classmethod
    def _params_of(cls, fitted: Fitted) -> dict[str, Any]:
        """The parameters that describe the source of a saved model."""
        return fitted.described.model_dump(exclude_defaults=True)

    @property
    def _fitted(self) -> Fitted:
        if not hasattr(self, "fitted_"):
            raise TreeAssetsError(f"This {self._name} is not fitted yet. Call fit first.")
        measured = self.fitted_.options
        if self.options.epsilon and (measured.epsilon, measured.delta) != (self.options.epsilon, self.options.delta):
            raise TreeAssetsError(f"This {self._name} was not fitted with its `epsilon` and `delta`. Call fit again.")
        return self.fitted_

    def _fit(self, described: DatabaseOptions, frames: Frames) -> steps.Source | None:
        """Fit the model, and give the rows that it learned from. A private one learns from none."""
        options, database = self.options, steps.describe(described, frames)
        frames = {**frames, **{name: frames[name].head(0) for name, table in database.tables.items() if table.empty}}
        _warn(options.warnings + try_xgboost_params(options.xgboost_params))
        if options.epsilon:
            self._fit_private(described, database, frames, options.epsilon)
            return None
        min_count = options.settings.encoding.min_category_count
        source, stand_ins, notes = steps.prepare(database, frames, min_count, described.analyses)
        _warn(_check_public(database, source.schemas, frames))
        analyses, workers = steps.analyses_with_stand_ins(stand_ins, described.analyses), Threads(options.n_jobs)
        model = steps.fit(source, frames, options.settings, options.random_state, workers, options.n_jobs_xgb, analyses)
        self.fitted_, self._stand_ins = Fitted.of(described, options, model, stand_ins), stand_ins
        _warn([f"Table {name!r}: {' '.join(texts)}" for name, texts in notes.items() if texts and name != LONE])
        _warn(model.notes)
        return source

    def _fit_private(self, described: DatabaseOptions, database: Database, frames: Frames, epsilon: float) -> None:
        from tree_assets.generators.private.measuring import measure
        from tree_assets.generators.private.ownership import check_ownership

        options, labelled = self.options, {name: with_text_labels(frames[name]) for name in database.tables}
        plan = make_plan(database, described.analyses, {name: list(frame) for name, frame in labelled.items()}, {})
        budget.refuse_overspending(self._spent, epsilon, options.budget)
        # These read the real rows only to refuse them. Nothing that they find is kept.
        _warn(_check_public(database, private.check_source(database, labelled), frames), stacklevel=5)
        check_ownership(plan, labelled)
        if any(FORMATS in frames[name].attrs for name in database.private):
            _warn([_INFERRED], stacklevel=5)
        kept = private.public_tables(database, labelled)
        shown = {name: table.frame for name, table in kept.items()}
        self._spent = (*self._spent, epsilon)
        measurements = measure(plan, labelled, shown, epsilon, options.privacy_delta)
        model = private.fit(private.Release(database, plan, kept, measurements), options.random_state)
        self.fitted_, self._stand_ins = Fitted(described, options, model, spent=list(self._spent)), StandIns()

    def _draw(self, given: Given, balance: Balance, random_state: int | None, **size: Any) -> Iterator[steps.Batch]:
        model, workers = self._fitted.model, Threads(self.options.n_jobs)
        if model.private:
            return private.draw(model, self._seed(random_state), given=given, balance=balance, **size)
        given, balance = (self._stand_ins.in_conditions(named, model.subject.name) for named in (given, balance))
        return map(_noted, steps.draw(model, self._seed(random_state), workers, given=given, balance=balance, **size))

    def _seed(self, random_state: int | None) -> int:
        if random_state is None:
            return self.options.random_state
        return checked_count("random_state", random_state, least=0)


def checked_count(name: str, value: object, least: int) -> int:
    """An argument as an int. Raise `TreeAssetsError` unless it is a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise TreeAssetsError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def _check_public(database: Database, schemas: Mapping[str, Schema], frames: Frames) -> list[str]:
    """Raise if a public table holds secrets, and give a warning if one seems personal."""
    if secrets := public.public_secrets(database, frames):
        remedy = "Give each `kind: drop`, or do not make its table public."
        raise TreeAssetsError(f"{public.describe_secrets(secrets)} {remedy}")
    personal = public.public_personal_columns(database, schemas, frames)
    return [public.describe_personal(personal)] if personal else []


def _warn(notes: list[str], stacklevel: int = 4) -> None:
    for note in notes:
        warnings.warn(note, stacklevel=stacklevel)  # That is the caller of `fit`.


def _noted(batch: steps.Batch) -> steps.Batch:
    _warn(list(batch.notes), stacklevel=2)
    return batch
