"""Stored results, statistics and tables. Nothing here imports torch."""
