"""Re-exports."""

from sin.models.paper.extractor import Past, train_papers_extractor  # noqa: F401
from sin.models.past_labels.training.folds import train_extractor  # noqa: F401
