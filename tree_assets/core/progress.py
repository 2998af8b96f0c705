"""Saying how far a long loop has come, and how long it will yet take."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")

QUIET_SECONDS = 2  # before the first report of a loop, and between two


@dataclass
class _Audience:
    tell: Callable[[str], None]
    scope: str | None = ""  # what a loop that starts now adds to its reports, or None if it is to make none


_audience: ContextVar[_Audience | None] = ContextVar("audience", default=None)


@contextmanager
def reporting_to(tell: Callable[[str], None]) -> Iterator[None]:
    """Send the reports of this thread's tracked loops to `tell`."""
    token = _audience.set(_Audience(tell))
    try:
        yield
    finally:
        _audience.reset(token)


def tracked(items: Iterable[T], total: int, unit: str, size: Callable[[T], int] = lambda _: 1) -> Iterator[T]:
    """Yield the items, with reports such as "300 of 1,200 rows done, about 45 s left".

    It reports only within `reporting_to`. A loop inside it reports only until the first item gives an estimate.

    Parameters
    ----------
    items : iterable
    total : int
        The sum of their sizes, which may be an estimate.
    unit : str
        What the sizes count, in the plural.
    size : callable, optional
    """
    audience = _audience.get()
    if not audience or (scope := audience.scope) is None or total <= 1:
        yield from items
        return
    start = reported = time.monotonic()
    done, audience.scope = 0, " for this part"
    try:
        for item in items:
            done += size(item)
            yield item
            audience.scope = None
            if (now := time.monotonic()) - reported >= QUIET_SECONDS and 0 < done < total:
                left, reported = _duration((now - start) * (total - done) / done), now
                audience.tell(f"{done:,} of {total:,} {unit} done, about {left} left{scope}")
    finally:
        audience.scope = scope


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
