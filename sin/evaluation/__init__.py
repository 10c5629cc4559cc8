"""Measuring quality on held-out labels."""
