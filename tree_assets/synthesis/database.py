"""The synthesizer of a database, as a scikit-learn estimator."""

import math
from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from typing import Any, Self

import pandas as pd

from tree_assets.core.errors import TreeAssetsError
from tree_assets.generators.options import PRIVACY_OPTIONS, SynthesizerOptions
from tree_assets.generators.steering import Balance, Given
from tree_assets.relational.source.options import DatabaseOptions
from tree_assets.synthesis.base import BaseSynthesizer, checked_count


class DatabaseSynthesizer(BaseSynthesizer):
    """Learn the tables of a database, and draw a new one whose keys join.

    Root tables are drawn by diffusion, and every other row given its parents and its siblings.

    Parameters
    ----------
    subject : str, optional
        The table of those whom privacy is about. By default it is inferred from the tables' names.
    tables : mapping, optional
        For a table's name, any of `primary_key`, `foreign_keys`, `public`, `empty`, `order_by`, `columns`, `rules`,
        `strict`, `max_bad_rows` and `target`, or False to leave it out. A foreign key has `columns` and `table`, and
        `references` if that is not to the primary key. A polymorphic one has `columns`, `type_column`, and under
        `tables` the table for each type.
    rules : sequence, optional
        What holds across tables, such as `"orders.total == sum(lines.price * lines.quantity)"`, or
        `{"assert": "select ..."}` for a query that returns the offending rows.
        Most such relations are found without being declared.
    analyses : sequence, optional
        The regressions and aggregates that the copy must answer as the real rows do, such as
        `{"formula": "total ~ customers.age", "table": "orders"}` or `{"sql": "select avg(total) from orders"}`.
    n_jobs : int, optional
        The number of threads, all cores by default. It changes no result.
    random_state : int, default=0
        The seed. Within one release, the same rows, options and seed give the same copy.
    epsilon : float, optional
        With it, the model and all its copies are differentially private, for adding or removing one subject. All the
        other parameters then count as public, those of the diffusion model are refused, and each fit has new noise.
    delta : float, optional
        The δ of that guarantee, 1e-6 by default.
    budget : float, optional
        The most ε that all the fits of this estimator may spend together. `epsilon_spent_` is what they have.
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

    _name = "DatabaseSynthesizer"

    def __init__(
        self,
        subject: str | None = None,
        *,
        tables: Mapping[str, Any] | None = None,
        rules: Sequence[str | Mapping[str, str]] | None = None,
        analyses: Sequence[str | Mapping[str, Any]] | None = None,
        n_jobs: int | None = None,
        random_state: int = 0,
        epsilon: float | None = None,
        delta: float | None = None,
        budget: float | None = None,
        **options: Any,
    ) -> None:
        self.subject, self.tables, self.rules, self.analyses = subject, tables, rules, analyses
        self.n_jobs, self.random_state, self._options = n_jobs, random_state, options
        self.epsilon, self.delta, self.budget = epsilon, delta, budget
        # A mistake is reported at once.
        SynthesizerOptions.parse(
            options | {name: getattr(self, name) for name in ("n_jobs", "random_state", *PRIVACY_OPTIONS)}
        )
        self._described()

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
        if not isinstance(frames, Mapping) or not all(isinstance(name, str) and name for name in frames):
            raise TreeAssetsError('Give a DataFrame for the name of each table, as in {"customers": customers}.')
        self._fit(self._described(), frames)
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
        entities = None if entities is None else checked_count("entities", entities, least=1)
        batches = self._draw(given, balance, random_state, scale=scale and float(scale), entities=entities)
        return (batch.new for batch in batches)

    def _described(self) -> DatabaseOptions:
        return DatabaseOptions.parse({name: getattr(self, name) for name in DatabaseOptions.model_fields})
