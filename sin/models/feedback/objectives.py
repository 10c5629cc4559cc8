"""See `sin.models.feedback.training`."""

from sin.models.feedback.training import fit_threshold

__all__ = ["fit_threshold"]
