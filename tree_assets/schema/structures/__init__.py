"""Structure inside a value: documents that are modelled field by field, and values that are built from others."""
