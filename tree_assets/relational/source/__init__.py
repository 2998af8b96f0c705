"""A source database: its description, how its rows join, whom they are about, and which of them are valid."""
