"""Re-exports."""

from sin.models.paper.extractor import Extractor  # noqa: F401
