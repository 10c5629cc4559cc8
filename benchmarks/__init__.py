"""Measurements, run from the repository's root with `python -m`. Not installed."""
