"""Constraints on rows: parsing those that users declare, discovering others, and validating and enforcing both."""
