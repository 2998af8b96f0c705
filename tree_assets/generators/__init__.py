"""Generators, each of which fits some columns of a table given their context, and draws from them.

protocol         what a generator is given, and what it must do
options          what the user sets, and the settings that each step reads
diffusion        independent rows, from the diffusion model
autoregressive   each row given its context and its earlier siblings
private          all tables at once, from noisy counts, with `epsilon`. It needs no protocol, as it has no real row
invention        invented values, for a table that is about too few subjects to learn from

To add one, implement the protocol, list it in `catalogue`, and choose it in `relational/fitting.py`. A root, and the
generator of a lone table's histories, are chosen in `synthesis/steps.py`.
"""
