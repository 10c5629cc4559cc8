"""The versions of a model folder's format, and what a model of each version can do.

Code asks `Config.abilities`, and never compares version numbers.
"""

from typing import NamedTuple


class Abilities(NamedTuple):
    """The behaviour that depends on a folder's format, so that an old folder keeps its scores."""

    cleans_text: bool  # it strips HTML, and leaves a text in an unknown script untagged
    learns_from_answers: bool  # both a yes and a no move a label's head and its threshold


ABILITIES = {
    3: Abilities(cleans_text=False, learns_from_answers=False),
    4: Abilities(cleans_text=True, learns_from_answers=True),
    # The built-in learner, whose labels learn from each other. Its format 4 is migrated to this.
    5: Abilities(cleans_text=True, learns_from_answers=True),
}
OLDEST_FORMAT = min(ABILITIES)  # the oldest that this release reads
NEWEST_FORMAT = max(ABILITIES)
PAST_LABELS_FORMAT = 4  # in which a model with past labels is written
