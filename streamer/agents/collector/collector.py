"""Deciding when a label needs adapting, and what its receipt says."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from sin.labels import label_id
from streamer.agents.collector.receipts import ReceiptCache, standing_accuracy, standing_target
from streamer.ledger.evidence import WITHDRAWN, LabelEvidence
from streamer.ledger.label_settings import LabelSettings
from streamer.ledger.ledger import Ledger
from topics.limits import MAX_ALIASES
from topics.messages import LabelState, Receipt
from topics.records import HeadRecord, Job

# How long a receipt waits for its head before it goes out marked `adapting`, in seconds.
PATIENCE = 5.0
_SWEPT_A_STEP, _SWEPT_FOR = 500, 0.5  # labels, and seconds of work
# An adapter of an earlier release can take a job and see nothing new in it.
_REPEAT_JOBS_AFTER = 120.0


@dataclass
class Outbox:
    """Receipts are keyed by the label's normalised name; None withdraws one."""

    jobs: list[Job] = field(default_factory=list)
    receipts: dict[str, Receipt | None] = field(default_factory=dict)
    waits: list[float] = field(default_factory=list)  # seconds, from each job to its head


@dataclass
class _Change:
    """A change to a label whose final receipt has not gone out."""

    evidence: LabelEvidence
    digests: dict[str, str]  # that its head should have, and those of labels merged into it
    over_limit: bool
    noticed: float
    after: int | None  # the ledger's position before it; None once some receipt has told of it
    told: dict[str, str] | None = None  # the digests of the heads behind that receipt
    repeats: int = 0  # of its jobs


