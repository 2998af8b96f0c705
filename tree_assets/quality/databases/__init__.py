"""Measuring the copy of a database: its keys, how its tables go together, its subjects, and each table by itself."""
