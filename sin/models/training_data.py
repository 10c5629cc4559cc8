"""Checks on labelled data, which are made before any kind of model trains on it."""

from collections.abc import Sequence

from sin.content import Content, is_blank
from sin.data.dataset import Dataset
from sin.encoders import Encoder
from sin.errors import ContentError, SinError

FEWEST_LABELS = 20
FEWEST_PAST_LABELS = 12  # what a label split leaves of those
FEWEST_USES = 10  # items of a label, for it to count
FEWEST_ITEMS = 100
MAX_FEATURES = 20_000


def check_items(contents: Sequence[Content], encoder: Encoder) -> None:
    """Raise an error that names the first item that the encoder cannot read."""
    for row, content in enumerate(contents, 1):
        try:
            encoder.check(content)
        except ContentError as error:
            raise SinError(f"item {row}: {error}") from None


def trainable(domain: Dataset, encoder: Encoder) -> Dataset:
    """Check the items, and drop the blank ones, which are never tagged."""
    check_items(domain.contents, encoder)
    return domain.with_items(i for i, item in enumerate(domain.contents) if not is_blank(item))


def check_enough(domains: Sequence[Dataset], fewest: int = FEWEST_LABELS) -> None:
    """Refuse data with too few items, fewer than `fewest` usable labels, or too many features."""
    items = sum(len(domain.contents) for domain in domains)
    usable = sum(int((domain.truth.sum(0) >= FEWEST_USES).sum()) for domain in domains)
    if usable < fewest or items < FEWEST_ITEMS:
        labels = sum(len(domain.labels) for domain in domains)
        instead = "teach them to the built-in model, which needs no training (--model builtin)"
        raise SinError(
            f"meta-training needs {FEWEST_ITEMS} items and {fewest} labels with {FEWEST_USES} "
            f"items each; found {items} items and {usable} such labels, of {labels}. Label more "
            f"items, or {'give them as text and ' if domains[0].width else ''}{instead}"
        )
    if (domains[0].width or 0) > MAX_FEATURES:
        raise SinError(f"{domains[0].width} features are too many: the limit is {MAX_FEATURES}")
