"""What a receipt may still say of a label's last measurement."""

from collections import Counter, OrderedDict
from collections.abc import Mapping

from streamer.ledger.evidence import LabelEvidence
from topics.messages import Estimate, Receipt, Target

FIRST_ANSWERS = 30  # that a target needs, before any has been given
_MOST_CHANGE = 0.25  # of the examples, beyond which the figures are withheld
_LEAST_WIDENING = 0.02


def standing_accuracy(evidence: LabelEvidence, model: str | None) -> Estimate | None:
    """`model` made the label's head. A few more examples widen it, until it is measured again."""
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
    if not (wanted := evidence.settings.precision):
        return None
    found = evidence.measurement
    if not (found and found.target and found.target.precision == wanted):
        return Target(precision=wanted, state="unproven", answers_needed=FIRST_ANSWERS)
    if found.accuracy and not standing_accuracy(evidence, model):
        return Target(precision=wanted, state="unproven")
    return found.target


class ReceiptCache(dict[str, Receipt]):
    """Of the labels that are only collecting, it keeps the `limit` that changed last.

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
        plain = settings.count(None) == len(settings) and not (receipt.group or receipt.target)
        if receipt.state == "collecting" and plain:
            queue = self._short if receipt.positives < receipt.needed else self._complete
            queue[key] = None

    def remove(self, key: str) -> None:
        if receipt := self.pop(key, None):
            self.states[receipt.state] -= 1
        for queue in (self._short, self._complete, self.audited):
            queue.pop(key, None)

    def trim(self) -> list[str]:
        """Returns the keys that had to leave."""
        gone = []
        for queue in (self._short, self._complete):
            while len(queue) > self._limit:
                gone.append(next(iter(queue)))
                self.remove(gone[-1])
        return gone
