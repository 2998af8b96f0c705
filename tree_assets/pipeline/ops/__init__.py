"""Each step's function: it loads its inputs, calls what the estimators call, and fills in the metadata."""
