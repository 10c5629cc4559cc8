"""Made-up labels that behave like users' tags: many, rare, and often named in the text.

The public sets are mostly intents and news sections. Trained on those alone, a learner expects
every label to be common, and never learns when to trust a name.
"""

from collections import defaultdict
from typing import cast

import numpy as np
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from sin.data.dataset import Dataset
from sin.encoders import SentenceEncoder
from sin.models.past_labels.mentions import stems

_USES = (12, 250)  # of a word that names a label
_KINDRED = 0.5  # the cosine from which another word can stand for it
_MOST_MISSED = 0.7  # the share of a word's texts that nobody tagged with it


def keyword_labels(
    data: Dataset, encoder: SentenceEncoder, count: int, rng: np.random.Generator
) -> Dataset:
    """The same items. A label applies to some of those that hold its word or a kindred one."""
    rows = defaultdict(list)
    spelling: dict[frozenset[str], str] = {}
    for row, text in enumerate(cast(list[str], data.contents)):
        for word in dict.fromkeys(text.lower().split()):
            if word.isalpha() and len(word) > 3 and word not in ENGLISH_STOP_WORDS:
                rows[stems(word)].append(row)
                spelling.setdefault(stems(word), word)
    uses = [found for found in rows.values() if len(found) > 1]
    words = [spelling[stem] for stem, found in rows.items() if len(found) > 1]
    vectors = encoder.encode_names(words).cpu().numpy()
    common = [index for index, found in enumerate(uses) if _USES[0] <= len(found) <= _USES[1]]
    chosen = rng.permutation(common)[:count].tolist()
    truth = np.zeros((len(data.contents), len(chosen)), dtype=bool)
    for applies, index in zip(truth.T, chosen, strict=True):
        cosines, kept = vectors @ vectors[index], 1 - rng.random() * _MOST_MISSED
        for other in np.argsort(-cosines)[: rng.integers(1, 12)]:
            if cosines[other] >= _KINDRED and len(uses[other]) <= _USES[1]:
                applies[uses[other]] |= rng.random(len(uses[other])) < kept * cosines[other]
    return Dataset(data.contents, [words[index] for index in chosen], truth)
