"""Reading and writing tables, inferring their column kinds and rules, and encoding them as numbers."""
