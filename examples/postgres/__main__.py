"""Work a support desk's table, and check the tags that come back against those of `tag`.

The tickets are the demo's model-written sentences, put together at random.
"""

import argparse
import json
import os
import random
import signal
import statistics
import subprocess
import sys
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from benchmarks.checker.offline import tag_offline
from benchmarks.checker.reading import latest, read_topic
from streamer.actions.labels.teaching import wait_for_agent, wait_for_annotations
from streamer.demo.story import TICKETS
from streamer.errors import UserError
from streamer.kafka.cluster import connect

from .stack import MODEL, Stack, running

_WRITTEN = list(map(json.loads, Path(TICKETS).with_name("later.jsonl").read_text().splitlines()))
_LABELS = "billing", "damaged", "late delivery", "login trouble", "size"
_SHOTS = 5
_PROBES = 10
_PATIENCE = 120  # seconds
_SINK_GROUP = "connect-ticket-tags"
_TOLERANCE = 1e-4


class Desk:
    """Changes tickets as people and their software would."""

    def __init__(self, stack: Stack) -> None:
        self._stack, self._random = stack, random.Random(0)

    def insert(self, bodies: Iterable[str | None]) -> list[int]:
        """Insert tickets in one transaction, and return their ids."""
        values = ", ".join(f"({_literal(body)})" for body in bodies)
        ids = self._stack.sql(f"INSERT INTO tickets (body) VALUES {values} RETURNING id")
        return list(map(int, ids.split()))

    def work(self, count: int) -> None:
        """Insert tickets. Then rewrite a tenth, delete a twentieth, and set one text to NULL."""
        ids = self.insert(self.text() for _ in range(count))
        changes = [
            f"UPDATE tickets SET body = {_literal(self.text())} WHERE id = {x};"
            for x in self._random.sample(ids, count // 10)
        ]
        gone = self._random.sample(ids, count // 20)
        changes += [f"DELETE FROM tickets WHERE id = {x};" for x in gone]
        changes.append(f"UPDATE tickets SET body = NULL WHERE id = {min({*ids} - {*gone})};")
        self._stack.sql("\n".join(["BEGIN;", *changes, "COMMIT;"]))

    def teach(self) -> None:
        """Set tags on tickets: one of them long, and one by a mistake that is then deleted."""
        for label in _LABELS:
            texts = [x["text"] for x in _WRITTEN if x["topic"] == label][:_SHOTS]
            self.set_tag(self.insert(texts), label)
        self.set_tag(self.insert([self.long_text("damaged")]), "damaged")
        self.set_tag(mistake := self.insert([self.text()]), "billing")
        self._stack.sql(f"DELETE FROM tickets WHERE id = {mistake[0]}")

    def set_tag(self, ids: list[int], label: str) -> None:
        self._stack.sql(f"UPDATE tickets SET tags = '{{{label}}}' WHERE id = ANY(ARRAY{ids})")

    def text(self) -> str:
        said = self._random.sample(_WRITTEN, self._random.randint(1, 2))
        return " ".join([*(x["text"] for x in said), f"Order {self._random.randrange(10**5)}."])

    def long_text(self, topic: str) -> str:
        """Make a text so long that PostgreSQL leaves it out of a change to another column."""
        texts = [x["text"] for x in _WRITTEN if x["topic"] == topic]
        said = self._random.choices(texts, k=500)
        return " ".join(f"{text} Order {self._random.randrange(10**9)}." for text in said)


def run(stack: Stack, rows: int) -> list[str]:
    """Work the desk, and return what is wrong afterwards."""
    desk, early = Desk(stack), rows // 10
    print(f"{early:,} tickets arrive. People tag some, and a backfill tags the rest.")
    desk.work(early)
    desk.teach()
    stack.until("the labels", lambda: _learnt(stack) == _taught(stack))
    backfill = [sys.executable, "cli.py", "backfill", "start", "--offset=0"]
    subprocess.run(backfill, env=os.environ | stack.environment, check=True)

    print(f"{rows - early:,} more arrive and change, and the worker is killed among them.")
    (long,) = desk.insert([desk.long_text("late delivery")])
    desk.insert([None])
    stack.sql(f"UPDATE tickets SET status = 'closed' WHERE id = {long}")
    desk.work((rows - early) // 2)
    stack.until("the first tags", lambda: stack.rows(f"ticket_tags WHERE id > {long + 1} LIMIT 1"))
    stack.kill_worker()
    desk.work(rows - early - (rows - early) // 2)
    stack.start_worker()
    _settle(stack)

    delays = sorted(_delay(stack, desk) for _ in range(_PROBES))
    print(
        f"One ticket's tags came after {statistics.median(delays):.2f} s "
        f"(median of {_PROBES}; the slowest took {delays[-1]:.2f} s)."
    )
    return _problems(stack)


def _settle(stack: Stack) -> None:
    """Wait until each part, from first to last, has passed on all that it was given."""
    (source,), settings = stack.settings.items_from, stack.settings
    (last,) = Desk(stack).insert(["The last ticket."])
    stack.until("the last ticket", lambda: stack.rows(f"ticket_tags WHERE id = {last}"))
    with connect(settings, prepare=False) as cluster:
        for agent in ("tagger", "intake"):
            wait_for_agent(cluster, agent, source, _PATIENCE)
        wait_for_annotations(cluster, _PATIENCE)
        ends = cluster.scanner.bounds(str(settings.flat_topic))

        def sink_is_done() -> bool:
            done = cluster.admin.list_group_offsets({_SINK_GROUP: [*ends]})[_SINK_GROUP]
            return all(done[partition].offset >= x.stop for partition, x in ends.items() if x)

        stack.until("the sink connector", sink_is_done)


def _delay(stack: Stack, desk: Desk) -> float:
    """Insert one ticket, and return the seconds until its tags were inserted."""
    (ticket,) = desk.insert([desk.text()])
    stack.until("a ticket's tags", lambda: stack.rows(f"ticket_tags WHERE id = {ticket}"))
    seconds = "extract(epoch FROM ticket_tags.created_at - tickets.created_at)"
    joined = "tickets JOIN ticket_tags USING (id)"
    return float(stack.sql(f"SELECT {seconds} FROM {joined} WHERE id = {ticket}"))


def _problems(stack: Stack) -> list[str]:
    tickets, settings = stack.rows("tickets"), stack.settings
    items = {str(x["id"]): {"text": x["body"] or ""} for x in tickets}
    examples = [
        {"item_id": x["id"], "labels": x["tags"], "item": {"text": x["body"]}}
        for x in tickets
        if x["tags"]
    ]
    due = {
        int(x["id"]): {tag["label"]: tag["score"] for tag in x["tags"]}
        for x in tag_offline(Path(MODEL), examples, [], items)
    }
    found = {x["id"]: x["tags"] for x in stack.rows("ticket_tags")}
    print(f"{len(due):,} tickets are live, and {sum(map(bool, found.values())):,} have a tag.")
    wrong = {
        "tickets have no row in ticket_tags": due.keys() - found.keys(),
        "deleted tickets still have a row": found.keys() - due.keys(),
        "tickets have other tags than `tag` gives": [
            x for x in due.keys() & found.keys() if not _agree(found[x], due[x])
        ],
        "messages became dead letters": [
            x.offset for x in read_topic(settings.broker, settings.topics.dead_letters).records
        ],
    }
    problems = [f"{len(x)} {what}, such as {min(x)}" for what, x in wrong.items() if x]
    if (learnt := _learnt(stack)) != (taught := _taught(stack)):
        problems.append(f"people gave the examples {taught}, and the worker has {learnt}")
    events = read_topic(settings.broker, settings.items_from[0]).records
    if not any(b"__debezium_unavailable_value" in (x.value or b"") for x in events):
        problems.append("no event left out a long text, so that went untested")
    return problems


def _agree(found: dict[str, float], due: dict[str, float]) -> bool:
    return found.keys() == due.keys() and all(abs(found[x] - due[x]) <= _TOLERANCE for x in due)


def _taught(stack: Stack) -> dict[str, int]:
    """Count the tickets on which people have set each tag."""
    return dict(
        Counter(tag for x in stack.rows("tickets WHERE tags IS NOT NULL") for tag in x["tags"])
    )


def _learnt(stack: Stack) -> dict[str, int]:
    """Count the examples, of either kind, that each live label has learnt."""
    records = read_topic(stack.settings.broker, stack.settings.topics.labels).records
    receipts: Iterable[Any] = map(json.loads, latest(records).values())
    live = (x for x in receipts if x["state"] == "live" and not x.get("adapting"))
    return {x["label"]: x["positives"] + x["negatives"] for x in live}


def _literal(text: str | None) -> str:
    return "NULL" if text is None else "'{}'".format(text.replace("'", "''"))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000, help="tickets to insert, from 10 on")
    parser.add_argument("--stay", action="store_true", help="keep running until Ctrl-C")
    options = parser.parse_args()
    if options.rows < 10:
        parser.error("--rows must be 10 or more")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print("Starting PostgreSQL, Kafka, Kafka Connect and a worker, on loopback.")
    with running() as stack:
        problems = run(stack, options.rows)
        print("\n".join(problems) or "All have the tags that `tag` gives, and only people taught.")
        if options.stay:
            login = " ".join(map("=".join, stack.database.items()))
            print(f"The database: {login} psql")
            print(f"The console: http://127.0.0.1:{stack.settings.web_port}/. Ctrl-C stops it all.")
            with suppress(KeyboardInterrupt):
                signal.pause()
    return bool(problems)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except UserError as error:
        sys.exit(f"error: {error}")
