"""Calibration: choosing among candidate rows, so that the copy has the statistics of the real rows.

A generator is regularized, which pulls every effect towards zero. Calibration undoes that, whatever the generator.

    terms       the functions of one column that statistics are made of
    statistics  the means of products of terms, in the real rows and in a pool of candidates
    selection   which of them to calibrate
    exclusions  the pairs of cells that never meet in the real rows
    balancing   entropy balancing, and drawing a sample that has the balanced means
    model       `Calibration`, which holds all that and is saved with a generator
"""
