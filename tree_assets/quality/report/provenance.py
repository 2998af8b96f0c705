"""Which copy a shared report is about, and how it was made."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True)
class Provenance:
    """It is sent with the copy, so it holds no query, path or value of the table."""

    files: Mapping[str, str]  # the SHA-256 of each
    release: str
    made: datetime
    seed: int
    options: Mapping[str, object]
