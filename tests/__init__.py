"""A package, so that no dependency's stray `tests` can take its place."""
