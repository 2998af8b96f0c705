"""Reading and writing tables: files, SQL, and the ways in which text spells numbers and dates."""
