"""What a user could do without us. Its figures are kept on disk."""

import json
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from benchmarks.suite.measure import ANSWERED_LABELS, Figures, Measured, figures_of, flattened
from benchmarks.suite.sets import Draw
from benchmarks.suite.sheets import Job
from sin.data.dataset import Dataset
from sin.encoders import SentenceEncoder, encode_items
from sin.evaluation.methods import baselines
from sin.evaluation.methods.items import EncodedDataset
from sin.evaluation.methods.models import cache_key
from sin.evaluation.protocols import Scores
from sin.progress import untracked
from streamer.settings import load_settings

_CODE = ("../benchmarks/suite/rivals.py", "evaluation/methods/baselines.py")


def of_baselines(encoder: SentenceEncoder, draw: Draw) -> Measured:
    """Measure the baselines for five shots and for the whole pool."""

    def measure() -> Measured:
        items = EncodedDataset.encode(draw.data, encoder, encoder, untracked)
        vectors, truth = items.inputs.cpu().numpy(), draw.data.truth[:, :ANSWERED_LABELS]
        full = baselines.full_supervision(
            vectors[draw.pool], truth[draw.pool], vectors[draw.scored]
        )
        forms = baselines.NameCentroid.forms(baselines.vector_spaces(items, draw.pool, None))
        figures = {
            "script": figures_of(baselines.Script(vectors, draw.pool), draw.lessons, draw),
            "name plus centroid": max(figures_of(form, draw.lessons, draw) for form in forms),
            "logistic regression": Figures.of(truth[draw.scored], Scores(full)),
        }
        return flattened(figures)

    facts = encoder.digest, draw.pool.tolist(), draw.lessons, ANSWERED_LABELS
    return kept_on_disk(cache_key(draw.data, facts, _CODE), measure)


def of_best_script(encoder: SentenceEncoder, job: Job) -> Measured:
    """Measure every script on the job, and keep the best value of each figure."""

    def measure() -> Measured:
        scripts = list(map(job.f1, _tagged_by_scripts(encoder, job)))
        return {figure: max(x[figure] for x in scripts) for figure in scripts[0]}

    facts = encoder.digest, job.sheet.contents, job.sheet.truth.tolist()
    return kept_on_disk(cache_key(job.items, facts, _CODE), measure)


def _tagged_by_scripts(encoder: SentenceEncoder, job: Job) -> Iterator[NDArray[np.bool_]]:
    """Yield the (items, labels) tags of each logistic regression, on each kind of features."""
    rows, texts = len(job.sheet.contents), [*job.sheet.contents, *job.items.contents]
    vectors = encode_items(texts, encoder, untracked).cpu().numpy()
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    of_all, of_sheet = words.fit_transform(texts), words.fit(texts[:rows]).transform(texts)
    for features in (vectors, of_sheet, of_all[:, np.unique(of_all[:rows].indices)]):
        yield from _against_the_sheet(features[:rows], job.sheet, features[rows:])
    for features, stack in ((vectors, np.vstack), (of_all, sparse.vstack)):
        items, columns = features[rows:], []
        for marked in job.sheet.truth.T:
            both = stack([features[np.flatnonzero(marked)], items])
            columns.append(_predicted(both, np.arange(both.shape[0]) < marked.sum(), items, 1))
        yield np.stack(columns, axis=1)


def _against_the_sheet(rows: Any, sheet: Dataset, items: Any) -> Iterator[NDArray[np.bool_]]:
    yield np.stack([_predicted(rows, marked, items, 10) for marked in sheet.truth.T], axis=1)
    if sheet.single_label:
        classes = np.where(sheet.truth.any(1), sheet.truth.argmax(1), -1)
        yield _predicted(rows, classes, items, 10)[:, None] == np.arange(len(sheet.labels))


def _predicted(rows: Any, classes: NDArray, items: Any, c: float) -> NDArray:
    if (classes == classes[0]).all():
        return np.full(items.shape[0], classes[0])
    fitted = LogisticRegression(C=c, class_weight="balanced", max_iter=1000).fit(rows, classes)
    return fitted.predict(items)


def kept_on_disk(key: str, measure: Callable[[], Measured]) -> Measured:
    """Measure, unless that has been done under this key."""
    path = load_settings().data_store.home / "rivals" / f"{key}.json"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(measure()))
    return json.loads(path.read_text())
