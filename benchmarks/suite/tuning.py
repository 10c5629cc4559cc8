"""What `tune` gains on one draw. A tuning that is refused counts, with no gain."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

from benchmarks.suite.measure import ANSWERED_LABELS, Measured, figures_of, flattened
from benchmarks.suite.rivals import kept_on_disk
from benchmarks.suite.sets import Draw
from benchmarks.suite.tuned_rivals import of_fine_tuning, of_setfit
from sin.evaluation.methods.models import ModelMethod, cache_key
from sin.labels import Evidence
from sin.model import Model
from sin.tuning import tune

_MOST_LABELS = 100
_CODE = ("../benchmarks/suite/tuned_rivals.py",)


def of_tuning(model: Model, draw: Draw) -> Measured:
    """Tune on five shots, and on the whole pool for three quarters of the labels."""
    draw = _some(draw, slice(_MOST_LABELS))
    old, new = _some(draw, slice(_old(draw))), _some(draw, slice(_old(draw), None))
    pool = [
        Evidence[int](x.name, draw.pool[uses].tolist(), draw.pool[~uses].tolist())
        for x, uses in zip(old.lessons, old.data.truth[draw.pool].T, strict=True)
    ]
    whole = {"whole pool": (pool[:ANSWERED_LABELS], old), "new labels": (new.lessons, new)}
    few = {"five shots": (draw.lessons, draw)}
    return _compared(model, draw, draw.lessons, few) | _compared(model, draw, pool, whole)


def of_classifier(draw: Draw) -> Measured:
    """Measure a fine-tuned classifier on the whole pool, as `of_tuning` has it."""
    old = _some(draw, slice(_old(_some(draw, slice(_MOST_LABELS)))))
    key = cache_key(old.data, ("classifier", old.pool.tolist()), _CODE)
    return kept_on_disk(key, lambda: of_fine_tuning(old, ANSWERED_LABELS))


def beside_setfit(model: Model, draw: Draw) -> Measured:
    """Measure SetFit and a tuning on five shots of fewer labels, since SetFit is slow."""
    few = _some(draw, slice(ANSWERED_LABELS))
    theirs = kept_on_disk(cache_key(few.data, few.lessons, _CODE), lambda: of_setfit(few))
    return theirs | _compared(model, few, few.lessons, {"few labels": (few.lessons, few)})


def tuned_on(model: Model, draw: Draw, lessons: Sequence[Evidence[int]]) -> tuple[Model, bool]:
    """Tune with the pool as the unlabelled items. Also tell whether that was accepted."""
    contents = draw.data.contents
    evidence = [x.mapped(lambda rows: [contents[row] for row in rows]) for x in lessons]
    tuning = tune(model, evidence, [contents[row] for row in draw.pool])
    return tuning.model.with_encoding_cache(len(contents)), tuning.accepted


def _compared(
    model: Model,
    draw: Draw,
    lessons: Sequence[Evidence[int]],
    tests: Mapping[str, tuple[Sequence[Evidence[int]], Draw]],
) -> Measured:
    """Tune on the lessons, and measure each test with and without that."""
    began = time.process_time()
    tuned, accepted = tuned_on(model, draw, lessons)
    name = next(iter(tests))
    measured = {f"{name}: seconds": time.process_time() - began, f"{name}: kept": float(accepted)}
    untuned = draw.calibrated(model.with_encoding_cache(len(draw.data.contents)))
    for state, each in (("tuned", tuned), ("untuned", untuned)):
        method = ModelMethod(each, draw.data.contents)
        measured |= flattened({f"{x} {state}": figures_of(method, *tests[x]) for x in tests})
    return measured


def _old(draw: Draw) -> int:
    return len(draw.lessons) * 3 // 4


def _some(draw: Draw, labels: slice) -> Draw:
    data = draw.data.with_labels(draw.data.labels[labels])
    return replace(draw, data=data, lessons=draw.lessons[labels])
