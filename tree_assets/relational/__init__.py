"""Tables that are joined by keys: what each generator is given, and the order in which a copy's rows are drawn.

A lone table is a database of one table. A table of histories is drawn as a parent with one child: see `histories`.

source/       the description of a database, how its rows join, and whom they are about
context/      the columns that a row sees of its ancestors and children, and the relations that hold among them
references/   the foreign keys other than the one to a row's owner, which is the parent that draws its children's number
fitting       fits one table, from its `layout`, into a `model`
sampling      draws a copy by a `plan` of batches: `drawing` makes a table's rows, `filling` writes the columns that
              follow from other tables, `mending` draws again what breaks a rule across rows, and `building` writes
              templates and documents
"""
