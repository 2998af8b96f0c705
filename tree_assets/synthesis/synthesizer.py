"""The synthesizer as a scikit-learn estimator."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, Never, Self, cast, overload

import pandas as pd

from tree_assets.analyses.declared import parse_analyses
from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.seeds import stream
from tree_assets.core.workers import Threads
from tree_assets.frames.columns import with_text_labels
from tree_assets.generators.options import DropoutToken, Objective, Sampler, ScheduleName, SynthesizerOptions
from tree_assets.generators.steering import Balance, Given
from tree_assets.relational.source.options import LONE, DatabaseOptions
from tree_assets.schema.entities import representative_rows
from tree_assets.schema.options import TableOptions
from tree_assets.synthesis import steps
from tree_assets.synthesis.base import BaseSynthesizer, checked_count
from tree_assets.synthesis.saving import Fitted, Label


class Synthesizer(BaseSynthesizer):
    """Learn a table, and draw new rows like it, by diffusion with a mixture prior and XGBoost denoisers.

    An option left at None takes the value of the `preset`. The defaults named below are those of the default preset.

    Parameters
    ----------
    target : column label, optional
        The column that users of the copy will predict. It is modelled with more care.
    columns : mapping, optional
        For a column's name, any of `kind`, `format`, `min`, `max`, `nullable`, `unique` and `values`, or
        what it is to hold: a `value`, a provider of `faker`, or a `template`.
    rules : sequence, optional
        What every row obeys, such as `"start <= end"` or `{"combination": ["city", "zip"]}`.
    analyses : sequence, optional
        The regressions and aggregates that the copy must answer as the real rows do, such as `"event ~ arm + age"`,
        `{"formula": "days ~ arm", "model": "cox", "event": "death"}` or `{"sql": "select avg(cost) from trial"}`.
    entity : str or sequence of str, optional
        The columns that identify a person who has several rows. The copy then has whole histories. By default it is
        inferred from a key or from columns that repeat together, only to count privacy by, and `[]` is none.
    order_by : str or sequence of str, optional
        The dates or numbers that order an entity's rows. By default they have no order. Without an `entity`, the
        table is one series, which the copy follows row by row with each time once.
    strict : bool, default=False
        Whether a column that `columns` does not list is an error.
    max_bad_rows : float, default=0.0
        The fraction of the rows that may break `columns` or `rules`. Those rows are dropped.
    preset : {"default", "reference"}, default="default"
        "reference" is XGenBoost's method, for comparison. It is slow, and memorizes small tables.
    schedule : {"geometric", "linear"}, optional
        The noise schedule, geometric by default.
    timesteps : int, optional
        The number of timesteps, 10 by default.
    noise_samples_per_row : int or "auto", optional
        The noisy copies of each row at each timestep.
    beta_min, beta_max, eps : float, optional
        The ends of a linear schedule. `eps` gives no privacy: see `epsilon`.
    sigma_min, sigma_max : float, optional
        The ends of a geometric schedule, as noise over signal: 0.03 and 6 by default.
    components : int or "auto", optional
        The size of the mixture prior, by default chosen by cross-validation. With 0 there is no prior.
    per_class : bool, optional
        Whether each class of a categorical target gets its own trees. False by default.
    sampler : {"ddpm", "ddim"}, optional
        The posterior step for numbers, "ddpm" by default.
    objective : {"x", "v"}, optional
        What the regressors predict, "x" by default.
    dropout : float, optional
        The fraction of the numeric inputs that is hidden in training, 0 by default.
    dropout_token : {"mean", "missing", "random"}, optional
        What replaces a hidden input.
    clip_extremes : bool, optional
        Whether numbers stay within the range that was seen. True by default.
    min_category_count : int, optional
        Rarer categories, and so many values at each end of a column, are never copied. 5 by default.
    candidates : int, optional
        The most rows proposed for each one kept, 6 by default. With 1 there is no discriminator and no calibration.
    xgboost_params : mapping, optional
        Parameters of the denoisers, over the preset's. `n_estimators` turns early stopping off.
    n_jobs : int, optional
        The number of threads, all cores by default. It changes no result.
    n_jobs_xgb : int, default=1
        XGBoost's threads within each of those.
    random_state : int, default=0
        The seed. Within one release, the same rows, options and seed give the same copy.
    epsilon : float, optional
        With it, the model and all its copies are differentially private, for adding or removing one subject. All the
        other parameters then count as public, those of the diffusion model are refused, and each fit has new noise.
    delta : float, optional
        The δ of that guarantee, 1e-6 by default.
    budget : float, optional
        The most ε that all the fits of this estimator may spend together. `epsilon_spent_` is what they have.

    Raises
    ------
    TreeAssetsError
        If an option is unknown, or can have no effect.

    Examples
    --------
    >>> import pandas as pd
    >>> from tree_assets import Synthesizer
    >>> frame = pd.DataFrame({"age": [20 + n % 47 for n in range(200)], "plan": ["free", "pro"] * 100})
    >>> Synthesizer(target="plan", columns={"age": {"min": 18}}).fit(frame).sample(50).shape
    (50, 2)
    """

    _name = "Synthesizer"

    def __init__(
        self,
        target: Label | None = None,
        *,
        columns: Mapping[Any, Any] | None = None,
        rules: Sequence[Any] | None = None,
        analyses: Sequence[str | Mapping[str, Any]] | None = None,
        entity: str | Sequence[str] | None = None,
        order_by: str | Sequence[str] | None = None,
        strict: bool = False,
        max_bad_rows: float = 0.0,
        preset: Literal["default", "reference"] = "default",
        schedule: ScheduleName | None = None,
        timesteps: int | None = None,
        noise_samples_per_row: int | Literal["auto"] | None = None,
        beta_min: float | None = None,
        beta_max: float | None = None,
        eps: float | None = None,
        sigma_min: float | None = None,
        sigma_max: float | None = None,
        components: int | Literal["auto"] | None = None,
        per_class: bool | None = None,
        sampler: Sampler | None = None,
        objective: Objective | None = None,
        dropout: float | None = None,
        dropout_token: DropoutToken | None = None,
        clip_extremes: bool | None = None,
        min_category_count: int | None = None,
        candidates: int | None = None,
        xgboost_params: Mapping[str, Any] | None = None,
        n_jobs: int | None = None,
        n_jobs_xgb: int = 1,
        random_state: int = 0,
        epsilon: float | None = None,
        delta: float | None = None,
        budget: float | None = None,
        **unknown: Never,
    ) -> None:
        arguments = locals()
        for name in self._get_param_names():
            setattr(self, name, arguments[name])
        # A mistake is reported at once, and a mistyped keyword with the nearest known one.
        SynthesizerOptions.parse(self._params_for(SynthesizerOptions) | unknown)
        TableOptions.parse(self._params_for(TableOptions))
        parse_analyses(analyses)

    @property
    def table(self) -> TableOptions:
        """The parameters that describe the table, validated."""
        return TableOptions.parse(self._params_for(TableOptions))

    def fit(self, frame: pd.DataFrame, y: None = None) -> Self:
        """Learn a table. No rows are held out and no checks are run: the pipeline does both.

        Parameters
        ----------
        frame : DataFrame
            The real rows, with the target among the columns.
        y : None
            Ignored. It is there for scikit-learn's pipelines.

        Returns
        -------
        Synthesizer
            This estimator, fitted.

        Warns
        -----
        UserWarning
            For each column that the copy distributes unlike the real one, and for what an analysis leaves out.

        Examples
        --------
        >>> frame = pd.DataFrame({"age": [20 + n % 47 for n in range(200)], "plan": ["free", "pro"] * 100})
        >>> Synthesizer(target="plan").fit(frame)
        Synthesizer(target='plan')
        """
        label, analyses = self.get_params()["target"], parse_analyses(self.get_params()["analyses"])
        described = DatabaseOptions.of_table(self.table, None if label is None else str(label), analyses=analyses)
        source = self._fit(described, {LONE: frame})
        labels: dict[str, Label] = {str(name): name for name in frame.columns.tolist() if isinstance(name, int | float)}
        self.fitted_ = replace(self.fitted_, labels=labels)
        if not source:
            return self
        seed, min_count = self.options.random_state, self.options.settings.encoding.min_category_count
        root, learned = self.fitted_.model.subject.root, steps.root_rows(source, LONE, min_count, seed)
        if not (root and learned):
            return self
        compared = representative_rows(learned.frame, learned.schema, min_count)
        for name, distance in root.distorted_columns(compared, seed).items():
            warnings.warn(
                f"Column {name!r} of the copy is far off: its distribution and the real one are {distance:.0%} apart. "
                "Check its kind and the rules, or group its rare values.",
                stacklevel=2,
            )
        return self

    def sample(
        self,
        n: int | None = None,
        *,
        entities: int | None = None,
        given: Given = None,
        balance: Balance = None,
        random_state: int | None = None,
    ) -> pd.DataFrame:
        """Draw new rows.

        Parameters
        ----------
        n : int, optional
            How many. By default as many as were fitted, or one for each row of a DataFrame that is `given`.
            Histories are whole, so they have up to about so many rows.
        entities : int, optional
            How many histories, in the place of `n`. By default as many as were fitted.
        given : mapping or DataFrame, optional
            A value that every row is to have in some columns, or partial rows whose empty cells are drawn.
            Of histories, only the columns that are fixed for an entity can be given, and a partial row yields one.
        balance : column label or mapping, optional
            A column whose categories are to be equally common, or `{column: {category: fraction}}`.
        random_state : int, optional
            The seed, by default the estimator's.

        Returns
        -------
        DataFrame
            Rows with the source's columns and dtypes, all of which obey the rules.

        Examples
        --------
        >>> frame = pd.DataFrame({"age": [20 + n % 47 for n in range(200)], "plan": ["free"] * 150 + ["pro"] * 50})
        >>> copy = Synthesizer().fit(frame).sample(10, given={"age": 30}, balance="plan")
        >>> int((copy["plan"] == "pro").sum()), set(copy["age"])
        (5, {30})
        """
        rows = None if n is None else checked_count("n", n, least=0)
        entities = None if entities is None else checked_count("entities", entities, least=0)
        batches = self._draw(given, balance, random_state, rows=rows, entities=entities)
        copy = pd.concat((batch.new[LONE] for batch in batches), ignore_index=True).rename(columns=self._fitted.labels)
        is_aligned = isinstance(given, pd.DataFrame) and not self._fitted.model.subject.histories
        return copy.set_axis(cast(pd.DataFrame, given).index) if is_aligned else copy

    @overload
    def impute(self, frame: pd.DataFrame, *, point: bool = False, random_state: int | None = None) -> pd.DataFrame: ...
    @overload
    def impute(self, frame: pd.DataFrame, *, draws: int, random_state: int | None = None) -> list[pd.DataFrame]: ...
    def impute(
        self, frame: pd.DataFrame, *, point: bool = False, draws: int | None = None, random_state: int | None = None
    ) -> pd.DataFrame | list[pd.DataFrame]:
        """Fill the missing cells of real rows. Keys, personal columns and free text stay missing.

        Parameters
        ----------
        frame : DataFrame
            Rows with the columns that were fitted.
        point : bool, default=False
            Whether to give the mean or the mode of 32 draws, in the place of one draw.
        draws : int, optional
            The number of tables to give, for multiple imputation.
        random_state : int, optional
            The seed, by default the estimator's.

        Returns
        -------
        DataFrame or list of DataFrame
            A filled copy of `frame`, or `draws` of them.

        Examples
        --------
        >>> frame = pd.DataFrame({"age": [20 + n % 47 for n in range(200)], "plan": ["free", "pro", "pro", None] * 50})
        >>> int(Synthesizer().fit(frame).impute(frame)["plan"].isna().sum())
        0
        """
        if self._fitted.model.private:
            raise TreeAssetsError("impute gives back real rows, which `epsilon` cannot cover. Fit a model without it.")
        if self._fitted.model.subject.histories:
            raise TreeAssetsError("impute fills unrelated rows, not histories. Fit a model without `entity` for it.")
        seed = self._seed(random_state)
        if draws is None:
            return self._imputed(frame, seed, point)
        if point:
            raise TreeAssetsError("point gives one best guess, and draws gives several random tables. Set one of them.")
        seeds = stream(seed, "draws").integers(2**62, size=checked_count("draws", draws, least=1))
        return [self._imputed(frame, int(table_seed), point) for table_seed in seeds]

    @classmethod
    def _params_of(cls, fitted: Fitted) -> dict[str, Any]:
        table = fitted.model.database.tables[LONE]
        params = table.model_dump(include=set(TableOptions.model_fields), exclude_defaults=True)
        params |= fitted.described.model_dump(include={"analyses"}, exclude_defaults=True)
        return params | {"target": None if table.target is None else fitted.labels.get(table.target, table.target)}

    def _imputed(self, frame: pd.DataFrame, seed: int, point: bool) -> pd.DataFrame:
        stand_ins, workers, root = self._stand_ins, Threads(self.options.n_jobs), self._fitted.model.subject.root
        assert root
        with_text_labels(frame)  # This refuses anything but a table.
        structure = self._fitted.model.structures.of(LONE)
        filled = root.impute(stand_ins.in_rows(structure.with_parts(frame)), seed, workers, point)
        filled = structure.without_parts(stand_ins.inverse.in_rows(filled)).set_axis(frame.columns, axis="columns")
        for position, label in enumerate(frame.columns):
            # A loaded model does not know the real categories, and a stand-in does not belong in a real row.
            if str(label) in self._fitted.with_stand_ins and not stand_ins.values:
                filled.isetitem(position, frame.iloc[:, position].array)
        return filled

    def _params_for(self, options: type[SynthesizerOptions | TableOptions]) -> dict[str, Any]:
        return {name: getattr(self, name) for name in options.model_fields}
