"""What a tuning learns from: examples, label names, and the model's surest guesses."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sin.content import Content
from sin.encoders.base import as_text
from sin.encoders.tuned import TrainableEncoder, has_network
from sin.labels import Evidence
from sin.model import Model
from sin.models.backgrounds import TUNED, prefixed
from sin.models.builtin.model import BuiltinModel
from sin.progress import Track
from sin.tuning.examples import Examples
from sin.tuning.proof import decisions_of
from sin.tuning.students import ProjectionStudent, TransformerStudent
from sin.tuning.training import LabelMeans, train

_FILLED_TO = 15  # the positives of a label, with guesses
_GUESS_WEIGHT = 0.3  # in the mean of its label


def train_on(
    model: Model, labels: Sequence[Evidence[Content]], stream: Sequence[Content], track: Track
) -> dict[str, Tensor]:
    """Tune an untuned model on these labels and unlabelled items, and return the new tensors."""
    assert isinstance(model, BuiltinModel)
    examples = Examples.of(model.as_read(labels)[0])
    # Where nobody has said, a row probably lacks the label, unless a cap has left some out.
    given = np.array([len(x.positives) / max(x.all_positives, len(x.positives), 1) for x in labels])
    names = [] if model.config.features else [as_text(x.name, x.description) for x in labels]
    named = np.eye(len(names), len(labels), dtype=bool)
    guessed, guesses, tags = _guesses(model, labels, stream, track)
    contents = [*examples.contents, *names, *model.cleaned(guessed)]
    yes = np.vstack([examples.yes, named, _GUESS_WEIGHT * guesses])
    no = np.vstack([np.where(examples.no, 1, given * ~examples.yes), ~named, ~tags])

    vectors = model.embed(contents, track)
    student = (
        TransformerStudent(TrainableEncoder(model.text_encoder), contents)
        if has_network(model.text_encoder) and not model.config.features
        else ProjectionStudent(vectors)
    )
    loss = LabelMeans(vectors, *(torch.from_numpy(x).to(vectors) for x in (yes, no)))
    train(student, loss, student.schedule(), track)
    return prefixed(TUNED, student.tensors(len(examples.contents), model.cleaned(stream)))


def _guesses(
    model: Model, labels: Sequence[Evidence[Content]], stream: Sequence[Content], track: Track
) -> tuple[list[Content], NDArray[np.bool_], NDArray[np.bool_]]:
    """Pick the surest items of the labels that have few examples, and some that surely have none.

    Return them, with the (items, labels) sure guesses and all their tags.
    """
    wanted = [max(_FILLED_TO - len(x.positives), 0) for x in labels]
    if not stream or np.median(wanted) == 0:
        none = np.zeros((0, len(labels)), bool)
        return [], none, none
    scores, tags = decisions_of(model, labels, stream, track)
    ranks = np.argsort(-scores * tags, axis=0, kind="stable").argsort(axis=0)
    sure = ranks < np.minimum(wanted, tags.sum(0) // 2)
    untagged = np.flatnonzero(~tags.any(1))
    by_score = untagged[np.argsort(scores[untagged].max(1), kind="stable")]
    lowest = np.sort(by_score[: len(untagged) // 2])  # back in the stream's random order
    rows = np.r_[np.flatnonzero(sure.any(1)), lowest[: sum(len(x.positives) for x in labels) // 2]]
    return [stream[row] for row in rows], sure[rows], tags[rows]
