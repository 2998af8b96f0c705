"""A table as normal scores and category codes, and back."""
