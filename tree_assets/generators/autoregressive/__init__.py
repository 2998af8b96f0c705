"""The autoregressive generator, which draws each row given its context and its earlier siblings.

generator      fits it, and draws the families of a batch
siblings       running summaries of a family, which are part of each row's context
conditional/   the model of one field, given the context and the fields before it
alternatives   draws each family several times, and keeps the one that calibration chooses
"""
