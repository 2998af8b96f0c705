"""The rules that a user declares, bound to a table's columns."""
