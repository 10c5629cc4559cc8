"""Sending examples, and waiting until the workers have dealt with them."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from sin.progress import Track, untracked
from streamer.actions.files.reading import ExampleRow
from streamer.actions.session import ClusterSession
from streamer.clock import now_ms
from streamer.errors import Pending, UserError
from streamer.kafka.cluster import Cluster, wait_for
from streamer.kafka.dead_letters import origin_of, refusals
from streamer.kafka.receipts import Receipts, listing_order
from topics.codec import TIME_HEADER, Origin
from topics.messages import Annotation, Receipt

NO_WORKER = "start one with `faust -A streamer.app worker`, with the same SIN_BROKER and SIN_PREFIX"


@dataclass(frozen=True)
class SentExamples:
    receipts: list[Receipt]
    refused: dict[int, str]  # line -> reason


def teach(
    cluster: Cluster,
    rows: Sequence[ExampleRow],
    patience: float,
    track: Track,
    receipts: Receipts,
    defined: Iterable[str] = (),
    latest: Callable[[str], int] = lambda item_id: 0,
) -> SentExamples:
    """Returns the receipts of the labels that the rows name, and of those just `defined`.

    A row is dated after the `latest` thing said of its item, even by a clock that runs ahead.
    """
    before = cluster.scanner.bounds(cluster.topics.dead_letters)
    origins: list[Origin] = []
    cluster.produce(cluster.topics.annotations, _timed(rows, track, latest), origins.append)
    said = (row.annotation for row in rows)
    labels = sorted({*defined, *(x for a in said for x in (*a.labels, *a.not_labels, *a.retract))})
    with stored_but("the examples are sent"):
        settle(cluster, patience)
        receipts.catch_up()
        wait_for_adapter(receipts, labels, patience)

    lines = dict(zip(origins, (row.line for row in rows), strict=True))
    refused = {lines[origin_of(x)]: x.reason for _, x in refusals(cluster, before, lines)}
    return SentExamples(sorted(receipts.of(labels), key=listing_order), refused)


def annotate(session: ClusterSession, annotations: Sequence[Annotation]) -> list[Receipt]:
    """Raises `UserError` if the workers refuse one."""
    rows = [ExampleRow(*row) for row in enumerate(annotations)]
    taught = teach(
        session.cluster,
        rows,
        session.patience,
        untracked,
        session.receipts(),
        (),
        session.ledger().latest,
    )
    if taught.refused:
        place, reason = min(taught.refused.items())
        raise UserError(
            f"annotations.{place}: {reason} ({len(taught.refused)} of {len(rows)} were refused, "
            "and are dead letters)"
        )
    return taught.receipts


def await_receipts(
    cluster: Cluster, receipts: Receipts, labels: Sequence[str], patience: float
) -> list[Receipt]:
    """Wait until all that the evidence log holds of these labels has reached every worker."""
    with stored_but("the change is sent"):
        finish(cluster, "collector", cluster.topics.evidence, patience)
        receipts.catch_up()
        wait_for_adapter(receipts, labels, patience)
    return receipts.of(labels)


@contextmanager
def stored_but(done: str) -> Iterator[None]:
    """For the wait after something was written, which giving up does not undo."""
    try:
        yield
    except UserError as error:
        raise Pending(f"{done} and will be kept, but {error}") from None


def _timed(
    rows: Sequence[ExampleRow], track: Track, latest: Callable[[str], int]
) -> Iterator[tuple]:
    """One row a millisecond: row order decides, and no time lies in the future without cause."""
    last, lifted = 0, dict[str, int]()
    for row in track(rows, "Sending examples"):
        while row.annotation.ts is None and now_ms() == last:
            time.sleep(0.0002)
        last = now_ms()
        item_id = row.annotation.item_id
        if row.annotation.ts is None and (after := lifted.get(item_id) or latest(item_id)) >= last:
            lifted[item_id] = after + 1  # in a header, which no worker refuses as being ahead
            yield item_id, row.annotation.encode(), [(TIME_HEADER, b"%d" % lifted[item_id])]
        else:
            yield item_id, row.at(last).encode()


def settle(cluster: Cluster, patience: float) -> None:
    """Wait until every annotation sent so far is in a receipt, a dead letter or the join window.

    Each agent commits only after publishing, so its offsets show this. `patience` is how many
    seconds may pass without progress.
    """
    topics = cluster.topics
    stages = {"intake": topics.annotations, "joiner": topics.join, "collector": topics.evidence}
    for agent, topic in stages.items():
        finish(cluster, agent, topic, patience)


def finish(cluster: Cluster, agent: str, topic: str, patience: float) -> None:
    """Wait until an agent has finished all that its topic holds now."""
    remaining = cluster.backlog(agent, topic)
    while before := remaining():
        if not wait_for(lambda: remaining() < before, patience):
            if not cluster.is_running(agent):
                raise UserError(f"no worker runs the {agent}: {NO_WORKER}")
            raise UserError(f"the {agent} did nothing for {patience:g} s: see the worker's log")


def wait_for_adapter(receipts: Receipts, labels: Sequence[str], patience: float) -> None:
    def adapting() -> int:
        return sum(bool((receipt := receipts.get(x)) and receipt.adapting) for x in labels)

    while before := adapting():
        receipts.wait(labels, lambda receipt: not receipt.adapting, patience)
        if adapting() >= before:
            raise UserError(
                f"{before} labels have their examples, but no adapter has learnt them in "
                f"{patience:g} s: run a worker with the adapter role and the same model"
            )
