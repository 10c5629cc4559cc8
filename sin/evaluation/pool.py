"""Which items may teach a label, and which test it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from sin.content import is_blank
from sin.data.dataset import Dataset
from sin.datasets.catalogue import Benchmark

Rows: TypeAlias = NDArray[np.int64]

_MOST_HELD_OUT = 2500


@dataclass(frozen=True)
class Pool:
    """`teachers` and `queries` are rows of `data`, and share none. No teacher is blank."""

    name: str
    data: Dataset
    teachers: Rows
    queries: Rows

    @classmethod
    def of(cls, name: str, benchmark: Benchmark) -> "Pool":
        """Training items teach, and test items are the queries."""
        train, test = benchmark.train, benchmark.test
        contents = [*train.contents, *test.contents]
        data = Dataset(contents, train.labels, np.vstack([train.truth, test.truth]), train.width)
        teachers = np.flatnonzero([not is_blank(content) for content in train.contents])
        return cls(name, data, teachers, np.arange(len(train.contents), len(contents)))

    def without_queries(self) -> "Pool":
        """For tuning: up to a fifth of the teachers stand in for the queries."""
        order = np.random.default_rng(0).permutation(self.teachers)
        queries, teachers = np.split(order, [min(len(order) // 5, _MOST_HELD_OUT)])
        return Pool(self.name, self.data, np.sort(teachers), np.sort(queries))

    @cached_property
    def columns(self) -> dict[str, int]:
        return {label: column for column, label in enumerate(self.data.labels)}

    def truth(self, rows: Rows, labels: Sequence[str]) -> NDArray[np.bool_]:
        """(rows, labels)."""
        return self.data.truth[np.ix_(rows, np.array([self.columns[x] for x in labels], np.int64))]

    def positives(self, rows: Rows, label: str) -> Rows:
        return rows[self.data.truth[rows, self.columns[label]]]

    def item_id(self, row: int | str) -> str:
        """The id under which `replay` sends this item as an example."""
        return f"{self.name}-example-{row}"
