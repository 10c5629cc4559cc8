"""The verdicts on all items, indexed by label, and each label's running counts."""

import sqlite3
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from sin.labels import MAX_ANSWERS, MAX_PASSED_OVER, WIDEST_CAPS, passed_over_sample_size, rounded
from streamer.ledger.evidence import Example, LabelExamples, StoredAnswer
from streamer.ledger.verdicts import Resolution, Verdict
from topics.records import Statement

# `item` is a hash of the item's id: examples are capped by it, never by arrival.
SCHEMA = """
CREATE TABLE verdicts (
    item TEXT, label TEXT, verdict INT, ts INT, key TEXT, content TEXT, PRIMARY KEY (item, label)
);
CREATE INDEX verdicts_label ON verdicts (label, verdict, item, ts);
CREATE TABLE reviews (item TEXT PRIMARY KEY, ts INT, key TEXT, content TEXT);
CREATE INDEX reviews_item ON reviews (item, ts);
CREATE INDEX reviews_ts ON reviews (ts);
CREATE TABLE teacher_answers (
    item TEXT, label TEXT, key TEXT, content TEXT, yes INT, weight REAL, PRIMARY KEY (item, label)
);
CREATE INDEX teacher_answers_label ON teacher_answers (label, item);
"""
_RARE = 50  # misses for each hit
_MOST_BETWEEN = 1000  # misses that are counted to prove a rate
_EXACT_UP_TO, _ANY = 1000, 2**62


class VerdictIndex:
    """Finds a label's examples, in a database that has the tables of `SCHEMA`."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db, self._tallies = db, Tallies(db)

    def store_verdicts(self, item: str, resolution: Resolution) -> set[str]:
        """Replace an item's verdicts, and return the labels that this changes."""
        old = set(self._db.execute("SELECT * FROM verdicts WHERE item = ?", [item]))
        new = {
            (item, label, int(verdict), *_pointer(statement))
            for label, (verdict, statement) in resolution.verdicts.items()
        }
        gone = (row[:2] for row in old - new)
        self._db.executemany("DELETE FROM verdicts WHERE item = ? AND label = ?", gone)
        self._db.executemany("INSERT INTO verdicts VALUES (?, ?, ?, ?, ?, ?)", new - old)
        for change, rows in ((-1, old - new), (1, new - old)):
            for _, label, verdict, ts, *_ in rows:
                self._tallies.note_verdict(item, label, verdict, ts, change)
        return {row[1] for row in old ^ new}

    def store_answers(self, item: str, resolution: Resolution) -> set[str]:
        """Replace the teachers' answers on an item, and return the labels that this changes."""
        old = set(self._db.execute("SELECT * FROM teacher_answers WHERE item = ?", [item]))
        new = set()
        for label, (verdict, said) in resolution.answers.items():
            weight = 0 if resolution.overrules_answer(label) else said.sin_weight
            new.add((item, label, *_pointer(said)[1:], verdict is Verdict.YES, weight))
        if old != new:
            self._db.execute("DELETE FROM teacher_answers WHERE item = ?", [item])
            self._db.executemany("INSERT INTO teacher_answers VALUES (?, ?, ?, ?, ?, ?)", new)
        return {row[1] for row in old ^ new}

    def store_review(self, item: str, review: Statement | None) -> bool:
        """Replace an item's review, and return whether that is a change."""
        row = review and (item, *_pointer(review))
        old = self._db.execute("SELECT * FROM reviews WHERE item = ?", [item]).fetchone()
        if row == old:
            return False
        if old:
            self._db.execute("DELETE FROM reviews WHERE item = ?", [item])
            self._tallies.note_review(item, old[1], -1)
        if row:
            self._db.execute("INSERT INTO reviews VALUES (?, ?, ?, ?)", row)
            self._tallies.note_review(item, row[1], 1)
        return True

    def reviewed_at(self, item: str) -> int | None:
        return (
            self._db.execute("SELECT ts FROM reviews WHERE item = ?", [item]).fetchone() or [None]
        )[0]

    def items(self, label: str) -> list[str]:
        query = (
            "SELECT item FROM verdicts WHERE label = :label "
            "UNION ALL SELECT item FROM teacher_answers WHERE label = :label"
        )
        return [item for (item,) in self._db.execute(query, {"label": label})]

    def with_positives(self, least: int) -> list[str]:
        query = (
            "SELECT label FROM verdicts WHERE verdict = ? GROUP BY label HAVING count(*) >= ? "
            "UNION SELECT label FROM teacher_answers"
        )
        return [label for (label,) in self._db.execute(query, [int(Verdict.YES), least])]

    def newest(self, label: str, verdict: Verdict, limit: int) -> list[Example]:
        return self._judged(label, verdict, limit, "ts DESC")

    def said(self, item: str, labels: Iterable[str]) -> dict[str, bool]:
        """Return each yes and no on an item, and a no for `labels` that its review left out."""
        found = dict(self._db.execute("SELECT label, verdict FROM verdicts WHERE item = ?", [item]))
        said = {
            x: verdict == Verdict.YES for x, verdict in found.items() if verdict < Verdict.CLEARED
        }
        if review := self._db.execute("SELECT ts FROM reviews WHERE item = ?", [item]).fetchone():
            for label in set(labels) - found.keys():
                born = self._tallies.of(label).born
                if born is not None and born <= review[0]:
                    said[label] = False
        return said

    def verdict(self, item: str, label: str) -> tuple[bool, Example] | None:
        query = "SELECT verdict, key, content FROM verdicts WHERE item = ? AND label = ?"
        row = self._db.execute(query, [item, label]).fetchone()
        if not row or row[0] == Verdict.CLEARED:
            return None
        return row[0] == Verdict.YES, Example(*row[1:])

    def examples(self, label: str) -> LabelExamples:
        """Count a label's examples, and sample those that its head is made from."""
        tally = self._tallies.of(label)
        positives, negatives = tally.verdicts[Verdict.YES], tally.verdicts[Verdict.NO]
        # A review counts from the label's earliest surviving positive on.
        born, since, passed_over = tally.born, tally.born or 0, self._tallies.passed_over(tally)
        hits, misses = tally.reviewed[Verdict.YES], tally.reviewed[Verdict.NO] + passed_over
        rejected = self._judged(label, Verdict.NO, WIDEST_CAPS.negatives)
        sample = (
            self._passed_over(label, since, passed_over_sample_size(passed_over))
            if passed_over
            else {}
        )
        others, slack = list(sample.values()), _slack(hits, misses, passed_over)
        # Examples taught in a row say nothing of the rate, nor do the next labels' examples.
        # Until a positive comes after a miss, reviews can only show that a label is rare.
        between = _ANY
        if 0 < misses < _RARE * max(hits, 1):
            most = min(slack + 1, _MOST_BETWEEN)
            between = self._misses_between(label, since, tally.latest or 0, most)
        if not between:
            rejected = [*rejected, *others[:MAX_PASSED_OVER]][: WIDEST_CAPS.negatives]
            others, hits, misses = [], 0, 0
        return LabelExamples(
            positive_count=positives,
            negative_count=negatives + passed_over,
            positives=self._judged(label, Verdict.YES, WIDEST_CAPS.positives),
            negatives=rejected,
            passed_over=others,
            reviewed=rounded(hits) + rounded(misses),
            reviewed_positives=rounded(hits),
            all_positives=rounded(positives) * (positives > WIDEST_CAPS.positives),
            all_negatives=rounded(negatives) * (negatives > WIDEST_CAPS.negatives),
            answers=self._answers(label),
            slack=_ANY if born is None else max(min(slack, between - 1), 0),
            sampled_below="" if born is None else max(sample, default="z"),
        )

    def _answers(self, label: str) -> list[StoredAnswer]:
        query = (
            "SELECT key, content, yes, weight FROM teacher_answers WHERE label = ? "
            "ORDER BY weight = 0, item LIMIT ?"
        )
        rows = self._db.execute(query, [label, MAX_ANSWERS])
        return [StoredAnswer(key, content, bool(yes), weight) for key, content, yes, weight in rows]

    def _misses_between(self, label: str, since: int, until: int, most: int) -> int:
        """Count the reviews strictly between these times that did not give the label."""
        query = (
            "SELECT count(*) FROM (SELECT 1 FROM reviews WHERE ts > ? AND ts < ? AND NOT EXISTS "
            "(SELECT 1 FROM verdicts WHERE item = reviews.item AND label = ? AND verdict != ?) "
            "LIMIT ?)"
        )
        return self._db.execute(query, [since, until, label, int(Verdict.NO), most]).fetchone()[0]

    def _judged(
        self, label: str, verdict: Verdict, limit: int, order: str = "item"
    ) -> list[Example]:
        rows = self._db.execute(
            "SELECT key, content FROM verdicts WHERE label = ? AND verdict = ? "
            f"ORDER BY {order} LIMIT ?",
            [label, int(verdict), limit],
        )
        return [Example(*row) for row in rows]

    def _passed_over(self, label: str, since: int, limit: int) -> dict[str, Example]:
        rows = self._db.execute(
            "SELECT item, key, content FROM reviews INDEXED BY reviews_item "
            "WHERE ts >= ? AND NOT EXISTS "
            "(SELECT 1 FROM verdicts WHERE item = reviews.item AND label = ?) "
            "ORDER BY item LIMIT ?",
            [since, label, limit],
        )
        return {item: Example(*row) for item, *row in rows}


