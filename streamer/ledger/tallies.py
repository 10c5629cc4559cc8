"""A label's counts, taken once and then kept up, so that a change costs the same in any history."""

import sqlite3
from collections import Counter
from dataclasses import dataclass, field

from streamer.ledger.verdicts import Verdict

_MOST_LABELS = 4096  # whose counts are kept. Others are counted again


@dataclass
class Tally:
    """`born` and `latest` are the times of its first and its last positive."""

    verdicts: Counter[int] = field(default_factory=Counter)
    born: int | None = None
    latest: int | None = None
    reviewed: Counter[int] = field(default_factory=Counter)  # verdicts on items reviewed since born
    earlier_reviews: int = 0


class Tallies:
    """Of the tables `verdicts` and `reviews`. It must be told of each change to them."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._kept: dict[str, Tally] = {}
        self._reviews: int | None = None
        self._youngest = 0  # no kept label was born later

    def of(self, label: str) -> Tally:
        tally = self._kept.pop(label, None) or self._counted(label)
        if tally.born is not None:
            self._kept[label], self._youngest = tally, max(self._youngest, tally.born)
            if len(self._kept) > _MOST_LABELS:
                del self._kept[next(iter(self._kept))]
        return tally

    def passed_over(self, tally: Tally) -> int:
        """The reviews since the label was born that never named it."""
        if tally.born is None:
            return 0
        return self._all_reviews() - tally.earlier_reviews - tally.reviewed.total()

    def note_verdict(self, item: str, label: str, verdict: int, ts: int, change: int) -> None:
        """`change` is 1 for a row that was added, and -1 for one that was deleted."""
        if not (tally := self._kept.get(label)):
            return
        assert tally.born is not None and tally.latest is not None
        if verdict == Verdict.YES:
            if ts < tally.born or (change < 0 and ts in (tally.born, tally.latest)):
                del self._kept[label]
                return
            tally.latest = max(tally.latest, ts)
        tally.verdicts[verdict] += change
        if self._one("SELECT count(*) FROM reviews WHERE item = ? AND ts >= ?", item, tally.born):
            tally.reviewed[verdict] += change

    def note_review(self, item: str, ts: int, change: int) -> None:
        if self._reviews is not None:
            self._reviews += change
        if not self._kept:
            return
        for tally in self._kept.values() if ts < self._youngest else ():
            tally.earlier_reviews += change * (ts < (tally.born or 0))
        query = "SELECT label, verdict FROM verdicts WHERE item = ?"
        for label, verdict in self._db.execute(query, [item]):
            if (named := self._kept.get(label)) and ts >= (named.born or 0):
                named.reviewed[verdict] += change

    def _counted(self, label: str) -> Tally:
        tally = Tally()
        query = (
            "SELECT verdict, count(*), min(ts), max(ts) FROM verdicts WHERE label = ? GROUP BY 1"
        )
        for verdict, count, *times in self._db.execute(query, [label]).fetchall():
            tally.verdicts[verdict] = count
            if verdict == Verdict.YES:
                tally.born, tally.latest = times
        if tally.born is not None:
            query = (
                "SELECT verdict, count(*) FROM verdicts JOIN reviews USING (item) "
                "WHERE label = ? AND reviews.ts >= ? GROUP BY verdict"
            )
            tally.reviewed.update(dict(self._db.execute(query, [label, tally.born])))
            since = self._one("SELECT count(*) FROM reviews WHERE ts >= ?", tally.born)
            tally.earlier_reviews = self._all_reviews() - since
        return tally

    def _all_reviews(self) -> int:
        if self._reviews is None:
            self._reviews = self._one("SELECT count(*) FROM reviews")
        return self._reviews

    def _one(self, query: str, *arguments: object) -> int:
        return self._db.execute(query, arguments).fetchone()[0]
