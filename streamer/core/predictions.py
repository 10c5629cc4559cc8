"""From items to prediction messages, for the worker and for `tag` alike."""

from collections.abc import Sequence

from sin.heads import Table
from sin.model import Model
from streamer.core.intake import model_input
from topics.limits import MAX_TAGS
from topics.messages import Item, Prediction, ScoredLabel

DECIMALS = 6


def predict(
    model: Model, table: Table, items: Sequence[Item], *, scores: bool = False
) -> list[Prediction]:
    results = model.tag([model_input(item, model) for item in items], table, scores=scores)
    return [
        Prediction(
            id=item.id,
            tags=[
                ScoredLabel(label=label, score=round(score, DECIMALS))
                for label, score in result.tags[:MAX_TAGS]
            ],
            model=model.fingerprint,
            meta=item.meta,
            scores=result.scores and {k: round(v, DECIMALS) for k, v in result.scores.items()},
            truncated=result.truncated or None,
        )
        for item, result in zip(items, results, strict=True)
    ]
