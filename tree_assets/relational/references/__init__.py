"""References: the foreign keys other than the one to a row's owner. A parent is chosen for each row.

eligibility   which parents a row may have, by its other keys and the rules
profiles      how popular each row of a public table is, and what its children are like
preference    trees that weigh a proposed parent by its attributes, the row's, and the sibling's before it
model         fits those
matching      proposes parents, weighs them, and gives each no more children than it has room for
"""
