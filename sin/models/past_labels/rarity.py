"""How common a label is, judged from the background alone.

A model for any domain reads these facts in place of those about past labels, which belong to
other domains. If a tenth of the background is as near a label as its shots are, it is not rare.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize

from sin.models.past_labels.space import INPUT, Provenance, Space
from sin.models.past_labels.tensors import Support

_SOFTNESS = 0.02  # of a cosine


def rarity_facts(space: Space, support: Support) -> Tensor:
    """(labels, KINSHIP_FACTS), each scaled to about -1 to 1."""
    positives, background = support.positives, space.directions
    shots = normalize(space.split(positives.items)[INPUT], dim=2) * positives.present[..., None]
    names, sums = space.extractor.label_vectors(support.names), shots.sum(1)
    # A shot is scored by the others alone, as an unseen item would be.
    others = (sums[:, None] - shots, (sums + 2 * names)[:, None] - shots, names[:, None])
    facts = []
    for rest, whole in zip(others, (sums, sums + 2 * names, names), strict=True):
        own = (normalize(rest, dim=2) * shots).sum(2)
        stream = normalize(whole, dim=1) @ background.T
        above = ((stream[:, None] - own[..., None]) / _SOFTNESS).sigmoid().mean(2)
        facts += [positives.mean((above + 1 / len(background)).log()) / 2 + 2]
        facts += [positives.mean(own) * 4 - 1.5] if rest is others[1] else []
    facts += [(stream.topk(max(len(background) // 20, 1)).values.mean(1) - 0.2) * 8]
    of_stream = (0.0, 0.0, 0.0)  # of a foreign background, these would only tell which it is
    if space.origin is Provenance.CALIBRATED:
        of_stream = (*space.clustering, math.log(len(background)) / 2 - 3)
    return torch.stack([*facts, *(torch.full_like(facts[0], x) for x in of_stream)], dim=1)
