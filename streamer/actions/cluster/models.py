"""The models that have heads on the cluster."""

from collections import defaultdict
from typing import NamedTuple

from streamer.actions.cluster.backgrounds import calibrations, discard
from streamer.actions.session import ClusterSession
from streamer.actions.views import ModelView
from streamer.errors import NotFound, UserError
from topics.codec import key_text, parsed
from topics.records import HeadRecord, Job
from topics.specs import adapter_of


class StoredHead(NamedTuple):
    """A head record without its weights. It is `stale` if later evidence calls for another."""

    key: str
    model: str
    label: str
    offset: int
    serves: bool
    stale: bool
    unusable: int
    threshold: float | None = None


def stored_heads(session: ClusterSession) -> list[StoredHead]:
    """Of all models, oldest evidence first."""
    scanner, topics = session.cluster.scanner, session.topics
    jobs = parsed(scanner.read(scanner.bounds(topics.jobs)), Job.decode)
    latest = {job.label_id: job for _, job in jobs if job}
    found: dict[str, StoredHead] = {}
    for record, x in parsed(scanner.read(scanner.bounds(topics.heads)), HeadRecord.decode):
        found.pop(key_text(record.key), None)
        if x:
            job = latest.get(x.label_id)
            stale = bool(job and x.offset < job.offset and x.digest != job.digest)
            facts = x.model, x.label_id, x.offset, bool(x.head), stale, x.unusable
            threshold = x.head.threshold if x.head else None
            found[x.key] = StoredHead(x.key, *facts, threshold)
    return sorted(found.values(), key=lambda head: head.offset)


def every(session: ClusterSession) -> list[ModelView]:
    bases = {x.model: x.base for x in calibrations(session) if not x.undoes}
    models = _by_model(stored_heads(session))
    models |= {model: {} for model in bases if model not in models}
    labels = {x for heads in models.values() for x, head in heads.items() if head.serves}
    running = {model for model in models if session.cluster.is_running(adapter_of(model))}
    return [
        ModelView(
            model=model,
            running=model in running,
            labels=sum(head.serves for head in heads.values()),
            behind=len(labels - heads.keys()) + sum(head.stale for head in heads.values()),
            unusable=sum(head.unusable for head in heads.values()),
            inherited_thresholds=_inherited(session, models, model) if model in running else None,
            calibration_of=bases.get(model),
        )
        for model, heads in sorted(models.items())
    ]


def _inherited(
    session: ClusterSession, models: dict[str, dict[str, StoredHead]], model: str
) -> list[str] | None:
    """The labels whose threshold a person set while another model served them."""
    register = session.register()
    found = {
        label
        for other in models.keys() - {model}
        for label, head in models[other].items()
        if head.serves and head.threshold and head.threshold == register.settings(label).threshold
    }
    return sorted(register.names.shown(label) or label for label in found) or None


def prune(session: ClusterSession, model: str) -> int:
    """Deletes a model's heads. Its group goes first, so that it would learn every label again."""
    heads = stored_heads(session)
    own = [head for head in heads if head.model == model]
    backgrounds = [x for x in calibrations(session) if x.model == model and not x.undoes]
    if not (own or backgrounds):
        raise NotFound(f"model {model!r} has no heads here: list the models")
    if session.cluster.is_running(adapter_of(model)):
        raise UserError(f"an adapter is running model {model}: stop its workers first")
    others = {head.label for head in heads if head.model != model}
    if only := {head.label for head in own if head.serves} - others:
        raise UserError(
            f"{len(only)} labels have no other head: let the next model learn them first"
        )
    session.cluster.delete_group(adapter_of(model))
    for calibration in backgrounds:
        discard(session, calibration)
    session.cluster.produce(session.topics.heads, ((head.key, None) for head in own))
    return len(own)


def _by_model(heads: list[StoredHead]) -> dict[str, dict[str, StoredHead]]:
    latest: dict[str, dict[str, StoredHead]] = defaultdict(dict)
    for head in heads:
        latest[head.model][head.label] = head
    return latest
