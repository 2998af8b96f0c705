"""The synthesizer of a database, as a scikit-learn estimator."""

import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Any, Self

import pandas as pd
from sklearn.base import BaseEstimator

from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.workers import Threads
from tree_assets.diffusion.conditions import Balance, Given
from tree_assets.diffusion.options import SynthesizerOptions
from tree_assets.relational.databases import public
from tree_assets.relational.databases.options import DatabaseOptions
from tree_assets.synthesis import steps
from tree_assets.synthesis.saving import Fitted
from tree_assets.synthesis.synthesizer import checked_count
from tree_assets.tables.stand_ins import StandIns


class DatabaseSynthesizer(BaseEstimator):
    """Learn the tables of a database, and draw a new one whose keys join.

    Root tables are drawn by diffusion, and every other row given its parents and its siblings.

    Parameters
    ----------
    subject : str, optional
        The table of those whom privacy is about. By default it is inferred from the tables' names.
    tables : mapping, optional
        For a table's name, any of `primary_key`, `foreign_keys`, `public`, `order_by`, `columns`, `rules`, `strict`,
        `max_bad_rows` and `target`, or False to leave it out. A foreign key has `columns` and `table`, and
        `references` if that is not to the primary key.
    rules : sequence of str, optional
        What holds across tables, such as `"orders.total == sum(lines.price * lines.quantity)"` or
        `"orders.placed_at >= customers.joined_at"`. Most such relations are found without being declared.
    analyses : sequence, optional
        The regressions and aggregates that the copy must answer as the real rows do, such as
        `{"formula": "total ~ customers.age", "table": "orders"}` or `{"sql": "select avg(total) from orders"}`.
    n_jobs : int, optional
        The number of threads, all cores by default. It changes no result.
    random_state : int, default=0
        The seed. Within one release, the same rows, options and seed give the same copy.
    **options : Any
        The other options of `Synthesizer`. `min_category_count` counts subjects, and holds for every table. The rest,
        such as `timesteps`, are for the diffusion models of the root tables.

    Attributes
    ----------
    relations_ : list of str
        What holds across the tables of a copy, declared or found.

    Raises
    ------
    TreeAssetsError
        If an option is unknown.

    Examples
    --------
    >>> import pandas as pd
    >>> from tree_assets import DatabaseSynthesizer
    >>> customers = pd.DataFrame({"id": range(100), "plan": ["free", "pro"] * 50})
    >>> orders = pd.DataFrame({"customer_id": [n % 70 for n in range(300)], "amount": [5, 10, 25] * 100})
    >>> tables = {
    ...     "customers": {"primary_key": "id"},
    ...     "orders": {"foreign_keys": [{"columns": "customer_id", "table": "customers"}]},
    ... }
    >>> copy = DatabaseSynthesizer(tables=tables).fit({"customers": customers, "orders": orders}).sample(scale=0.5)
    >>> len(copy["customers"]), bool(copy["orders"]["customer_id"].isin(copy["customers"]["id"]).all())
    (50, True)
    """

    _stand_ins = StandIns()  # They hold real values, so they are not saved, and a loaded model has none.

    def __init__(
        self,
        subject: str | None = None,
        *,
        tables: Mapping[str, Any] | None = None,
        rules: Sequence[str] | None = None,
        analyses: Sequence[str | Mapping[str, Any]] | None = None,
        n_jobs: int | None = None,
        random_state: int = 0,
        **options: Any,
    ) -> None:
        self.subject, self.tables, self.rules, self.analyses = subject, tables, rules, analyses
        self.n_jobs, self.random_state, self._options = n_jobs, random_state, options
        self._parsed()  # A mistake is reported at once.

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters, with those options that are set.

        Parameters
        ----------
        deep : bool, default=True
            Ignored, since no parameter is an estimator.

        Examples
        --------
        >>> DatabaseSynthesizer(timesteps=5).get_params()["timesteps"]
        5
        """
        return super().get_params(deep) | self._options

    def set_params(self, **params: Any) -> Self:
        """Change some parameters, and return this estimator.

        Parameters
        ----------
        **params : Any
            Any that the constructor takes.

        Examples
        --------
        >>> DatabaseSynthesizer().set_params(subject="people", timesteps=5).get_params()["timesteps"]
        5
        """
        self.__dict__.update(vars(type(self)(**self.get_params() | params)))
        return self

    @property
    def relations_(self) -> list[str]:
        if not hasattr(self, "fitted_"):
            raise AttributeError("relations_")
        return [relation.text for relation in self.fitted_.model.relations]

    def fit(self, frames: Mapping[str, pd.DataFrame], y: None = None) -> Self:
        """Learn a database. No rows are held out and no checks are run: the pipeline does both.

        Parameters
        ----------
        frames : mapping of str to DataFrame
            The real rows of each table. A table that `tables` does not list is private, and has no keys.
        y : None
            Ignored. It is there for scikit-learn's pipelines.

        Returns
        -------
        DatabaseSynthesizer
            This estimator, fitted.

        Raises
        ------
        TreeAssetsError
            Before any model is fitted, if a key names no table or column, joins unlike types or repeats, or if a row
            breaks a rule.

        Warns
        -----
        UserWarning
            For each private table that is too small to learn from, and for each that loses rows by `max_bad_rows`.

        Examples
        --------
        >>> DatabaseSynthesizer("people").fit({"people": pd.DataFrame({"age": range(20, 80)})})
        DatabaseSynthesizer(subject='people')
        """
        described, options = self._parsed()
        if not isinstance(frames, Mapping) or not all(isinstance(name, str) and name for name in frames):
            raise TreeAssetsError('Give a DataFrame for the name of each table, as in {"customers": customers}.')
        database, settings = steps.describe(described, frames), options.settings
        source, stand_ins, notes = steps.prepare(database, frames, settings.encoding.min_category_count)
        if secrets := public.public_secrets(database, frames):
            raise TreeAssetsError(
                f"{public.describe_secrets(secrets)} Give each `kind: drop`, or do not make its table public."
            )
        if personal := public.public_personal_columns(database, source.schemas, frames):
            warnings.warn(public.describe_personal(personal), stacklevel=2)
        analyses, workers = steps.analyses_with_stand_ins(stand_ins, described.analyses), Threads(options.n_jobs)
        model = steps.fit(source, frames, settings, options.random_state, workers, options.n_jobs_xgb, analyses)
        self.fitted_, self._stand_ins = Fitted.of(described, options, model, stand_ins), stand_ins
        for note in (*(f"Table {name!r}: {' '.join(texts)}" for name, texts in notes.items() if texts), *model.notes):
            warnings.warn(note, stacklevel=2)
        return self

    def sample(
        self,
        scale: float | None = None,
        *,
        entities: int | None = None,
        given: Given = None,
        balance: Balance = None,
        random_state: int | None = None,
    ) -> dict[str, pd.DataFrame]:
        """Draw a new database.

        Parameters
        ----------
        scale : float, default=1.0
            Its size against the source's. Public tables, and those too small to learn from, keep their size.
        entities : int, optional
            The rows of the subject's table, in the place of `scale`.
        given, balance : optional
            As for `Synthesizer.sample`, of the columns of the subject's table. A partial row yields one subject.
        random_state : int, optional
            The seed, by default the estimator's.

        Returns
        -------
        dict of str to DataFrame
            Each table, the public ones included, with the source's columns and dtypes.

        Examples
        --------
        >>> model = DatabaseSynthesizer().fit({"people": pd.DataFrame({"age": range(20, 80)})})
        >>> len(model.sample(scale=2)["people"])
        120
        """
        batches = list(
            self.sample_batches(scale, entities=entities, given=given, balance=balance, random_state=random_state)
        )
        parts = {name: [batch[name] for batch in batches if name in batch] for name in batches[-1]}
        return {name: pd.concat(frames, ignore_index=True) for name, frames in parts.items()}

    def sample_batches(
        self,
        scale: float | None = None,
        *,
        entities: int | None = None,
        given: Given = None,
        balance: Balance = None,
        random_state: int | None = None,
    ) -> Iterator[dict[str, pd.DataFrame]]:
        """Draw the database of `sample` in batches of whole subjects, in memory that does not grow with `scale`.

        Parameters
        ----------
        scale : float, default=1.0
            Its size against the source's.
        entities : int, optional
            The rows of the subject's table, in the place of `scale`.
        given, balance : optional
            As for `Synthesizer.sample`, of the columns of the subject's table. A partial row yields one subject.
        random_state : int, optional
            The seed, by default the estimator's.

        Returns
        -------
        iterator of dict of str to DataFrame
            The rows to add to each table. The tables that all batches refer to, such as public ones, are in the last.

        Examples
        --------
        >>> model = DatabaseSynthesizer().fit({"people": pd.DataFrame({"age": range(20, 80)})})
        >>> sum(len(batch["people"]) for batch in model.sample_batches(scale=100))
        6000
        """
        is_number = isinstance(scale, Real) and not isinstance(scale, bool)
        if scale is not None and not (is_number and 0 < scale < math.inf):
            raise TreeAssetsError(f"scale must be a number above 0, not {scale!r}.")
        model = self._fitted.model
        batches = steps.draw(
            model,
            checked_count("random_state", self.random_state if random_state is None else random_state, least=0),
            Threads(self.n_jobs),
            scale=None if scale is None else float(scale),
            entities=None if entities is None else checked_count("entities", entities, least=1),
            given=self._stand_ins.in_conditions(given, model.subject.name),
            balance=self._stand_ins.in_conditions(balance, model.subject.name),
        )
        return (batch.new for batch in batches)

    def save(self, path: str | Path) -> None:
        """Write the fitted model to a zip file, which holds the public tables, but no private row and no code.

        Parameters
        ----------
        path : str or Path
            The file. One that is there is replaced only once the new one is whole.

        Examples
        --------
        >>> DatabaseSynthesizer().fit({"people": pd.DataFrame({"age": range(20, 80)})}).save("model.zip")
        """
        self._fitted.save(path)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Open a saved model. No code in the file is run.

        Parameters
        ----------
        path : str or Path
            A file from `save`, or the `synthesizer.zip` of a database's run.

        Returns
        -------
        DatabaseSynthesizer
            The fitted estimator, with the parameters that it was fitted with.

        Examples
        --------
        >>> DatabaseSynthesizer("people").fit({"people": pd.DataFrame({"age": range(20, 80)})}).save("model.zip")
        >>> DatabaseSynthesizer.load("model.zip")
        DatabaseSynthesizer(subject='people')
        """
        fitted = Fitted.load(path, "DatabaseSynthesizer")
        loaded = cls(
            **fitted.described.model_dump(exclude_defaults=True), **fitted.options.model_dump(exclude_defaults=True)
        )
        loaded.fitted_ = fitted
        return loaded

    @property
    def _fitted(self) -> Fitted:
        if not hasattr(self, "fitted_"):
            raise TreeAssetsError("This DatabaseSynthesizer is not fitted yet. Call fit first.")
        return self.fitted_

    def _parsed(self) -> tuple[DatabaseOptions, SynthesizerOptions]:
        described = DatabaseOptions.parse({name: getattr(self, name) for name in DatabaseOptions.model_fields})
        return described, SynthesizerOptions.parse(
            self._options | {"n_jobs": self.n_jobs, "random_state": self.random_state}
        )
