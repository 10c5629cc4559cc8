"""See `sin.insight.audit`."""

from sin.insight.audit import FEWEST_ANSWERS, WIDEST_RECALL, Curve

__all__ = ["FEWEST_ANSWERS", "WIDEST_RECALL", "Curve"]
