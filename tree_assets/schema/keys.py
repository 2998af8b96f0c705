"""A foreign key as the table that holds it sees it. `relational` knows more of each, in a `ForeignKey`."""

from dataclasses import dataclass
from typing import Any, Self


@dataclass(frozen=True)
class Key:
    """A foreign key from some `columns` to the columns `references` of the table `parent`."""

    columns: tuple[str, ...]
    parent: str
    references: tuple[str, ...]

    @classmethod
    def of(cls, key: Any) -> Self:
        """Take these fields from a `ForeignKey`."""
        return cls(key.columns, key.parent, key.references)
