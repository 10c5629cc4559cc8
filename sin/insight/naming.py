"""See `sin.insight.discovery`."""

from sin.insight.discovery import Vocabulary

__all__ = ["Vocabulary"]
