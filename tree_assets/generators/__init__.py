"""Generators, which fit a table given its context and draw from it."""
