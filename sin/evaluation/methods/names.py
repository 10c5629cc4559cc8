"""Moved to `request`."""

from sin.evaluation.request import MGIMN

__all__ = ["MGIMN"]
