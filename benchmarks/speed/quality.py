"""The fast path beside the model as it is defined: 32 bits in torch, dense inputs, whole heads."""

import copy
from collections.abc import Mapping, Sequence
from typing import get_args

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import expit

from benchmarks.speed.peers.encoders import CUT, LogisticTagger, PeerEncoder, load
from benchmarks.speed.peers.job import content
from benchmarks.speed.workloads import Workload
from benchmarks.tables import Ratio, print_table
from sin.content import Content, is_blank
from sin.heads import Head
from sin.labels import Evidence, content_key
from sin.metrics import best_threshold, mean_average_precision, quality
from sin.model import Model
from sin.models.builtin.items import read_items
from sin.models.builtin.model import BuiltinModel
from sin.models.loading import load_model
from sin.models.past_labels.mentions import Mentions
from sin.models.past_labels.model import PastLabelsModel
from sin.models.past_labels.tensors import Linear

Outcome = tuple[NDArray[np.float32], NDArray[np.bool_]]  # (items, labels) scores and tags


def compare(workload: Workload) -> list[Ratio]:
    """Score all test items both ways, for the taught labels that apply to some."""
    model, test = load_model(workload.model, "cpu"), workload.test
    assert test
    names = _scored(workload)
    evidence = [Evidence(name, list(map(content, workload.shots[name]))) for name in names]
    # An example's score is its verdict, which says nothing of the arithmetic.
    examples = {content_key(x) for each in evidence for x in each.positives}
    unseen = [row for row, x in enumerate(test.contents) if content_key(x) not in examples]
    contents, truth = [test.contents[x] for x in unseen], test.with_labels(names).truth[unseen]
    outcomes = {
        "tuned": _tuned(model, evidence, contents),
        "as defined": _as_defined(model, evidence, contents),
    }
    figures = {path: _figures(outcome, truth) for path, outcome in outcomes.items()}
    rows = [[path, *(f"{x:.4f}" for x in values), ""] for path, values in figures.items()]
    rows[0][-1] = f"{abs(outcomes['tuned'][0] - outcomes['as defined'][0]).max():.1e}"
    title = f"{len(contents):,} {workload.kind}, {len(names)} labels"
    print_table(title, ["mAP", "micro-F1", "largest difference in a score"], rows)
    kept = min(tuned / defined for tuned, defined in zip(*figures.values(), strict=True))
    return [Ratio(f"mAP or F1 of {workload.kind}, against the definition", [kept], 0.99)]


def of_models(workloads: Mapping[str, Workload], rival: Workload) -> dict[str, list[float]]:
    """Measure mAP and micro-F1 on all test texts. The `rival`'s model is model2vec's."""
    test = rival.test
    assert test
    names, texts = _scored(rival), list(map(str, test.contents))
    shots = {name: [x["text"] for x in rival.shots[name]] for name in names}
    evidence = [Evidence[Content](name, shots[name]) for name in names]
    outcomes = {
        name: _tuned(load_model(each.model, "cpu"), evidence, [*texts])
        for name, each in workloads.items()
    }
    truth = test.with_labels(names).truth
    for peer in get_args(PeerEncoder):
        scores = LogisticTagger(load(peer, rival.model), shots, rival.unlabelled).scores(texts)
        best = best_threshold(scores.ravel(), truth.ravel())
        outcomes[peer] = scores, scores >= CUT
        outcomes[f"{peer}, at its best threshold"] = scores, scores >= best
    figures = {name: _figures(each, truth) for name, each in outcomes.items()}
    rows = [[name, *(f"{x:.3f}" for x in values)] for name, values in figures.items()]
    print_table(f"{len(texts):,} texts, {len(names)} labels", ["mAP", "micro-F1"], rows)
    return figures


def _scored(workload: Workload) -> list[str]:
    assert workload.test
    uses = zip(workload.test.labels, workload.test.truth.sum(0), strict=True)
    return sorted({label for label, count in uses if count} & workload.shots.keys())


def _figures(outcome: Outcome, truth: NDArray[np.bool_]) -> list[float]:
    scores, tags = outcome
    return [mean_average_precision(scores, truth), quality(tags, truth).micro_f1]


def _tuned(model: Model, evidence: list[Evidence[Content]], contents: list[Content]) -> Outcome:
    scores, tags, _ = model.decisions(contents, model.table(model.adapt(evidence)))
    return scores, tags


def _as_defined(
    tuned: Model, evidence: list[Evidence[Content]], contents: list[Content]
) -> Outcome:
    model = type(tuned)(tuned.config, tuned.tensors, copy.deepcopy(tuned.text_encoder))
    if isinstance(model, BuiltinModel):  # whose heads are only the start of its scores
        return _tuned(model, evidence, contents)
    heads = model.make_heads(evidence)
    scores = by_definition(model, heads, contents)
    scores[list(map(is_blank, contents))] = 0
    return scores, (scores >= [head.threshold for head in heads]) & (scores > 0)


@torch.no_grad()
def by_definition(
    model: Model, heads: Sequence[Head], contents: Sequence[Content]
) -> NDArray[np.float32]:
    """Compute (items, labels) scores the slow way, with the labels in a table's order."""
    heads = sorted(heads, key=lambda head: head.label)
    if isinstance(model, BuiltinModel):
        return _for_any_domain(model, heads, contents)
    assert isinstance(model, PastLabelsModel)
    parts = ([getattr(head, name) for head in heads] for name in Linear._fields)
    linear = Linear(*(torch.tensor(np.array(part)).float() for part in parts))
    mentions = Mentions([head.called or head.label for head in heads]).find(contents)
    return linear.logits(model.space.represent(model.embed(contents)), mentions).sigmoid().numpy()


def _for_any_domain(
    model: BuiltinModel, heads: Sequence[Head], contents: Sequence[Content]
) -> NDArray[np.float32]:
    items = model.background.whiten(read_items(model.encoder, contents))
    parts = items.parts.split(items.counts.tolist())

    def logit(head: Head, row: int) -> float:
        probes = np.asarray(head.probes).reshape(-1, model.encoder.width)
        best = (parts[row].numpy() @ probes.T).max(0) @ np.asarray(head.probe_weights)
        held = np.isin(np.asarray(head.terms), items.terms[row]) @ np.asarray(head.term_weights)
        return float(items.vectors[row].numpy() @ head.weights + best + held + head.bias)

    return expit(np.array([[logit(x, row) for x in heads] for row in range(len(items))], "f4"))
