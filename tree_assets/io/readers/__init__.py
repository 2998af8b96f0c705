"""A reader for each file format. All but Parquet give text cells, whose types `type_inference` then infers."""
