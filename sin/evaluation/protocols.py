"""The protocols: what each label is taught, and on which items it is scored."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np

from sin.evaluation.pool import Pool, Rows
from sin.labels import MAX_PASSED_OVER, Evidence, example_rank, rounded

FEWEST_USES = 20
QUERIES_A_LABEL = 13
QUERIES_A_CLASS = 5  # of single-label data


@dataclass(frozen=True)
class Task:
    """Labels to learn and items to score, as rows of a pool's data."""

    lessons: list[Evidence[int]]
    queries: Rows

    @property
    def labels(self) -> list[str]:
        return [lesson.name for lesson in self.lessons]


class Setting(NamedTuple):
    protocol: str
    shots: int
    ways: int | None = None  # labels in an episode
    single: bool = False  # whether a query is given one of the task's labels

    def __str__(self) -> str:
        return f"{self.ways}-way {self.shots}-shot" if self.ways else f"{self.shots}-shot"


def scored_labels(
    pool: Pool, labels: Sequence[str], setting: Setting, fewest_uses: int = FEWEST_USES
) -> list[str]:
    """Those with the shots and an episode's queries; on a stream, 20 uses and a test positive."""
    taught, tested = (pool.truth(rows, labels).sum(0) for rows in (pool.teachers, pool.queries))
    if setting.single:
        keep = tested > 0
    elif setting.ways:
        keep = tested >= QUERIES_A_LABEL
    else:
        keep = (taught + tested >= fewest_uses) & (tested > 0)
    return list(compress(labels, keep & (taught >= setting.shots)))


def taught(pool: Pool, labels: Sequence[str], shots: int, seed: int) -> Task:
    """Positives and nothing else. A label's shots do not depend on the other labels."""
    lessons = []
    for label in labels:
        rng = np.random.default_rng([seed, pool.columns[label]])
        rows = rng.permutation(pool.positives(pool.teachers, label))[:shots]
        lessons.append(Evidence[int](label, rows.tolist()))
    return Task(lessons, pool.queries)


def arrivals(pool: Pool, seed: int) -> Rows:
    """The order in which the teaching items come."""
    return np.random.default_rng(seed).permutation(pool.teachers)


def reviewed(pool: Pool, labels: Sequence[str], shots: int, seed: int) -> Task:
    """Every item from a label's first positive to its last shot, capped as the worker caps them."""
    stream = arrivals(pool, seed)
    ranks = np.array([example_rank(pool.item_id(row)) for row in stream])
    lessons = []
    for label, applies in zip(labels, pool.truth(stream, labels).T, strict=True):
        hits = np.flatnonzero(applies)[:shots]
        misses = np.setdiff1d(np.arange(hits[0], hits[-1]), hits)
        kept = misses[np.argsort(ranks[misses])[:MAX_PASSED_OVER]]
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
    """As `taught`. The queries are these labels' items, and those that have no label at all."""
    asked = pool.truth(pool.queries, labels).any(1) | ~pool.data.truth[pool.queries].any(1)
    return Task(taught(pool, labels, shots, seed).lessons, pool.queries[asked])


STREAM_PROTOCOLS: dict[str, Callable[[Pool, Sequence[str], int, int], Task]] = {
    "taught": taught,
    "reviewed": reviewed,
    "gfsl": gfsl,
    "answers": taught,  # which each method then adds to; see `sin.evaluation.answers`
}


def episodes(
    pool: Pool, labels: Sequence[str], ways: int, shots: int, seed: int, asks: int = QUERIES_A_LABEL
) -> Iterator[Task]:
    """Endless tasks of `ways` labels. Each of their shots carries its truth for all of them."""
    rng = np.random.default_rng([seed, ways, shots])
    teachers = {label: pool.positives(pool.teachers, label) for label in labels}
    queries = {label: pool.positives(pool.queries, label) for label in labels}
    while True:
        chosen = [labels[index] for index in rng.choice(len(labels), ways, replace=False)]
        support = _distinct((teachers[label] for label in chosen), shots, rng)
        asked = _distinct((queries[label] for label in chosen), asks, rng, support)
        lessons = [
            Evidence[int](
                label,
                positives=support[applies].tolist(),
                passed_over=support[~applies].tolist(),
                reviewed=len(support),
                reviewed_positives=int(applies.sum()),
            )
            for label, applies in zip(chosen, pool.truth(support, chosen).T, strict=True)
        ]
        yield Task(lessons, asked)


def _distinct(
    groups: Iterable[Rows], count: int, rng: np.random.Generator, taken: Iterable[int] = ()
) -> Rows:
    """`count` rows of each group, or as many as are left, with none drawn twice."""
    seen, drawn = set(taken), []
    for group in groups:
        fresh = [row for row in rng.permutation(group)[: count + len(seen)] if row not in seen]
        drawn += fresh[:count]
        seen.update(fresh[:count])
    return np.array(drawn)
