"""Constraints on rows: validating a source against the declared ones, discovering others, and enforcing both."""
