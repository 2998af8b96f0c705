"""Whole databases: what one declares, reading it in one snapshot, and replacing its rows in one transaction."""
