"""Histories: a table in which an entity has many rows.

The diffusion model draws each entity's first row, with the length of its history. A row model then draws the second
row of every history in one batch, then the third, and so on, each given a summary of the rows before it.
"""
