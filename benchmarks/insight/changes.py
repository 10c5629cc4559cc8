"""Drift: a topic that was held out begins to come, or nothing changes."""

import numpy as np
import torch

from benchmarks.suite.sets import Draw
from sin.data.dataset import Dataset
from sin.evaluation.methods.models import ModelMethod
from sin.evaluation.protocols import Task
from sin.insight.drift import EARLIER, NEWEST, new_topics, rate_jumps
from sin.model import Model

_LOOK_EVERY = 250  # items
_TOPICS, _STEADY_RUNS, _LABELS = 8, 5, 20
_SHARES = {0.05: 1000, 0.02: 500}  # of the stream, and the items within which it should be told


def measure(model: Model, draw: Draw, whole: Dataset, seed: int) -> dict[str, float]:
    """Count false alarms on a steady stream, and how often a new topic is noticed in time.

    `whole` has the drawn items and more. The new topics' items come from it.
    """
    rng, contents = np.random.default_rng(seed), draw.data.contents
    vectors, every = model.embed(contents), np.arange(len(contents))
    tags = ModelMethod(model, contents)([Task(draw.lessons[:_LABELS], every)])[0].decisions
    alarms = 0
    for order in (rng.permutation(every) for _ in range(_STEADY_RUNS)):
        before, was = order[:EARLIER], False
        for end in range(EARLIER + _LOOK_EVERY, len(order) + 1, _LOOK_EVERY):
            newest = order[max(end - NEWEST, EARLIER) : end][::-1].copy()
            found = new_topics(vectors[newest], vectors[before]) or rate_jumps(
                tags[newest], tags[before]
            )
            alarms, was = alarms + (bool(found) and not was), bool(found)
    figures = {"steady items": float(_STEADY_RUNS * (len(every) - EARLIER)), "false alarms": alarms}
    fitting = (whole.truth.sum(0) >= 60) & (whole.truth.mean(0) < 0.2)
    topics = rng.permutation(np.flatnonzero(fitting))[:_TOPICS]
    for share, within in _SHARES.items():
        told = []
        for uses in whole.truth.T[topics]:
            own = model.embed(
                [whole.contents[x] for x in np.flatnonzero(uses)[: round(share * within)]]
            )
            others = rng.permutation(every[~uses[: len(every)]])
            stream = vectors[others[EARLIER : EARLIER + NEWEST + within]].clone()
            places = torch.from_numpy(rng.permutation(within)[: len(own)] + NEWEST)
            stream[places] = own
            ends = range(NEWEST + _LOOK_EVERY, len(stream) + 1, _LOOK_EVERY)
            earlier = vectors[others[:EARLIER]]
            told.append(any(new_topics(stream[x - NEWEST : x].flip(0), earlier) for x in ends))
        figures[f"told of {share:.0%} within {within:,}"] = float(np.mean(told))
    return figures
