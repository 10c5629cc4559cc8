"""From the ledger's evidence to heads, for the worker and for `tag` alike."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from sin.content import Content
from sin.heads import AnyHead, with_settings
from sin.labels import Evidence, TeacherAnswer
from sin.model import Model
from streamer.heads.store import to_wire
from streamer.inputs.decoding import model_input
from streamer.ledger.evidence import WITHDRAWN, Example, LabelEvidence
from streamer.ledger.ledger import Ledger
from topics.heads import HeadRecord


@dataclass(frozen=True)
class LabelSnapshot:
    """A label's evidence at one position of the log. Without `evidence` it gets no head."""

    stored: LabelEvidence
    offset: int
    digest: str
    evidence: Evidence[Content] | None = None
    unusable: int = 0


def read_label(
    ledger: Ledger, model: Model, label: str, needed: int, known: str | None = None
) -> LabelSnapshot:
    """Take a snapshot of a label, which gets a head once it has `needed` positives.

    The examples' contents are not read if their digest is the `known` one.
    """
    stored, past = ledger.evidence(label), label in model.past_labels
    if (digest := stored.digest(needed, past)) in ("", WITHDRAWN, known):
        return LabelSnapshot(stored, ledger.position, digest)
    evidence, unusable = read_evidence(ledger, model, stored, needed)
    enough = past or stored.rules.give_tags or stored.can_learn(len(evidence.positives), needed)
    return LabelSnapshot(stored, ledger.position, digest, evidence if enough else None, unusable)


def read_evidence(
    ledger: Ledger, model: Model, stored: LabelEvidence, needed: int = 1
) -> tuple[Evidence[Content], int]:
    """Load a label's examples for this model. Return them, and how many are unusable.

    An example is unusable if it is blank, or if this model cannot read it. A label that its
    rules can give is learnt only from `needed` positives, and any other as if it had enough.
    """

    def usable(examples: list[Example]) -> list[Content]:
        contents = (model_input(content, model) for content in ledger.contents(examples))
        return [content for content in contents if model.can_learn_from(content)]

    whole = stored.positives, stored.negatives, stored.passed_over
    groups = [examples[:cap] for examples, cap in zip(whole, model.caps, strict=True)]
    positives, negatives, passed_over = map(usable, groups)
    unusable = len(groups[0]) + len(groups[1]) - len(positives) - len(negatives)
    name = model.past_labels.get(stored.id, stored.name)  # by which the model knows it
    facts = stored.reviewed, stored.reviewed_positives, stored.settings.description
    later = stored.former_names, stored.all_positives, stored.all_negatives
    learn = stored.id in model.past_labels or not stored.rules.give_tags
    place = (
        stored.settings.group_id,
        stored.rules,
        learn or stored.can_learn(len(positives), needed),
    )
    evidence = Evidence(name, positives, negatives, passed_over, *facts, *later, *place)
    return replace(evidence, answers=list(_answers(ledger, model, stored))), unusable


def _answers(
    ledger: Ledger, model: Model, stored: LabelEvidence
) -> Iterator[TeacherAnswer[Content]]:
    for answer, said in zip(stored.answers, ledger.sources(stored.answers), strict=True):
        if said.snapshot and model.can_learn_from(x := model_input(said.snapshot.content, model)):
            yes = answer.yes if said.sin_weight else None
            yield TeacherAnswer(x, yes, answer.weight, said.source or "")


def adapt(model: Model, snapshots: Sequence[LabelSnapshot]) -> list[HeadRecord]:
    """Make the record of each label: its head, or the news that it has none."""
    heads = iter(model.adapt([snapshot.evidence for snapshot in snapshots if snapshot.evidence]))
    return [
        HeadRecord(
            model=model.fingerprint,
            label_id=snapshot.stored.id,
            offset=snapshot.offset,
            digest=snapshot.digest,
            unusable=snapshot.unusable,
            head=to_wire(with_ledger_settings(next(heads), snapshot.stored))
            if snapshot.evidence
            else None,
            muted=snapshot.stored.settings.muted or None,
            withdrawn=snapshot.stored.withdrawn or None,
            topic=snapshot.stored.settings.topic or None,
        )
        for snapshot in snapshots
    ]


def with_carried_threshold(
    stored: LabelEvidence, carried: Mapping[str, tuple[float, float]]
) -> LabelEvidence:
    """Replace a threshold that was set for another model with the one that it was carried to."""
    old, new = carried.get(stored.id, (None, None))
    is_stale = stored.settings.threshold == old
    return replace(stored, settings=replace(stored.settings, threshold=new)) if is_stale else stored


def with_ledger_settings(head: AnyHead, stored: LabelEvidence) -> AnyHead:
    """Give a head the name and the threshold that the ledger holds for its label."""
    return with_settings(head, stored.name if stored.renamed else None, stored.settings.threshold)
