"""Rules between columns: parsing them, judging rows by them, and finding those that a table obeys."""
