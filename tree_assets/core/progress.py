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
    is_following: bool = False  # whether a loop is being tracked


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
    """Yield the items, with reports such as "300 of 1,200 rows, about 45 s left".

    Only the outermost loop of several items reports, and only within `reporting_to`.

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
    if not audience or audience.is_following or total <= 1:
        yield from items
        return
    start = reported = time.monotonic()
    done, audience.is_following = 0, True
    try:
        for item in items:
            done += size(item)
            yield item
            if (now := time.monotonic()) - reported >= QUIET_SECONDS and 0 < done < total:
                left, reported = _duration((now - start) * (total - done) / done), now
                audience.tell(f"{done:,} of {total:,} {unit}, about {left} left")
    finally:
        audience.is_following = False


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
