"""`replay` must give the worker the evidence that `evaluate` scores."""

import pytest

from sin.evaluation.protocols import Pool, reviewed
from streamer.actions.files.offline import fold_examples
from streamer.actions.files.reading import ExampleRow
from streamer.actions.stream.replay import reviews
from streamer.agents.adapter.adapting import read_label
from tests import world


@pytest.mark.parametrize("shots", [1, 5, 20])
def test_reviews_fold_into_the_evidence_of_the_protocol(feature_model, shots):
    pool = Pool.of("toy", world.benchmark())
    task = reviewed(pool, world.NEW, shots, seed=2)
    ledger = fold_examples(
        "", [ExampleRow(*row) for row in enumerate(reviews(pool, task, 2))], [], 10
    )

    def contents(rows):
        return sorted(pool.data.contents[row] for row in rows)

    for wanted in task.lessons:
        found = read_label(ledger, feature_model, wanted.name, shots).evidence
        assert sorted(found.positives) == contents(wanted.positives)
        assert sorted(found.passed_over) == contents(wanted.passed_over)
        assert not found.negatives
        assert found.reviewed == wanted.reviewed
        assert found.reviewed_positives == wanted.reviewed_positives
