"""Sending examples, and waiting until the workers have dealt with them."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Any, Generic, TypeVar

from pydantic import Field

from sin.progress import Track, untracked
from streamer.actions.files.reading import ExampleRow
from streamer.actions.session import ClusterSession
from streamer.clock import now_ms
from streamer.errors import Pending, UserError
from streamer.inputs.feeds import Feeds
from streamer.kafka.cluster import Cluster, wait_for
from streamer.kafka.dead_letters import origin_of, refusals
from streamer.kafka.receipts import Receipts, listing_order
from topics.codec import TIME_HEADER, Origin
from topics.messages import Annotation, DeadLetter, Receipt

NO_WORKER = "start one with `faust -A streamer.app worker`, with the same SIN_BROKER and SIN_PREFIX"

K = TypeVar("K")


@dataclass(frozen=True)
class SentExamples:
    receipts: list[Receipt]
    refused: dict[int, str]  # line -> reason


class Delivery(Generic[K]):
    """Messages sent to the input topics, each under a key by which its refusal is reported."""

    def __init__(self, session: ClusterSession) -> None:
        self.sent: dict[Origin, K] = {}
        self._cluster, self._patience = session.cluster, session.patience
        self._letters_before = self._cluster.scanner.bounds(session.topics.dead_letters)

    def send(self, topic: str, messages: Iterable[tuple], keys: Iterable[K]) -> None:
        """Produce the messages, and return once the broker has them."""
        origins: list[Origin] = []
        self._cluster.produce(topic, messages, origins.append)
        self.sent.update(zip(origins, keys, strict=True))

    def wait(self) -> None:
        """Wait until the workers have taken or refused every message."""
        if any(origin.topic == self._cluster.topics.items for origin in self.sent):
            wait_for_agent(self._cluster, "tagger", self._cluster.topics.items, self._patience)
        wait_for_annotations(self._cluster, self._patience)

    def refused(self) -> Iterator[tuple[K, Any, DeadLetter]]:
        """Yield each refused message's key, with its dead letter's Kafka record and value."""
        for record, letter in refusals(self._cluster, self._letters_before, self.sent):
            yield self.sent[origin_of(letter)], record, letter


def teach(
    session: ClusterSession,
    rows: Sequence[ExampleRow],
    track: Track = untracked,
    defined: Iterable[str] = (),
) -> SentExamples:
    """Send examples, and wait until the workers have learnt them.

    The receipts are those of the labels that the rows name, and of those just `defined`.
    """
    is_own = any(row.annotation.source in (None, session.source) for row in rows)
    if is_own and Feeds(session.cluster.settings).ignores_source(session.source):
        raise UserError(
            f"SIN_IGNORE_SOURCES would drop the examples of {session.source}, so none was sent: "
            "give them another source, or set LOGNAME to another name"
        )
    receipts, delivery = session.receipts(), Delivery[int](session)
    messages = _stamped(rows, track, session.times_ahead(), session.source)
    delivery.send(session.topics.annotations, messages, (row.line for row in rows))
    said = (row.annotation for row in rows)
    labels = sorted({*defined, *(x for a in said for x in (*a.labels, *a.not_labels, *a.retract))})
    with pending_on_timeout("the examples are sent"):
        delivery.wait()
        receipts.catch_up()
        wait_for_adapter(receipts, _with_relatives(receipts, labels), session.patience)
    refused = {line: letter.reason for line, _, letter in delivery.refused()}
    return SentExamples(sorted(receipts.of(labels), key=listing_order), refused)


def newer_than(session: ClusterSession, rows: Sequence[ExampleRow]) -> bool:
    """Tell whether the rows are all dated, as an export's are, and the cluster has later ones."""
    times = [row.annotation.ts for row in rows if row.annotation.ts is not None]
    if not rows or len(times) < len(rows):
        return False
    return any(session.ledger().history(since=max(times) + 1))


