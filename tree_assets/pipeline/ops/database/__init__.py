"""The functions of a database's steps."""
