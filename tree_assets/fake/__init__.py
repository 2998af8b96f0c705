"""Inventing keys, names and text that are certain not to be in the source, without storing any real value."""
