"""Features from related rows: a table's ancestors, its descendants, and its own earlier rows."""
