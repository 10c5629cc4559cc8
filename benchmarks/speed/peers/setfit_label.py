"""SetFit learns one more label."""

import sys
import tempfile
import time
from contextlib import redirect_stdout

from benchmarks.speed.peers.job import Message
from sin.defaults import DEFAULT_ENCODER

_PAIRS_AN_EXAMPLE = 20  # as in its paper. Its default, all pairs, takes about six times as long.


def seconds_to_learn(shots: dict[str, list[Message]]) -> tuple[float, float]:
    """Time SetFit up to its first prediction: by training, and by fitting only the head."""
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    groups = [{example["text"] for example in examples} for examples in shots.values()]
    texts = sorted(set().union(*groups))
    truth = [[int(text in group) for group in groups] for text in texts]
    model = SetFitModel.from_pretrained(
        DEFAULT_ENCODER, multi_target_strategy="one-vs-rest", device="cpu"
    )
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        arguments = TrainingArguments(
            output_dir=folder,
            num_iterations=_PAIRS_AN_EXAMPLE,
            save_strategy="no",
            report_to="none",
            show_progress_bar=False,
        )
        data = Dataset.from_dict({"text": texts, "label": truth})
        began = time.monotonic()
        Trainer(model=model, args=arguments, train_dataset=data).train()
        model.predict(texts[:1])
    trained = time.monotonic()
    model.fit(texts, truth, num_epochs=1, show_progress_bar=False)
    model.predict(texts[:1])
    return trained - began, time.monotonic() - trained
