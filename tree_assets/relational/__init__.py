"""Rows that depend on other rows. It calls `diffusion`, never the other way.

histories/     a table in which an entity has many rows, whose context is the rows before
"""
