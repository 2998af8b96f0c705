"""Reading and writing tables, their column kinds and rules, and their form as numbers."""
