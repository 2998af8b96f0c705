"""What all packages need of a DataFrame: its dtypes, its columns, its categories, and text as people write it."""
