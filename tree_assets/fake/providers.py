"""Values from Faker's providers, by a name that a user gives."""

from collections.abc import Callable
from datetime import date, time
from decimal import Decimal
from functools import cache
from threading import Lock
from typing import Any

from tree_assets.core.errors import TreeAssetsError, did_you_mean
from tree_assets.frames.categorical import category_text

_LOCK = Lock()  # All providers share one generator, which is seeded for each value.


def provided(name: str, seed: int) -> str:
    """The value that a provider gives with this seed, as text. Raise `TreeAssetsError` if no provider has the name."""
    faker, providers = _faker()
    if name not in providers:
        raise TreeAssetsError(f"Faker has no provider {name!r}.{did_you_mean(name, providers)}")
    try:
        with _LOCK:
            faker.seed_instance(seed)
            value = providers[name]()
    except Exception:  # It needs arguments, or a library that is not installed.
        value = None
    if not isinstance(value, str | int | float | Decimal | date | time):
        raise TreeAssetsError(f"Faker's {name} gives no single text, number or date by itself. Name another provider.")
    return category_text(value)


@cache
def _faker() -> tuple[Any, dict[str, Callable[[], Any]]]:
    from faker import Faker

    faker = Faker("en_US", use_weighting=False)
    members = (
        (name, getattr(provider, name))
        for provider in reversed(faker.get_providers())
        for name in dir(type(provider))
        if not name.startswith("_")
    )
    return faker, {name: member for name, member in members if callable(member)}
