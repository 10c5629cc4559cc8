"""The protocols: what each label is taught, on which items it is scored, and what a method is."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sin.content import is_blank
from sin.data.dataset import Dataset
from sin.datasets.catalogue import Benchmark
from sin.labels import (
    Evidence,
    example_rank,
    passed_over_sample_size,
    rounded,
)

Rows: TypeAlias = NDArray[np.int64]

FEWEST_USES = 20  # of a label, for a benchmark to score it on a stream
QUERIES_A_LABEL = 13  # in an episode
QUERIES_A_CLASS = 5  # in an episode of single-label data
_MOST_HELD_OUT = 2500


@dataclass(frozen=True)
class Pool:
    """A data set, split into training rows (`train_rows`) and test rows (`queries`).

    The two share no row, and no training item is blank.
    """

    name: str
    data: Dataset
    train_rows: Rows
    queries: Rows

    @classmethod
    def of(cls, name: str, benchmark: Benchmark) -> "Pool":
        """Join a benchmark's training and test items."""
        train, test = benchmark.train, benchmark.test
        contents = [*train.contents, *test.contents]
        data = Dataset(contents, train.labels, np.vstack([train.truth, test.truth]), train.width)
        train_rows = np.flatnonzero([not is_blank(content) for content in train.contents])
        return cls(name, data, train_rows, np.arange(len(train.contents), len(contents)))

    def without_queries(self) -> "Pool":
        """Make a pool for tuning, in which up to a fifth of the training rows are the queries."""
        order = np.random.default_rng(0).permutation(self.train_rows)
        queries, train_rows = np.split(order, [min(len(order) // 5, _MOST_HELD_OUT)])
        return Pool(self.name, self.data, np.sort(train_rows), np.sort(queries))

    @cached_property
    def columns(self) -> dict[str, int]:
        return {label: column for column, label in enumerate(self.data.labels)}

    def truth(self, rows: Rows, labels: Sequence[str]) -> NDArray[np.bool_]:
        """Look up the (rows, labels) truth."""
        return self.data.truth[np.ix_(rows, np.array([self.columns[x] for x in labels], np.int64))]

    def positives(self, rows: Rows, label: str) -> Rows:
        """Keep the rows that have the label."""
        return rows[self.data.truth[rows, self.columns[label]]]

    def item_id(self, row: int | str) -> str:
        """Give the id under which `replay` sends this item as an example."""
        return f"{self.name}-example-{row}"


@dataclass(frozen=True)
class Task:
    """Labels to learn and items to score, as rows of a pool's data."""

    lessons: list[Evidence[int]]
    queries: Rows

    @property
    def labels(self) -> list[str]:
        return [lesson.name for lesson in self.lessons]


class Setting(NamedTuple):
    """A protocol, with the size of its tasks."""

    protocol: str
    shots: int
    ways: int | None = None  # labels in an episode
    single: bool = False  # whether a query is given one of the task's labels

    def __str__(self) -> str:
        return f"{self.ways}-way {self.shots}-shot" if self.ways else f"{self.shots}-shot"


def scored_labels(
    pool: Pool, labels: Sequence[str], setting: Setting, fewest_uses: int = FEWEST_USES
) -> list[str]:
    """Keep the labels that have enough training and test items for this setting."""
    taught, tested = (pool.truth(rows, labels).sum(0) for rows in (pool.train_rows, pool.queries))
    if setting.single:
        keep = tested > 0
    elif setting.ways:
        keep = tested >= QUERIES_A_LABEL
    else:
        keep = (taught + tested >= fewest_uses) & (tested > 0)
    return list(compress(labels, keep & (taught >= setting.shots)))


def taught(pool: Pool, labels: Sequence[str], shots: int, seed: int) -> Task:
    """Draw positives and nothing else. A label's shots do not depend on the other labels."""
    lessons = []
    for label in labels:
        rng = np.random.default_rng([seed, pool.columns[label]])
        rows = rng.permutation(pool.positives(pool.train_rows, label))[:shots]
        lessons.append(Evidence[int](label, rows.tolist()))
    return Task(lessons, pool.queries)


def arrival_order(pool: Pool, seed: int) -> Rows:
    """Shuffle the training rows into the order in which a stream brings them."""
    return np.random.default_rng(seed).permutation(pool.train_rows)


def reviewed(pool: Pool, labels: Sequence[str], shots: int, seed: int) -> Task:
    """Review every item from a label's first positive to its last shot.

    The items that were passed over are sampled as the worker samples them, and are in its order.
    """
    stream = arrival_order(pool, seed)
    ranks = np.array([example_rank(pool.item_id(row)) for row in stream])
    lessons = []
    for label, applies in zip(labels, pool.truth(stream, labels).T, strict=True):
        hits = np.flatnonzero(applies)[:shots]
        misses = np.setdiff1d(np.arange(hits[0], hits[-1]), hits)
        kept = misses[np.argsort(ranks[misses])[: passed_over_sample_size(len(misses))]]
        lessons.append(
            Evidence[int](
                label,
                positives=stream[hits].tolist(),
                passed_over=stream[kept].tolist(),
                reviewed=rounded(len(hits)) + rounded(len(misses)),
                reviewed_positives=rounded(len(hits)),
            )
        )
    return Task(lessons, pool.queries)


def gfsl(pool: Pool, labels: Sequence[str], shots: int, seed: int) -> Task:
    """Draw shots as `taught` does, and score on these labels' items and on those with no label."""
    asked = pool.truth(pool.queries, labels).any(1) | ~pool.data.truth[pool.queries].any(1)
    return Task(taught(pool, labels, shots, seed).lessons, pool.queries[asked])


STREAM_PROTOCOLS: dict[str, Callable[[Pool, Sequence[str], int, int], Task]] = {
    "taught": taught,
    "reviewed": reviewed,
    "gfsl": gfsl,
    "answers": taught,  # which each method then adds to; see `sin.evaluation.studies`
}


def episodes(
    pool: Pool, labels: Sequence[str], ways: int, shots: int, seed: int, asks: int = QUERIES_A_LABEL
) -> Iterator[Task]:
    """Draw endless tasks of `ways` labels. Each shot carries its truth for all of them."""
    rng = np.random.default_rng([seed, ways, shots])
    train_rows = {label: pool.positives(pool.train_rows, label) for label in labels}
    queries = {label: pool.positives(pool.queries, label) for label in labels}
    while True:
        chosen = [labels[index] for index in rng.choice(len(labels), ways, replace=False)]
        support = _distinct((train_rows[label] for label in chosen), shots, rng)
        asked = _distinct((queries[label] for label in chosen), asks, rng, support)
        lessons = [
            Evidence[int](
                label,
                positives=support[applies].tolist(),
                passed_over=sorted(support[~applies].tolist()),  # so that a cap is blind
                reviewed=len(support),
                reviewed_positives=int(applies.sum()),
            )
            for label, applies in zip(chosen, pool.truth(support, chosen).T, strict=True)
        ]
        yield Task(lessons, asked)


def _distinct(
    groups: Iterable[Rows], count: int, rng: np.random.Generator, taken: Iterable[int] = ()
) -> Rows:
    """Draw `count` rows of each group, or as many as are left, and none twice."""
    seen, drawn = set(taken), []
    for group in groups:
        fresh = [row for row in rng.permutation(group)[: count + len(seen)] if row not in seen]
        drawn += fresh[:count]
        seen.update(fresh[:count])
    return np.array(drawn)


class Scores(NamedTuple):
    """One task's (queries, labels) scores, and the tags if the method has a rule for them."""

    values: NDArray[np.floating]
    # A method without a rule of its own gets one threshold, tuned on the validation labels.
    emitted: NDArray[np.bool_] | None = None

    @property
    def decisions(self) -> NDArray[np.bool_]:
        """The tags. On single-label data, a method without a rule gives its best label."""
        if self.emitted is None:
            return self.values.argmax(1)[:, None] == np.arange(self.values.shape[1])
        return self.emitted


class Method(Protocol):
    """A way to learn labels from a few examples."""

    def __call__(self, tasks: Sequence[Task], /) -> list[Scores]:
        """Learn each task's labels and score its queries, independently of other queries."""
