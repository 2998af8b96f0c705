"""The steps from a source to its copy, and the two estimators that are fronts to them."""
