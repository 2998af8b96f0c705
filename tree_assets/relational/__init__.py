"""Tables that are joined by keys: what each generator is given, and the order in which a copy's rows are drawn.

A lone table is a database of one table. A table of histories is drawn as a parent with one child: see `histories`.
"""
