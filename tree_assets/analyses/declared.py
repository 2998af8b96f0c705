"""An analysis as a user declares it. Reading a config loads this module, so the fitting code is imported late."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, model_validator

from tree_assets.analyses.formula import parse_formula
from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.options import Options, as_list

if TYPE_CHECKING:
    import numpy as np

    from tree_assets.analyses.estimates import Estimates
    from tree_assets.analyses.variables import Paths, Tables

Model = Literal["linear", "logistic", "poisson", "cox"]


class Analysis(Options):
    """A regression, given by a `formula`, or some aggregates, given by `sql`. A bare string is either."""

    formula: str | None = None
    model: Model | None = None  # By default it is logistic for a binary outcome, and otherwise linear.
    event: str | None = None
    weights: str | None = None
    cluster: str | None = None
    table: str | None = None
    sql: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: Any) -> Any:
        if not isinstance(given, str):
            return given
        is_query = "~" not in given and given.lower().split()[:1] == ["select"]
        return {"sql" if is_query else "formula": given}

    @model_validator(mode="after")
    def _refuse_unreadable(self) -> Self:
        given = self.model_dump(exclude_none=True)
        if "formula" not in given if self.sql is None else len(given) > 1:
            raise ValueError("give either a `formula` with its options, or `sql` alone")
        if (self.model == "cox") != (self.event is not None):
            raise ValueError("`model: cox` needs an `event`, and no other model takes one")
        with self._named_in_errors():
            if self.sql is None:
                parse_formula(self.text)
            else:
                from tree_assets.analyses.query import parse_query

                parse_query(self.sql)
        return self

    @property
    def text(self) -> str:
        """The formula or the query."""
        return self.formula or self.sql or ""

    def fit(
        self,
        tables: "Tables",
        subjects: "Mapping[str, np.ndarray] | None" = None,
        paths: "Paths | None" = None,
        min_count: int = 5,
        modelled: Mapping[str, Collection[str]] | None = None,
    ) -> "Estimates":
        """Estimate the analysis on the real rows.

        Parameters
        ----------
        tables : mapping of str to DataFrame
            A lone table is a mapping of one, under any name.
        subjects : mapping of str to ndarray, optional
            For each private table, an integer code of the subject of each row. By default each row is a subject.
        paths : callable, optional
            `Database.paths`, which gives the foreign keys from a table to each of its ancestors.
        min_count : int
            The fewest subjects that a level, a group, a term or a step of a hazard may rest on.
        modelled : mapping of str to collection of str, optional
            For each private table, the columns that the copy learns. An analysis of any other is refused, since no
            copy could answer it, and its terms could name real people.

        Raises
        ------
        TreeAssetsError
            If it names an unknown column, or nothing in it can be estimated.
        """
        from tree_assets.analyses.aggregates import fit_aggregates
        from tree_assets.analyses.estimates import Estimates
        from tree_assets.analyses.regression import fit_regression

        with self._named_in_errors():
            if self.sql is None:
                found = Estimates(self.text, *fit_regression(self, tables, subjects, paths, min_count))
            else:
                found = Estimates(self.text, *fit_aggregates(self.sql, tables, subjects, min_count))
            for table, column in found.model.reads(found.table):
                if modelled and column not in modelled.get(table, [column]):
                    raise TreeAssetsError(
                        f"The copy does not learn the values of {column!r}: it is a key, or is invented or dropped."
                    )
            return found

    @contextmanager
    def _named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except TreeAssetsError as error:
            raise TreeAssetsError(f"The analysis {self.text!r} cannot be used. {error}") from None


Analyses = Annotated[list[Analysis], BeforeValidator(as_list)]


class _Declared(Options):
    analyses: Analyses


def parse_analyses(declared: Sequence[str | Mapping[str, Any] | Analysis] | None) -> list[Analysis]:
    """Check the analyses of a config or of an estimator, as far as that can be done without the rows."""
    return _Declared.parse({"analyses": declared}).analyses
