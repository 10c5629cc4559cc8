"""Deciding when a label needs adapting, and what its receipt says."""

import time
from collections import Counter, OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass, field

from sin.labels import label_id
from streamer.ledger.evidence import WITHDRAWN, LabelEvidence
from streamer.ledger.ledger import Ledger
from streamer.ledger.register import LabelSettings
from topics.heads import HeadRecord
from topics.limits import MAX_ALIASES
from topics.messages import Estimate, LabelState, Receipt, Target
from topics.records import Job

# How long a receipt waits for its head before it goes out marked `adapting`, in seconds.
PATIENCE = 5.0
_SWEPT_A_STEP, _SWEPT_FOR = 500, 0.5  # labels, and seconds of work
# An adapter of an earlier release can take a job and see nothing new in it.
_REPEAT_JOBS_AFTER = 120.0


@dataclass
class Outbox:
    """What one step wants published.

    Receipts are keyed by the label's normalised name, and None withdraws one.
    """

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
    """Compares each label's evidence with its last job and receipt, and renews what differs.

    It works from state and not from events, so a burst makes one job and a new owner repairs all
    gaps. A review, which is a complete annotation, can change every label. Those are swept a few at
    a step, so that a label which was itself annotated never waits for them.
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
        """Start from what the `receipts` and `jobs` topics hold. `limit` caps the taught labels."""
        self.receipts = ReceiptCache(receipts, limit)
        self._ledger = ledger
        self._past = past_labels
        self._needed = needed
        self._limit = limit
        self._jobs = dict(jobs)
        self._with_heads = {x for x, job in jobs.items() if job.digest != WITHDRAWN} - {
            *past_labels
        }
        self._changes: dict[str, _Change] = {}
        self._position = ledger.position
        self._sweep = {*ledger.notable(needed, limit), *past_labels, *receipts, *jobs}
        self._sweep_covers = range(ledger.position)  # offsets in the evidence log
        # For each label, up to which count of reviews it stays as it is, and its sample's edge.
        self._steady: dict[str, tuple[int, str]] = {}
        self._model: str | None = None  # whose heads the last step saw
        self._freed = False  # whether a label has given up its place since the sweep began

    @property
    def finished(self) -> int:
        """The offset before which all that the evidence causes has been in an outbox."""
        untold = [change.after for change in self._changes.values() if change.after is not None]
        return min([*untold, self._sweep_covers.start if self._sweep else self._position])

    @property
    def awaits_heads(self) -> bool:
        return bool(self._changes)

    @property
    def has_work(self) -> bool:
        """Whether a step would do something even if no head had come and no time had passed."""
        return bool(self._sweep) or self._position != self._ledger.position

    def step(self, heads: Mapping[str, HeadRecord], now: float) -> Outbox:
        """Check the labels that have changed, and return the jobs and receipts that are due."""
        outbox, ledger = Outbox(), self._ledger
        changed = [*ledger.changed_since(self._position)]
        if (model := next((head.model for head in heads.values()), None)) != self._model:
            changed += ledger.register.measurements  # whose figures hold for one model only
            self._model = model
        for label in dict.fromkeys(map(ledger.names.of, changed)):
            self._check(label, now, self._position, outbox)
        self._position = ledger.position
        self._renew_sweep()
        deadline = time.thread_time() + _SWEPT_FOR
        for _ in range(min(len(self._sweep), _SWEPT_A_STEP)):
            self._check(ledger.names.of(self._sweep.pop()), now, self._sweep_covers.start, outbox)
            if time.thread_time() > deadline:
                break
        self._renew_sweep()

        for label, change in list(self._changes.items()):
            made = {x: heads[x].digest if x in heads else "" for x in change.digests}
            if now - change.noticed > _REPEAT_JOBS_AFTER * (change.repeats + 1):
                change.repeats = int((now - change.noticed) / _REPEAT_JOBS_AFTER)
                awaited = (x for x in made if made[x] != change.digests[x] and x in self._jobs)
                outbox.jobs += [self._jobs[x] for x in awaited]
            if settled := made == change.digests:
                del self._changes[label]
                outbox.waits += [now - change.noticed] if now > change.noticed else []
            elif now - change.noticed < PATIENCE or change.told == made:
                continue
            change.after, change.told = None, made
            self._write_receipt(change, heads.get(label), settled, outbox)
        outbox.receipts |= dict.fromkeys(self.receipts.trim())
        return outbox

    def _renew_sweep(self) -> None:
        """Start a sweep if the last is over and the log has since given cause for another."""
        if self._sweep:
            return
        self._sweep_covers = range(self._sweep_covers.stop, self._position)
        if self._ledger.all_touched > self._sweep_covers.start:
            self._sweep = {*self.receipts, *self._jobs, *self._changes}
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
        """Request the heads that a label needs, and note that its receipt is due."""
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
            self._request_head(member, WITHDRAWN, outbox)
        is_new = label not in self._jobs and label not in self._past
        over_limit = (
            is_new and digest not in ("", WITHDRAWN) and len(self._with_heads) >= self._limit
        )
        digests[label] = "" if over_limit else digest
        self._request_head(label, digests[label], outbox)
        earlier = [self._changes.pop(member) for member in members if member in self._changes]
        untold = [(x.noticed, x.after) for x in earlier if x.after is not None] + [(now, after)]
        noticed, after = (min(each) for each in zip(*untold, strict=True))
        self._changes[label] = _Change(evidence, digests, over_limit, noticed, after)

    def _request_head(self, label: str, digest: str, outbox: Outbox) -> None:
        """Add a job, unless the label's last job already asks for this digest."""
        job = self._jobs.get(label)
        # A change that was undone needs a job too: an adapter may have read the state between.
        undone = job and self._ledger.touched_at(label) > job.offset
        if digest == (job.digest if job else "") and not undone:
            return
        job = Job(label_id=label, offset=self._ledger.position, needed=self._needed, digest=digest)
        self._jobs[label] = job
        outbox.jobs.append(job)
        if digest == WITHDRAWN:
            self._freed |= label in self._with_heads
            self._with_heads.discard(label)
        elif label not in self._past:
            self._with_heads.add(label)

    def _write_receipt(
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
                answers=evidence.answer_count or None,
                description=said.description or None,
                threshold=said.threshold,
                shots=said.shots,
                group=said.group or None,
                parent=next(map(self._ledger.name, evidence.rules.ancestors), None),
                always=said.always or None,
                never=said.never or None,
                fallback=said.fallback or None,
                topic=said.topic or None,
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


FIRST_ANSWERS = 30  # that a target needs, before any has been given
_MOST_CHANGE = 0.25  # of the examples, beyond which the figures are withheld
_LEAST_WIDENING = 0.02


def standing_accuracy(evidence: LabelEvidence, model: str | None) -> Estimate | None:
    """Return the measured accuracy, if it still holds for the head that `model` made.

    A few more examples widen its intervals, until it is measured again.
    """
    if not (found := evidence.measurement) or not found.accuracy:
        return None
    basis, threshold = found.basis, found.threshold or found.set_threshold
    change = abs(evidence.example_count - basis.examples) / max(basis.examples, 1)
    same = basis.meaning == evidence.meaning and threshold == evidence.settings.threshold
    if not same or model not in (None, basis.model) or change > _MOST_CHANGE:
        return None
    if found.digest == evidence.examples_digest:
        return found.accuracy
    by, figures = _LEAST_WIDENING + change / 2, found.accuracy.model_dump(exclude_none=True)
    lows = {x: round(max(y - by, 0), 3) for x, y in figures.items() if x.endswith("low")}
    highs = {x: round(min(y + by, 1), 3) for x, y in figures.items() if x.endswith("high")}
    return found.accuracy.model_copy(update=lows | highs | {"widened": True})


def standing_target(evidence: LabelEvidence, model: str | None) -> Target | None:
    """Return how the label stands against its precision target, if it has one."""
    if not (wanted := evidence.settings.precision):
        return None
    if not (found := evidence.measurement):
        return Target(precision=wanted, state="unproven", answers_needed=FIRST_ANSWERS)
    if not (found.target and found.target.precision == wanted):
        return Target(precision=wanted, state="unproven", measuring=True)
    if found.accuracy and not standing_accuracy(evidence, model):
        return Target(precision=wanted, state="unproven")
    return found.target


class ReceiptCache(dict[str, Receipt]):
    """The published receipts. Of the labels that are only collecting, it keeps the latest `limit`.

    Those that have all their examples are counted apart. Evidence is never dropped: a label that
    leaves the cache comes back with its next annotation.
    """

    def __init__(self, receipts: Mapping[str, Receipt], limit: int) -> None:
        super().__init__()
        self.states: Counter[str] = Counter()
        self.audited: dict[str, Receipt] = {}
        self._limit = limit
        self._short: OrderedDict[str, None] = OrderedDict()
        self._complete: OrderedDict[str, None] = OrderedDict()
        for key, receipt in sorted(receipts.items(), key=lambda each: each[1].version):
            self.put(key, receipt)

    def put(self, key: str, receipt: Receipt) -> None:
        self.remove(key)
        self[key] = receipt
        self.states[receipt.state] += 1
        if receipt.accuracy:
            self.audited[key] = receipt
        settings = receipt.description, receipt.threshold, receipt.shots, receipt.aliases
        rules = receipt.group, receipt.parent, receipt.always, receipt.never, receipt.fallback
        plain = all(x is None for x in (*settings, *rules, receipt.topic, receipt.target))
        if receipt.state == "collecting" and plain:
            queue = self._short if receipt.positives < receipt.needed else self._complete
            queue[key] = None

    def remove(self, key: str) -> None:
        if receipt := self.pop(key, None):
            self.states[receipt.state] -= 1
        for queue in (self._short, self._complete, self.audited):
            queue.pop(key, None)

    def trim(self) -> list[str]:
        """Remove the receipts beyond the limit, and return their keys."""
        gone = []
        for queue in (self._short, self._complete):
            while len(queue) > self._limit:
                gone.append(next(iter(queue)))
                self.remove(gone[-1])
        return gone
