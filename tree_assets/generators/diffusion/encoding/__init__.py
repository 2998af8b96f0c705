"""A table's cells as normal scores and category codes, and back."""
