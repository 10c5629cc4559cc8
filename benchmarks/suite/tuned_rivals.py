"""The rivals that also tune the default encoder. SetFit needs the environment of `make speed`."""

import sys
import tempfile
import time
from contextlib import redirect_stdout

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch.nn.functional import binary_cross_entropy_with_logits

from benchmarks.suite.measure import Figures, Measured, flattened
from benchmarks.suite.sets import Draw
from sin.defaults import DEFAULT_ENCODER
from sin.device import mixed_precision
from sin.evaluation.protocols import Scores

_PAIRS_AN_EXAMPLE = 20  # as in SetFit's paper. Its default, all pairs, takes far longer
_EPOCHS, _BATCH, _RATE, _HEAD_RATE, _LONGEST = 3, 32, 1e-4, 1e-2, 128


def of_setfit(draw: Draw) -> Measured:
    """Train SetFit on the draw's shots, and give it the best threshold in hindsight."""
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    shots = [
        (draw.data.contents[row], n) for n, x in enumerate(draw.lessons) for row in x.positives
    ]
    data = Dataset.from_list([{"text": text, "label": label} for text, label in shots])
    model = SetFitModel.from_pretrained(DEFAULT_ENCODER, device="cpu")
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        quiet = {"save_strategy": "no", "report_to": "none", "show_progress_bar": False}
        arguments = TrainingArguments(folder, num_iterations=_PAIRS_AN_EXAMPLE, **quiet)
        began = time.process_time()
        Trainer(model=model, args=arguments, train_dataset=data).train()
        seconds = time.process_time() - began
    scores = model.predict_proba([draw.data.contents[row] for row in draw.scored], as_numpy=True)
    figures = Figures.of(draw.data.truth[draw.scored], Scores(scores))
    return flattened({"SetFit": figures}) | {"SetFit: seconds": seconds}


def of_fine_tuning(draw: Draw, scored_labels: int) -> Measured:
    """Fine-tune a classifier of all the draw's labels on the pool, at the best threshold.

    Its head starts as a logistic regression, since a random one needs many more epochs.
    """
    from sentence_transformers import SentenceTransformer

    torch.manual_seed(0)
    encoder = SentenceTransformer(DEFAULT_ENCODER, device="cpu")
    encoder.max_seq_length = _LONGEST
    texts, truth = [str(draw.data.contents[row]) for row in draw.pool], draw.data.truth[draw.pool]
    vectors = encoder.encode(texts)
    fits = [LogisticRegression(C=10, max_iter=1000).fit(vectors, column) for column in truth.T]
    head = torch.nn.Linear(vectors.shape[1], len(fits))
    head.weight.data = torch.tensor(np.vstack([x.coef_ for x in fits])).float()
    head.bias.data = torch.tensor(np.hstack([x.intercept_ for x in fits])).float()

    optimiser = torch.optim.AdamW(encoder.parameters(), _RATE, fused=True)
    optimiser.add_param_group({"params": head.parameters(), "lr": _HEAD_RATE})
    batches = [rows for _ in range(_EPOCHS) for rows in torch.randperm(len(texts)).split(_BATCH)]
    rates = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda x: min(10 * (x + 1), len(batches) - x) / len(batches)
    )
    encoder.train()
    for rows in batches:
        with mixed_precision(encoder.device, on_cpu=True):
            vectors = encoder(encoder.preprocess([texts[x] for x in rows]))["sentence_embedding"]
        wanted = torch.from_numpy(truth)[rows].float()
        optimiser.zero_grad()
        binary_cross_entropy_with_logits(head(vectors.float()), wanted).backward()
        optimiser.step()
        rates.step()
    vectors = encoder.encode([str(draw.data.contents[row]) for row in draw.scored])
    scores = head(torch.from_numpy(vectors)).detach().numpy()[:, :scored_labels]
    figures = Figures.of(draw.data.truth[draw.scored, :scored_labels], Scores(scores))
    return flattened({"fine-tuned classifier": figures})
