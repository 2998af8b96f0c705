"""Analyses that a user declares: regressions and SQL aggregates, which a copy must answer as the real rows do."""
