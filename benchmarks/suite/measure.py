"""The figures of one draw: of a model, and of what it is compared with."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import average_precision_score

from benchmarks.suite.sets import Draw
from sin.calibration import calibrate
from sin.content import Content
from sin.evaluation.answers import answered
from sin.evaluation.methods.script import CUT, full_supervision, script_scores
from sin.labels import Evidence
from sin.metrics import best_threshold
from sin.model import Model
from sin.teaching import capped


class Figures(NamedTuple):
    """The last three are micro-averaged."""

    map: float
    f1: float
    precision: float
    recall: float

    @classmethod
    def of(cls, truth: NDArray, scores: NDArray, tags: NDArray | None = None) -> "Figures":
        """Without `tags`, at the one threshold that is best on these very items."""
        if tags is None:
            tags = scores >= best_threshold(scores.ravel(), truth.ravel())
        hits, emitted, true = (int(x.sum()) for x in (tags & truth, tags, truth))
        rates = 2 * hits / (emitted + true), hits / max(emitted, 1), hits / true
        return cls(float(average_precision_score(truth, scores)), *rates)


def of_model(model: Model, draw: Draw) -> dict[str, Figures]:
    """`model` is not calibrated, and remembers its encodings."""
    fitted = calibrate(model, draw.pool.contents)
    fitted.encoder = model.encoder
    few, shots = draw.to_answer(), draw.evidence
    suffixed = [replace(x, name=f"{x.name} questions") for x in shots]
    coded = [replace(x, name=f"L{number}") for number, x in enumerate(shots)]

    def renamed(evidence: list[Evidence[Content]]) -> list[Evidence[Content]]:
        return [replace(x, former_names=[old.name]) for x, old in zip(evidence, shots, strict=True)]

    whole = [
        Evidence(label, *(few.pool.with_items(np.flatnonzero(x)).contents for x in (uses, ~uses)))
        for label, uses in zip(few.pool.labels, few.pool.truth.T, strict=True)
    ]
    asked = answered(fitted, few.evidence, few.pool.contents, few.pool.truth)
    return {
        "five shots": _taught(fitted, shots, draw),
        "uncalibrated": _taught(model, shots, draw),
        "renamed with a suffix": _taught(fitted, renamed(suffixed), draw),
        "renamed to a code": _taught(fitted, renamed(coded), draw),
        "born with a suffix": _taught(fitted, suffixed, draw),
        "born with a code": _taught(fitted, coded, draw),
        "before answers": _taught(fitted, few.evidence, few),
        "twenty answers": _taught(fitted, asked, few),
        "whole pool": _taught(fitted, [capped(x, model.caps) for x in whole], few),
    }


def _taught(model: Model, evidence: Sequence[Evidence[Content]], draw: Draw) -> Figures:
    table = model.table(model.adapt(evidence))
    columns = [table.labels.index(each.name) for each in evidence]
    passes = [decisions[:2] for _, decisions in model.decide(draw.scored.contents, table)]
    scores, tags = (np.vstack(part)[:, columns] for part in zip(*passes, strict=True))
    return Figures.of(draw.scored.truth, scores, tags)


def of_baselines(model: Model, draw: Draw) -> dict[str, Figures]:
    """On the vectors of the model's encoder."""

    def vectors(contents: Sequence[Content]) -> NDArray:
        return model.embed(contents).cpu().numpy()

    pool, items, few = vectors(draw.pool.contents), vectors(draw.scored.contents), draw.to_answer()
    shots = [vectors(each.positives) for each in draw.evidence]
    script = np.stack([script_scores(own, pool, items) for own in shots], axis=1)
    names = model.text_encoder.encode_names(draw.pool.labels).cpu().numpy()
    directions = _unit(_unit(np.array([own.mean(0) for own in shots])) + names)
    full = full_supervision(pool, few.pool.truth, items)
    return {
        "script": Figures.of(draw.scored.truth, script, script >= CUT),
        "name plus centroid": Figures.of(draw.scored.truth, items @ directions.T),
        "full supervision": Figures.of(few.scored.truth, full),
    }


def _unit(vectors: NDArray) -> NDArray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