class Collector:
    """Works from state, not from events, so bursts coalesce and a new owner repairs all gaps.

    A review can change every label. Those are swept a few at a step, so that a label which was
    itself annotated never waits for them.
    """

    def __init__(
        self,
        ledger: Ledger,
        past_labels: Mapping[str, str],
        needed: int,
        limit: int,
        receipts: Mapping[str, Receipt],
        jobs: Mapping[str, Job],
    ) -> None:
        """`receipts` and `jobs` are what their topics hold now. `limit` taught labels get heads."""
        self.receipts = ReceiptCache(receipts, limit)
        self._ledger = ledger
        self._past = past_labels
        self._needed = needed
        self._limit = limit
        self._jobs = dict(jobs)
        self._placed = {x for x, job in jobs.items() if job.digest != WITHDRAWN} - {*past_labels}
        self._open: dict[str, _Change] = {}
        self._position = ledger.position
        self._sweep = {*ledger.notable(needed, limit), *past_labels, *receipts, *jobs}
        self._sweep_covers = range(ledger.position)  # offsets in the evidence log
        # For each label, up to which count of reviews it stays as it is, and its sample's edge.
        self._steady: dict[str, tuple[int, str]] = {}
        self._freed = False  # whether a label has given up its place since the sweep began

    @property
    def finished(self) -> int:
        """Everything that the evidence before this offset causes has been in an outbox."""
        untold = [change.after for change in self._open.values() if change.after is not None]
        return min([*untold, self._sweep_covers.start if self._sweep else self._position])

    @property
    def awaits_heads(self) -> bool:
        return bool(self._open)

    @property
    def has_work(self) -> bool:
        """Whether a step would do something even if no head had come and no time had passed."""
        return bool(self._sweep) or self._position != self._ledger.position

    def step(self, heads: Mapping[str, HeadRecord], now: float) -> Outbox:
        outbox, ledger = Outbox(), self._ledger
        for label in dict.fromkeys(map(ledger.names.of, ledger.changed_since(self._position))):
            self._check(label, now, self._position, outbox)
        self._position = ledger.position
        self._renew_sweep()
        deadline = time.thread_time() + _SWEPT_FOR
        for _ in range(min(len(self._sweep), _SWEPT_A_STEP)):
            self._check(ledger.names.of(self._sweep.pop()), now, self._sweep_covers.start, outbox)
            if time.thread_time() > deadline:
                break
        self._renew_sweep()

        for label, change in list(self._open.items()):
            made = {x: heads[x].digest if x in heads else "" for x in change.digests}
            if now - change.noticed > _REPEAT_JOBS_AFTER * (change.repeats + 1):
                change.repeats = int((now - change.noticed) / _REPEAT_JOBS_AFTER)
                awaited = (x for x in made if made[x] != change.digests[x] and x in self._jobs)
                outbox.jobs += [self._jobs[x] for x in awaited]
            if settled := made == change.digests:
                del self._open[label]
                outbox.waits += [now - change.noticed] if now > change.noticed else []
            elif now - change.noticed < PATIENCE or change.told == made:
                continue
            change.after, change.told = None, made
            self._report(change, heads.get(label), settled, outbox)
        outbox.receipts |= dict.fromkeys(self.receipts.trim())
        return outbox

    def _renew_sweep(self) -> None:
        """Starts one if the last is over, and the log has since had cause for another."""
        if self._sweep:
            return
        self._sweep_covers = range(self._sweep_covers.stop, self._position)
        if self._ledger.all_touched > self._sweep_covers.start:
            self._sweep = {*self.receipts, *self._jobs, *self._open}
            self._steady = {x: y for x, y in self._steady.items() if x in self._sweep}
            if found := self._ledger.reviewed_since(self._sweep_covers.start):
                (lowest, named), count = found, self._ledger.reviews
                steady = {
                    x for x, (most, edge) in self._steady.items() if count <= most and edge < lowest
                }
                of = self._ledger.names.of
                self._sweep = {x for x in self._sweep if of(x) not in steady or of(x) in named}
        if self._freed:
            self._sweep |= {key for key, receipt in self.receipts.items() if receipt.over_limit}
        self._freed = False

    def _check(self, label: str, now: float, after: int, outbox: Outbox) -> None:
        evidence, members = self._ledger.evidence(label), self._ledger.names.members(label)
        if evidence.slack and (
            label in self._jobs or label in self._past or label in self.receipts
        ):
            self._steady[label] = self._ledger.reviews + evidence.slack, evidence.sampled_below
        else:
            self._steady.pop(label, None)
        digests = {x: WITHDRAWN for x in members[1:] if x in self._past or x in self._jobs}
        digest = evidence.digest(self._needed, label in self._past)
        for member in digests:
            self._order(member, WITHDRAWN, outbox)
        is_new = label not in self._jobs and label not in self._past
        over_limit = is_new and digest not in ("", WITHDRAWN) and len(self._placed) >= self._limit
        digests[label] = "" if over_limit else digest
        self._order(label, digests[label], outbox)
        earlier = [self._open.pop(member) for member in members if member in self._open]
        untold = [(x.noticed, x.after) for x in earlier if x.after is not None] + [(now, after)]
        noticed, after = (min(each) for each in zip(*untold, strict=True))
        self._open[label] = _Change(evidence, digests, over_limit, noticed, after)

    def _order(self, label: str, digest: str, outbox: Outbox) -> None:
        job = self._jobs.get(label)
        # A change that was undone needs a job too: an adapter may have read the state between.
        undone = job and self._ledger.touched_at(label) > job.offset
        if digest == (job.digest if job else "") and not undone:
            return
        job = Job(label_id=label, offset=self._ledger.position, needed=self._needed, digest=digest)
        self._jobs[label] = job
        outbox.jobs.append(job)
        if digest == WITHDRAWN:
            self._freed |= label in self._placed
            self._placed.discard(label)
        elif label not in self._past:
            self._placed.add(label)

    def _report(
        self, change: _Change, head: HeadRecord | None, settled: bool, outbox: Outbox
    ) -> None:
        evidence = change.evidence
        label, said = evidence.id, evidence.settings
        past, members = label in self._past, self._ledger.names.members(label)
        name = evidence.name if evidence.renamed else self._past.get(label, evidence.name)
        key = label_id(name) if past or self._ledger.knows(label) else None
        earlier = {x: self.receipts[x] for x in members if x in self.receipts}
        if key is not None:
            receipt = Receipt(
                label=name,
                state=_state(said, served=bool(past or (head and head.head))),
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
                group=said.group or None,
                aliases=[x for x in members if x != key][:MAX_ALIASES] or None,
                awaiting_approval=evidence.awaits_approval(self._needed, past) or None,
                over_limit=change.over_limit or None,
                accuracy=standing_accuracy(evidence, head.model if head else None),
                target=standing_target(evidence, head.model if head else None),
            )
            # Other examples in the same number are news too.
            if receipt != earlier.get(key) or self._ledger.touched_at(label) > receipt.version:
                receipt.version = max(receipt.version + bool(earlier), self._position)
                self.receipts.put(key, receipt)
                outbox.receipts[key] = receipt
        for old in earlier.keys() - {key}:
            self.receipts.remove(old)
            outbox.receipts[old] = None


def _state(said: LabelSettings, served: bool) -> LabelState:
    if said.retired or said.muted:
        return "retired" if said.retired else "muted"
    return "live" if served else "collecting"
