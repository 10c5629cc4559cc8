"""A label's identity, and the evidence that its head is a function of."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from sin.content import Content

# The most examples of each kind that one adaptation reads; meta-training covers the same range.
MAX_POSITIVES = 128
MAX_NEGATIVES = 64
MAX_PASSED_OVER = 32


def label_id(name: str) -> str:
    """The form in which two spellings of a label are equal."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return unicodedata.normalize("NFKC", folded).strip()


@dataclass(frozen=True)
class Evidence:
    """What people have said of one label.

    `negatives` were rejected for this label by name. `passed_over` were checked for every label
    and did not get this one. `reviewed` counts all items checked that way since the label's
    first example and `reviewed_positives` those that got it: together they reveal its rate.
    """

    name: str
    positives: Sequence[Content] = ()
    negatives: Sequence[Content] = ()
    passed_over: Sequence[Content] = ()
    reviewed: int = 0
    reviewed_positives: int = 0
