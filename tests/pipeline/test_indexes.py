"""Unique indexes over some rows or over expressions, EXCLUDE constraints and asserts, from source to destination."""
