"""The checks: each compares a measurement with a threshold, and gives a verdict."""
