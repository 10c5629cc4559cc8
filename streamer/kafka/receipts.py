"""Following the labels topic."""

import difflib
import re
import time
from collections.abc import Callable, Iterable
from typing import Any

from sin.labels import label_id
from streamer.errors import UserError
from streamer.kafka.cluster import Cluster
from topics.codec import decode_records, key_text
from topics.messages import Receipt

# Not the joiners U+200C and U+200D, which change how Persian words and emoji look.
_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")


def listing_order(receipt: Receipt) -> tuple[bool, str]:
    """Return a sort key that puts taught labels before the model's past labels."""
    return bool(receipt.past), label_id(receipt.label)


def _as_it_looks(name: str) -> str:
    return " ".join(_INVISIBLE.sub("", name).split())


class Receipts:
    """The latest receipt of each label, by any of its names."""

    def __init__(self, cluster: Cluster) -> None:
        self._reader = cluster.reader(cluster.topics.labels, from_start=True)
        self._latest: dict[str, Receipt] = {}
        self._owners: dict[str, str] = {}  # of aliases
        self.catch_up()

    def get(self, label: str) -> Receipt | None:
        key = label_id(label)
        return self._latest.get(self._owners.get(key, key))

    def meant(self, typed: str) -> str:
        """Return the name that a person means by what they typed.

        That is an existing name which looks the same, or else a tidy new one.
        """
        if self.get(typed):
            return typed
        if not (tidy := _as_it_looks(typed)):
            raise UserError("a label is blank")
        names, wanted = sorted([*self._latest, *self._owners]), label_id(tidy)
        alike = (name for name in names if _as_it_looks(name) == wanted)
        return tidy if self.get(tidy) else next(alike, tidy)

    def hint(self, label: str) -> str:
        """Suggest a remedy to someone who named a label that does not exist."""
        close = difflib.get_close_matches(label_id(label), self._latest, n=1)
        return f": did you mean {self._latest[close[0]].label!r}?" if close else ": list the labels"

    def of(self, labels: Iterable[str]) -> list[Receipt]:
        """Return these labels' receipts, in order and once each, leaving out unknown labels."""
        return list({r.label: r for r in map(self.get, labels) if r}.values())

    def all(self) -> list[Receipt]:
        return sorted(self._latest.values(), key=listing_order)

    def catch_up(self) -> None:
        self._fold(self._reader.to_end())

    def wait(
        self, labels: Iterable[str], wanted: Callable[[Receipt], bool], seconds: float
    ) -> bool:
        """Wait until each label has a `wanted` receipt, and return whether that was in time."""
        deadline, waiting = time.monotonic() + seconds, list(labels)
        while waiting := [x for x in waiting if not ((r := self.get(x)) and wanted(r))]:
            if time.monotonic() > deadline:
                return False
            self._fold(self._reader.poll())
        return True

    def _fold(self, records: Iterable[Any]) -> None:
        for record, receipt in decode_records(records, Receipt.model_validate_json):
            key = key_text(record.key)
            if old := self._latest.pop(key, None):  # a revert can take its aliases away
                for alias in old.aliases or ():
                    if self._owners.get(alias) == key and receipt:
                        del self._owners[alias]
            if receipt:
                self._latest[key] = receipt
                self._owners.pop(key, None)
                self._owners |= dict.fromkeys(receipt.aliases or (), key)
