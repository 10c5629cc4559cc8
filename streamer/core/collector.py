"""Deciding when a label needs adapting, and what its receipt says."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from sin.labels import label_id
from streamer.core.evidence import WITHDRAWN, LabelEvidence
from streamer.core.ledger import Ledger
from streamer.core.register import LabelSettings
from topics.limits import MAX_ALIASES
from topics.messages import LabelState, Receipt
from topics.records import HeadRecord, Job

# How long a receipt waits for its head before it goes out marked `adapting`, in seconds.
PATIENCE = 5.0


@dataclass
class Outbox:
    """Receipts are keyed by the label's normalised name; None withdraws one."""

    jobs: list[Job] = field(default_factory=list)
    receipts: dict[str, Receipt | None] = field(default_factory=dict)


@dataclass
class _Change:
    """A change to a label whose final receipt has not gone out."""

    evidence: LabelEvidence
    digests: dict[str, str]  # that its head should have, and those of labels merged into it
    noticed: float
    after: int | None  # the ledger's position before it; None once some receipt has told of it


class Collector:
    """Works from state, not from events, so bursts coalesce and a new owner repairs all gaps."""

    def __init__(
        self,
        ledger: Ledger,
        past_labels: Mapping[str, str],
        needed: int,
        receipts: Mapping[str, Receipt],
        jobs: Mapping[str, Job],
    ) -> None:
        """`receipts` and `jobs` are what their topics hold now."""
        self._ledger = ledger
        self._past = past_labels
        self._needed = needed
        self._receipts = dict(receipts)
        self._jobs = dict(jobs)
        self._unchecked = {*ledger.label_ids(), *past_labels, *receipts, *jobs}
        self._open: dict[str, _Change] = {}
        self._position = 0

    @property
    def finished(self) -> int:
        """Everything that the evidence before this offset causes has been in an outbox."""
        untold = [change.after for change in self._open.values() if change.after is not None]
        return min(untold, default=self._position)

    def step(self, heads: Mapping[str, HeadRecord], now: float) -> Outbox:
        outbox = Outbox()
        changed = self._unchecked.union(self._ledger.changed_since(self._position))
        for label in set(map(self._ledger.names.of, changed)):
            self._check(label, now, outbox)
        self._unchecked, self._position = set(), self._ledger.position
        for label, change in list(self._open.items()):
            made = {x: heads[x].digest if x in heads else "" for x in change.digests}
            if settled := made == change.digests:
                del self._open[label]
            elif now - change.noticed < PATIENCE:
                continue
            change.after = None
            self._report(change.evidence, heads.get(label), settled, outbox)
        return outbox

    def _check(self, label: str, now: float, outbox: Outbox) -> None:
        evidence, members = self._ledger.evidence(label), self._ledger.names.members(label)
        digests = {x: WITHDRAWN for x in members if x in self._past or x in self._jobs}
        digests[label] = evidence.digest(self._needed, label in self._past)
        for member, digest in digests.items():
            job = self._jobs.get(member)
            # A change that was undone needs a job too: an adapter may have read the state between.
            if digest != (job.digest if job else "") or (
                job and self._ledger.touched_at(member) > job.offset
            ):
                offset = self._ledger.position
                job = Job(label_id=member, offset=offset, needed=self._needed, digest=digest)
                self._jobs[member] = job
                outbox.jobs.append(job)
        earlier = [self._open.pop(member) for member in members if member in self._open]
        untold = [(change.noticed, change.after) for change in earlier if change.after is not None]
        self._open[label] = _Change(evidence, digests, *min(untold, default=(now, self._position)))

    def _report(
        self, evidence: LabelEvidence, head: HeadRecord | None, settled: bool, outbox: Outbox
    ) -> None:
        label, said = evidence.id, evidence.settings
        past, members = label in self._past, self._ledger.names.members(label)
        name = evidence.name if evidence.renamed else self._past.get(label, evidence.name)
        key = label_id(name) if past or self._ledger.knows(label) else None
        earlier = {x: self._receipts[x] for x in members if x in self._receipts}
        if key is not None:
            served = past or (head and head.head)
            receipt = Receipt(
                label=name,
                state=_state(said, bool(served)),
                positives=evidence.positive_count,
                negatives=evidence.negative_count,
                needed=evidence.needs(self._needed),
                version=max((last.version for last in earlier.values()), default=0),
                past=past or None,
                adapting=not settled or None,
                unusable=(head and head.unusable) or None,
                description=said.description or None,
                threshold=said.threshold,
                shots=said.shots,
                aliases=[x for x in members if x != key][:MAX_ALIASES] or None,
                awaiting_approval=evidence.awaits_approval(self._needed, past) or None,
            )
            # Other examples in the same number are news too.
            if receipt != earlier.get(key) or self._ledger.touched_at(label) > receipt.version:
                receipt.version = max(receipt.version + bool(earlier), self._position)
                self._receipts[key] = outbox.receipts[key] = receipt
        for old in earlier.keys() - {key}:
            del self._receipts[old]
            outbox.receipts[old] = None


def _state(said: LabelSettings, served: bool) -> LabelState:
    if said.retired or said.muted:
        return "retired" if said.retired else "muted"
    return "live" if served else "collecting"