def annotate(
    session: ClusterSession,
    annotations: Annotated[list[Annotation], Field(min_length=1, max_length=1000)],
) -> list[Receipt]:
    """Send annotations, and wait until they are learnt.

    Raises `UserError` if the workers refuse one.
    """
    meant = session.receipts().meant
    for each in annotations:
        for names in (each.labels, each.not_labels, each.retract):
            names[:] = map(meant, names)
    rows = [ExampleRow(*row) for row in enumerate(annotations)]
    taught = teach(session, rows)
    if taught.refused:
        place, reason = min(taught.refused.items())
        raise UserError(
            f"annotations.{place}: {reason} ({len(taught.refused)} of {len(rows)} were refused, "
            "and are dead letters)"
        )
    return taught.receipts


def await_receipts(session: ClusterSession, labels: Sequence[str]) -> list[Receipt]:
    """Wait until all that the evidence log holds of these labels has reached every worker."""
    with pending_on_timeout("the change is sent"):
        wait_for_agent(session.cluster, "collector", session.topics.evidence, session.patience)
        receipts = session.receipts()
        wait_for_adapter(receipts, _with_relatives(receipts, labels), session.patience)
    return receipts.of(labels)


def _with_relatives(receipts: Receipts, labels: Sequence[str]) -> list[str]:
    """Add all children and parents, if these labels have any: their heads change together."""
    related = {name for x in receipts.all() if x.parent for name in (x.label, x.parent)}
    return [*labels, *(related if any(x.label in related for x in receipts.of(labels)) else ())]


@contextmanager
def pending_on_timeout(done: str) -> Iterator[None]:
    """Report a failed wait as `Pending`: what was written stays, though we give up."""
    try:
        yield
    except UserError as error:
        raise Pending(f"{done} and will be kept, but {error}") from None


def _stamped(
    rows: Sequence[ExampleRow], track: Track, latest: Callable[[str], int], source: str
) -> Iterator[tuple]:
    """Encode the rows one a millisecond, so that of two rows the later one wins.

    A row is dated after the `latest` statement on its item, even if that one's clock ran ahead.
    One that names no source gets `source`.
    """
    last, lifted = 0, dict[str, int]()
    for row in track(rows, "Sending examples"):
        while row.annotation.ts is None and now_ms() == last:
            time.sleep(0.0002)
        last = now_ms()
        item_id = row.annotation.item_id
        row.annotation.source = row.annotation.source or source
        if row.annotation.ts is None and (after := lifted.get(item_id) or latest(item_id)) >= last:
            lifted[item_id] = after + 1  # in a header, which no worker refuses as being ahead
            yield item_id, row.annotation.encode(), [(TIME_HEADER, b"%d" % lifted[item_id])]
        else:
            yield item_id, row.at(last).encode()


def wait_for_annotations(cluster: Cluster, patience: float) -> None:
    """Wait until every annotation sent so far is in a receipt, a dead letter or the join window.

    Each agent commits only after publishing, so its offsets show this. `patience` is how many
    seconds may pass without progress.
    """
    topics = cluster.topics
    stages = {"intake": topics.annotations, "joiner": topics.join, "collector": topics.evidence}
    for agent, topic in stages.items():
        wait_for_agent(cluster, agent, topic, patience)


def wait_for_agent(cluster: Cluster, agent: str, topic: str, patience: float) -> None:
    """Wait until an agent has finished all that its topic holds now."""
    remaining = cluster.backlog(agent, topic)
    while before := remaining():
        if not wait_for(lambda: remaining() < before, patience):
            if not cluster.is_running(agent):
                raise UserError(f"no worker runs the {agent}: {NO_WORKER}")
            raise UserError(f"the {agent} did nothing for {patience:g} s: see the worker's log")


def wait_for_adapter(receipts: Receipts, labels: Sequence[str], patience: float) -> None:
    """Wait until an adapter has learnt these labels."""

    def adapting() -> int:
        return sum(bool((receipt := receipts.get(x)) and receipt.adapting) for x in labels)

    while before := adapting():
        receipts.wait(labels, lambda receipt: not receipt.adapting, patience)
        if adapting() >= before:
            raise UserError(
                f"{before} labels have their examples, but no adapter has learnt them in "
                f"{patience:g} s: run a worker with the adapter role and the same model"
            )
