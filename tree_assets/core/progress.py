"""Saying how far a long loop has come, and how long it will yet take."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")

QUIET_SECONDS = 2  # before the first report of a loop, and between two
SILENT_SECONDS = 15  # after which an inner loop reports, though the outer one has an estimate already


@dataclass
class _Audience:
    tell: Callable[[str], None]
    scope: str = ""  # what a loop that starts now adds to its reports
    has_estimate: bool = False  # whether a loop around that one can say how long it will take
    reported: float = 0.0  # the time of the last report of any loop


_audience: ContextVar[_Audience | None] = ContextVar("audience", default=None)


@contextmanager
def reporting_to(tell: Callable[[str], None]) -> Iterator[None]:
    """Send the reports of this thread's tracked loops to `tell`."""
    token = _audience.set(_Audience(tell))
    try:
        yield
    finally:
        _audience.reset(token)


def tracked(
    items: Iterable[T], total: int, unit: str, size: Callable[[T], int] = lambda _: 1, part: str = "part"
) -> Iterator[T]:
    """Yield the items, with reports such as "300 of 1,200 rows done, about 45 s left".

    It reports only within `reporting_to`. Once its first item gives an estimate, a loop inside it reports only to
    break a long silence.

    Parameters
    ----------
    items : iterable
    total : int
        The sum of their sizes, which may be an estimate.
    unit : str
        What the sizes count, in the plural.
    size : callable, optional
    part : str, optional
        What a loop inside it calls one item.
    """
    audience = _audience.get()
    if not audience or total <= 1:
        yield from items
        return
    scope, is_inner, start = audience.scope, audience.has_estimate, time.monotonic()
    done, reported, audience.scope = 0, start, f" for this {part}"
    try:
        for item in items:
            done += size(item)
            yield item
            audience.has_estimate, now = True, time.monotonic()
            is_due = now - reported >= QUIET_SECONDS and (not is_inner or now - audience.reported >= SILENT_SECONDS)
            if is_due and 0 < done < total:
                left, reported, audience.reported = _duration((now - start) * (total - done) / done), now, now
                audience.tell(f"{done:,} of {total:,} {unit} done, about {left} left{scope}")
    finally:
        audience.scope, audience.has_estimate = scope, is_inner


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
