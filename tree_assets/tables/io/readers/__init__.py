"""A reader for each kind of file. All but Parquet give cells as text, which `typing` then parses in one way."""
