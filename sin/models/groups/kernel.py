"""Re-exports."""

from sin.models.groups.classes import KernelClassifier  # noqa: F401
