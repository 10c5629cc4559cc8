"""The tuned path beside the model as it is defined: torch's encoder, dense inputs, whole heads."""

import copy
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import expit

from benchmarks.speed.peers.job import content
from benchmarks.speed.report import Ratio, show
from benchmarks.speed.workloads import Workload
from sin.content import Content, is_blank
from sin.heads import Head
from sin.labels import Evidence
from sin.metrics import average_precisions, quality
from sin.model import Model
from sin.models.general.background import Background, unpacked
from sin.models.general.items import read_items
from sin.models.loading import load_model
from sin.models.multilabel.mentions import Mentions
from sin.models.multilabel.model import SinModel
from sin.models.multilabel.tensors import Linear

Outcome = tuple[NDArray[np.float32], NDArray[np.bool_]]  # (items, labels) scores and tags


def compare(workload: Workload) -> list[Ratio]:
    """On all test items, for the taught labels that apply to some."""
    model, test = load_model(workload.model, "cpu"), workload.test
    assert test
    used = {label for label, uses in zip(test.labels, test.truth.sum(0), strict=True) if uses}
    names = sorted(used & workload.shots.keys())
    evidence = [Evidence(name, list(map(content, workload.shots[name]))) for name in names]
    contents, truth = list(test.contents), test.with_labels(names).truth
    outcomes = {
        "tuned": _tuned(model, evidence, contents),
        "as defined": _as_defined(model, evidence, contents),
    }
    figures = {
        path: [float(np.mean(average_precisions(scores, truth))), quality(tags, truth).micro_f1]
        for path, (scores, tags) in outcomes.items()
    }
    rows = [[path, *(f"{x:.4f}" for x in values), ""] for path, values in figures.items()]
    rows[0][-1] = f"{abs(outcomes['tuned'][0] - outcomes['as defined'][0]).max():.1e}"
    title = f"{len(contents):,} {workload.kind}, {len(names)} labels"
    show(title, ["mAP", "micro-F1", "largest difference in a score"], rows)
    kept = min(tuned / defined for tuned, defined in zip(*figures.values(), strict=True))
    return [Ratio(f"mAP or F1 of {workload.kind}, against the definition", [kept], 0.99, 0.999)]


def _tuned(model: Model, evidence: list[Evidence[Content]], contents: list[Content]) -> Outcome:
    passes = [each for _, each in model.decide(contents, model.table(model.adapt(evidence)))]
    scores = np.concatenate([each.scores for each in passes])
    return scores, np.concatenate([each.emitted for each in passes]) & (scores > 0)


def _as_defined(
    tuned: Model, evidence: list[Evidence[Content]], contents: list[Content]
) -> Outcome:
    model = type(tuned)(tuned.config, tuned.tensors, copy.deepcopy(tuned.text_encoder))
    heads = model.adapt(evidence)
    scores = by_definition(model, heads, contents)
    scores[list(map(is_blank, contents))] = 0
    return scores, (scores >= [head.threshold for head in heads]) & (scores > 0)


@torch.no_grad()
def by_definition(
    model: Model, heads: Sequence[Head], contents: Sequence[Content]
) -> NDArray[np.float32]:
    """(items, labels) scores, with the labels in the order of a table."""
    heads = sorted(heads, key=lambda head: head.label)
    if not isinstance(model, SinModel):
        return _for_any_domain(model, heads, contents)
    parts = ([getattr(head, name) for head in heads] for name in Linear._fields)
    linear = Linear(*(torch.tensor(np.array(part)).float() for part in parts))
    mentions = Mentions([head.called or head.label for head in heads]).find(contents)
    return linear.logits(model.space.represent(model.embed(contents)), mentions).sigmoid().numpy()


def _for_any_domain(
    model: Model, heads: Sequence[Head], contents: Sequence[Content]
) -> NDArray[np.float32]:
    items = Background(unpacked(model.tensors, model.device)).see(
        read_items(model.encoder, contents)
    )
    parts = items.parts.split(items.counts.tolist())

    def logit(head: Head, row: int) -> float:
        probes = np.asarray(head.probes).reshape(-1, model.encoder.width)
        best = (parts[row].numpy() @ probes.T).max(0) @ np.asarray(head.probe_weights)
        held = np.isin(np.asarray(head.terms), items.terms[row]) @ np.asarray(head.term_weights)
        return float(items.vectors[row].numpy() @ head.weights + best + held + head.bias)

    return expit(np.array([[logit(x, row) for x in heads] for row in range(len(items))], "f4"))
