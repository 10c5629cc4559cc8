"""Dismissed topics, which neither discovery nor drift reports again."""

from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from sin.labels import example_rank
from sin.model import Model
from streamer.actions.labels.scorer import learnable_items
from streamer.actions.session import ClusterSession
from streamer.errors import NotFound, UserError
from topics.messages import Id, Label
from topics.records import digest
from topics.tasks import Dismissal

_MOST_DISMISSED = 1000
Examples = Annotated[list[Id], Field(min_length=1, max_length=500)]


def dismiss(session: ClusterSession, name: Label, item_ids: Examples) -> dict[str, str]:
    """Keep a proposal away from now on, given its typical items."""
    model, register = session.model(), session.register()
    # An id that was ever forgotten would have the workers erase this record.
    typical = [x for x in item_ids if register.forgotten_until(x) is None]
    items, inputs = learnable_items(model, list(session.recent.holding(typical).values()))
    if not inputs:
        raise NotFound("none of this proposal's items is in the join window: look again")
    if len(_dismissed(session)) >= _MOST_DISMISSED:
        raise UserError(f"{_MOST_DISMISSED} proposals are dismissed, the most: restore them first")
    mean = model.embed(inputs).mean(0).cpu().numpy().astype("<f4")
    record = Dismissal(
        dismissed=digest(name.encode()),
        space=_vector_space(model),
        mean=mean.tobytes(),
        items=[example_rank(item.id) for item in items],
    )
    session.cluster.produce(session.topics.tasks, [(record.key, record.encode())])
    return {"dismissed": name}


def restore(session: ClusterSession) -> dict[str, int]:
    """Let all dismissed proposals come back, and count them."""
    records = _dismissed(session)
    session.cluster.produce(session.topics.tasks, ((record.key, None) for record in records))
    return {"restored": len(records)}


def dismissed_means(session: ClusterSession, model: Model) -> Tensor | None:
    """Return the (topics, width) mean vectors of what was dismissed under this model's encoder."""
    space = _vector_space(model)
    means = [np.frombuffer(x.mean, "<f4") for x in _dismissed(session) if x.space == space]
    return torch.from_numpy(np.array(means)) if means else None


def dismissed_names(session: ClusterSession, model: Model) -> set[str]:
    """Return the names or digests dismissed under other encoders, whose vectors are of no use."""
    return {x.dismissed for x in _dismissed(session) if x.space != _vector_space(model)}


def _dismissed(session: ClusterSession) -> list[Dismissal]:
    return session.tasks().of(Dismissal)


def _vector_space(model: Model) -> str:
    """Return a name that is equal for models that give an item the same vector."""
    return str(model.config.features or model.text_encoder.digest)
