"""Making up keys, names and text that are certain not to be in the source, without remembering what is."""
