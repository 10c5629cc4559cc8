"""Learning from answers: a method picks items of a pool, and their true labels say yes or no."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from sin.content import Content
from sin.labels import Evidence
from sin.model import Model
from sin.review import least_sure
from sin.teaching import capped, content_key, unasked

ANSWERS = 20
AT_A_TIME = 2


def answered(
    model: Model,
    evidence: Sequence[Evidence[Content]],
    pool: Sequence[Content],
    truth: NDArray[np.bool_],
    answers: int = ANSWERS,
    at_a_time: int = AT_A_TIME,
) -> list[Evidence[Content]]:
    """Each label's evidence, within the model's caps, after the model has asked about the pool.

    `truth` is (pool, labels), with the labels in the order of `evidence`.
    """
    if model.config.features is None:
        examples = sum(len(each.examples) for each in evidence)
        model = model.remembering(len(pool) + examples)

    def orders(evidence: Sequence[Evidence[Content]]) -> list[Iterable[int]]:
        heads = model.adapt([capped(each, model.caps) for each in evidence])
        table = model.table(heads)
        scores = np.vstack([decisions.scores for _, decisions in model.decide(pool, table)])
        columns = (table.labels.index(head.label) for head in heads)
        return [least_sure(model, scores[:, x], table.threshold(x)) for x in columns]

    evidence = list(evidence)
    for done in range(0, answers if len(pool) else 0, at_a_time):
        for column, order in enumerate(orders(evidence)):
            each = evidence[column]
            known = map(content_key, each.examples)
            rows = unasked(order, pool, known, min(at_a_time, answers - done))
            evidence[column] = replace(
                each,
                positives=[*each.positives, *(pool[x] for x in rows if truth[x, column])],
                negatives=[*each.negatives, *(pool[x] for x in rows if not truth[x, column])],
            )
    return [capped(each, model.caps) for each in evidence]
