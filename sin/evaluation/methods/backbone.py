"""Re-exports."""

from sin.evaluation.methods.episodic import Backbone  # noqa: F401
