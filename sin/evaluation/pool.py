"""Moved to `protocols`."""

from sin.evaluation.protocols import Pool, Rows

__all__ = ["Pool", "Rows"]