def _slack(hits: int, misses: int, passed_over: int) -> int:
    """Return how many more reviews without the label would leave its head as it is.

    Below `_EXACT_UP_TO`, a receipt's negatives are exact. Beyond, they lag by up to 1%.
    """
    slack = passed_over // 100 if passed_over >= _EXACT_UP_TO else 0

    def facts(more: int) -> tuple:
        rare = misses + more >= _RARE * max(hits, 1)
        return rounded(misses + more), passed_over_sample_size(passed_over + more), rare

    while facts(slack) != facts(0):
        slack //= 2
    return slack


def _pointer(statement: Statement) -> tuple[int, str, str]:
    content = statement.snapshot.content_digest if statement.snapshot else ""
    return statement.ts, statement.key, content


_MOST_LABELS = 4096  # whose counts are kept. Others are counted again


@dataclass
class Tally:
    """One label's counts. `born` and `latest` are the times of its first and last positive."""

    verdicts: Counter[int] = field(default_factory=Counter)
    born: int | None = None
    latest: int | None = None
    reviewed: Counter[int] = field(default_factory=Counter)  # verdicts on items reviewed since born
    earlier_reviews: int = 0


class Tallies:
    """Keeps labels' counts up to date, so that a change costs the same in any history.

    It must be told of each change to the tables `verdicts` and `reviews`.
    """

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
        """Count the reviews since the label's first positive that never named it."""
        if tally.born is None:
            return 0
        return self._all_reviews() - tally.earlier_reviews - tally.reviewed.total()

    def note_verdict(self, item: str, label: str, verdict: int, ts: int, change: int) -> None:
        """Count a row that was added (`change` is 1) or deleted (-1)."""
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
