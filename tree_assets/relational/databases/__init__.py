"""Databases: tables that are joined by foreign keys."""
