"""Conditional sampling, imputation and rebalancing, beside their peers."""
