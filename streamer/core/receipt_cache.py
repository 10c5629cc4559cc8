"""Which labels have a receipt, so that a flood of one-off labels cannot fill memory."""

from collections import Counter, OrderedDict
from collections.abc import Mapping

from topics.messages import Receipt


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
