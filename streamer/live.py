"""A cluster's labels, in a process of your own."""

import queue
import threading
import time
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, Self

from kafka.errors import KafkaError

from sin.content import Content
from sin.heads import Tagged
from sin.model import Model
from sin.models.loading import load_model
from streamer.errors import Unreachable, UserError
from streamer.heads.store import HeadStore
from streamer.heads.versions import ModelVersions
from streamer.kafka.cluster import Cluster, connect
from streamer.kafka.reading import Reader
from streamer.processes import Daemon
from streamer.settings import Settings, load_settings
from topics.admin import ensure_topics
from topics.codec import decode_records
from topics.heads import decode_heads_entry

_POLL = 0.1  # seconds: how long `catch_up` and `close` can wait for the thread
# The broker answers sooner when a label changes. After an outage, the default pause is 30 s.
# The metadata tell whether the topic was made again.
_FOLLOWING = {
    "fetch_max_wait_ms": 250,
    "reconnect_backoff_max_ms": 1000,
    "metadata_max_age_ms": 2000,
}
_REMEDY = "use the workers' SIN_MODEL and SIN_EXCLUSIVE, or run an adapter with this model"


class LiveTagger:
    """Tags items as the workers do, with the labels that they have now. Safe to share by threads.

    with LiveTagger() as tagger:
        tagger.tag(["Where is my parcel?"])[0].tags

    A thread follows the labels, in no consumer group, so `tag` never waits for the broker.
    """

    def __init__(self, *, patience: float = 15, **settings: Any) -> None:
        """Connect, and wait for every label. Keywords beat variables: `model` is `SIN_MODEL`.

        `patience` is how many seconds the workers may take to learn a label with this model.
        While a label is behind another model's for longer than that, `tag` raises.
        """
        self._settings, self._patience = _load_settings(settings), patience
        self._requests: queue.SimpleQueue[threading.Event] = queue.SimpleQueue()
        self._closing = threading.Event()
        self._folded = 0  # records
        self._behind_since: dict[str, float] = {}  # for each label that another model is ahead on
        self._failure: Exception | None = None
        with ExitStack() as stack:
            cluster = stack.enter_context(connect(self._settings, prepare=False))
            source, device = self._settings.model_source, self._settings.device
            self._versions = ModelVersions(
                load_model(
                    source,
                    device,
                    exclusive=self._settings.exclusive,
                    arithmetic=self._settings.arithmetic,
                )
            )
            reader = _read_heads(cluster)
            self._identity = reader.identity()
            self._await_labels(reader)
            following = reader, stack.pop_all()
        self._thread = Daemon("labels", partial(self._follow, *following))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def model(self) -> Model:
        """The model that tags now. Calibrating the cluster from its stream changes it."""
        return self._versions.serving.model

    @property
    def labels(self) -> list[str]:
        """The labels that can tag an item now."""
        return sorted(self._current_heads().served().live.values())

    def tag(self, items: Iterable[Content], *, scores: bool = False) -> list[Tagged]:
        """Tag items as `sin.Tagger.tag` does. In an outage, use the labels known so far."""
        heads = self._current_heads()
        contents = heads.model.checked(items, "items")
        found = heads.model.tag(contents, heads.served().table, scores=scores)
        return [each.best(self._settings.max_tags) for each in found]

    def catch_up(self, timeout: float = 30) -> None:
        """Wait until this tagger has every change that the workers have published by now."""
        self._check_following()
        deadline = time.monotonic() + timeout
        self._requests.put(done := threading.Event())
        while not done.wait(_POLL):
            self._check_following()
            if time.monotonic() > deadline:
                raise Unreachable(
                    f"Kafka at {self._settings.broker} did not answer in {timeout:g} s"
                )

    def close(self) -> None:
        """Stop following the labels, and disconnect."""
        self._closing.set()
        self._thread.join()

    def _current_heads(self) -> HeadStore:
        """Return the heads that tag, or raise if the workers have moved on without them."""
        self._check_following()
        behind = self._behind_since
        if behind and time.monotonic() - min(behind.values()) > self._patience:
            raise self._not_learnt(len(behind))
        return self._versions.serving

    def _check_following(self) -> None:
        if self._failure:
            raise UserError(f"this LiveTagger has stopped following the labels: {self._failure}")
        if self._closing.is_set():
            raise UserError("this LiveTagger is closed: open another")
        if not self._thread.is_alive():
            raise UserError("a LiveTagger does not survive a fork: open one in each process")

    def _await_labels(self, reader: Reader) -> None:
        self._fold(reader.to_end())
        left, deadline = None, 0.0
        while missing := len(self._behind()):
            if missing != left:
                left, deadline = missing, time.monotonic() + self._patience
            elif time.monotonic() > deadline:
                raise self._not_learnt(missing)
            self._fold(reader.poll())

    def _follow(self, reader: Reader, clients: ExitStack) -> None:
        seen = -1
        waiting: list[threading.Event] = []
        try:
            with clients:
                while not self._closing.is_set():
                    self._fold(reader.poll(_POLL))
                    if reader.identity() not in (None, self._identity):
                        heads = self._settings.topics.heads
                        raise UserError(f"{heads} was made again, so open another LiveTagger")
                    self._serve_catch_ups(waiting, reader)
                    if seen != self._folded:
                        seen, since, now = self._folded, self._behind_since, time.monotonic()
                        self._behind_since = {x: since.get(x, now) for x in self._behind()}
        except Exception as error:
            self._failure = error

    def _serve_catch_ups(self, waiting: list[threading.Event], reader: Reader) -> None:
        """Read to the end for those who wait in `catch_up`. In an outage, they keep waiting."""
        while not self._requests.empty():
            waiting.append(self._requests.get())
        with suppress(KafkaError):
            if waiting:
                self._fold(reader.to_end())
            while waiting:
                waiting.pop().set()

    def _fold(self, records: Iterable[Any]) -> None:
        for entry in decode_records(records, decode_heads_entry):
            self._versions.fold([entry])
            self._folded += 1
        self._versions.leave_deleting_to_others()

    def _behind(self) -> set[str]:
        heads = self._versions.serving
        return heads.to_relearn() | heads.outdated()

    def _not_learnt(self, labels: int) -> UserError:
        model = self._versions.serving.fingerprint
        return UserError(
            f"{labels} of the cluster's labels are not learnt with model {model}: {_REMEDY}"
        )


def _load_settings(given: dict[str, Any]) -> Settings:
    if unknown := given.keys() - Settings.model_fields.keys():
        raise TypeError(f"LiveTagger() has no setting {min(unknown)!r}")
    try:
        return load_settings(**given | {"model": given.get("model") and str(given["model"])})
    except UserError as error:
        raise UserError(str(error).removeprefix("--")) from None


def _read_heads(cluster: Cluster) -> Reader:
    """Follow the heads topic. Once the topics exist, this needs no other right."""
    if cluster.topics.heads not in cluster.admin.list_topics():
        ensure_topics(cluster.admin, cluster.settings.topic_specs(foreign=False))
    return cluster.reader(cluster.topics.heads, from_start=True, **_FOLLOWING)
