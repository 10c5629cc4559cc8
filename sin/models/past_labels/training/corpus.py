"""Re-exports."""

from dataclasses import dataclass

from sin.models.past_labels.training import folds
from sin.models.training_data import check_items  # noqa: F401


@dataclass(frozen=True)
class Corpus(folds.Corpus):
    item_domain: object = None
    label_domain: object = None
