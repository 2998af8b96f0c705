"""The column kinds, with a class for each. A kind is measured (a number or a time), categorical or invented."""
