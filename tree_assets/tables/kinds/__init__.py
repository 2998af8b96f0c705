"""The kinds of column, one small class each: measured, levelled or invented."""
