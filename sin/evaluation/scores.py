"""Moved to `protocols`."""

from sin.evaluation.protocols import Method, Scores

__all__ = ["Method", "Scores"]
