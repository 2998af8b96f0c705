"""The kinds of column, one small class each: measured (numbers and times), categorical or invented."""
