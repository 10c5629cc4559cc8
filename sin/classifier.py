"""The built-in learner as a scikit-learn classifier."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from sin import calibration
from sin.content import Content, as_items
from sin.data.labelled import VectorWidth
from sin.errors import SinError
from sin.heads import Decisions
from sin.labels import Evidence, content_key, distinct, label_id, rounded
from sin.lessons import Taught
from sin.model import Model
from sin.models.builtin.model import KIND
from sin.models.loading import load_model
from sin.tagger import Tagger

log = logging.getLogger(__name__)

_UNREADABLE = "the encoder cannot read their script. builtin-multilingual reads most scripts"
_FEW_FEATURES = 32


class _Example(NamedTuple):
    key: bytes
    row: int
    item: Content


class SinClassifier(ClassifierMixin, BaseEstimator):
    """A scikit-learn classifier that learns each class as a label of a `Tagger`.

    `X` is texts, an array or a sparse matrix. `y` has a class a row, or a 0/1 column a label.

    `model` is a built-in model's name or a folder. With `calibrate`, a model for any domain is
    fitted to the texts of `X`; vectors always are. With `tune`, the encoder is tuned as by
    `Tagger.tune`. After `fit`, `tagger_` is the `Tagger`. Classes that are words help, since the
    model reads them.
    """

    tune = False  # as in a pickle of a release that had no such parameter

    def __init__(
        self,
        model: str | Path = "builtin",
        *,
        calibrate: bool = True,
        tune: bool = False,
        device: str = "auto",
    ) -> None:
        self.model = model
        self.calibrate = calibrate
        self.tune = tune
        self.device = device

    def fit(self, X: Any, y: Any) -> Self:
        """Calibrate the model on `X` where that helps, and learn every class of `y`."""
        columns = getattr(y, "columns", None)
        self._texts = _holds_texts(X)
        if self._texts:
            y = validate_data(self, y=y, multi_output=True)
            check_consistent_length(X := as_items(X, "X", True), y)
        else:
            X, y = validate_data(self, X, y, accept_sparse="csr", multi_output=True)
        y = y.toarray() if issparse(y) else y
        self._single = type_of_target(y, "y", raise_unknown=True) != "multilabel-indicator"
        if self._single:
            check_classification_targets(y := validate_data(self, y=y, reset=False))
            self.classes_, places = np.unique(y, return_inverse=True)
            truth = places[:, None] == np.arange(len(self.classes_))
        else:
            self.classes_, truth = np.arange(y.shape[1]), y > 0
        self._names = _names(self.classes_ if self._single or columns is None else columns)
        self.tagger_ = Tagger(self._fitted_model(X, truth), past_labels=False)
        examples = self._examples(X)
        labels = zip(self._names, truth.T, strict=True)
        self.tagger_.learn([self._lesson(name, column, examples) for name, column in labels])
        if self.tune:
            self.tagger_ = self.tagger_.tune()
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float32]:
        """Give (rows, classes) scores. For a single-label target each row adds up to one."""
        scores = self._decide(X).scores
        if not self._single:
            return scores.clip(
                1e-7, 1 - 1e-7
            )  # a row of `fit` scores 0 or 1, which has no log-odds
        scores = scores + np.float32(1e-30)  # a blank item scores zero for all
        return scores / scores.sum(1, keepdims=True)

    def predict(self, X: Any) -> NDArray:
        """Give each row's class, or its row of 0s and 1s for a multi-label target.

        There each label has a threshold of its own, often below 0.5.
        """
        found = self._decide(X)
        return self.classes_[found.scores.argmax(1)] if self._single else found.emitted.astype(int)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.string = tags.classifier_tags.multi_label = True
        return tags

    def _fitted_model(self, X: Any, truth: NDArray[np.bool_]) -> Model:
        self._constant = None
        if not self._texts and calibration.learns_vectors(self.model):
            # Vectors are scaled to unit length. With few features, that would lose too much.
            if X.shape[1] < _FEW_FEATURES:
                self._constant = float(abs(X).mean()) * X.shape[1] ** 0.5 or 1.0
            width = VectorWidth(stated=X.shape[1] + bool(self._constant))
            where = {"base": self.model, "device": self.device, "exclusive": self._single}
            return calibration.calibrate_vectors(self._rows(X), width=width, fewest=1, **where)
        model = load_model(self.model, self.device, exclusive=self._single)
        items = model.checked(X, "X")
        self._check_readable(np.array([model.cannot_read(x) for x in items], bool), truth)
        items = distinct(filter(model.can_learn_from, items))
        fewest = 1 if model.config.method == KIND else calibration.FEWEST_ITEMS
        wanted = self.calibrate and model.needs_calibration and len(items) >= fewest
        return calibration.calibrate(model, items) if wanted else model

    def _check_readable(self, unreadable: NDArray[np.bool_], truth: NDArray[np.bool_]) -> None:
        """Refuse a class that would lose most of its texts, and warn if any text is lost."""
        for name, column in zip(self._names, truth.T, strict=True):
            if 2 * (lost := (column & unreadable).sum()) > column.sum():
                raise SinError(f"{lost} texts of the class {name!r} teach nothing: {_UNREADABLE}")
        if unreadable.any():
            log.warning("%d texts are left out: %s", unreadable.sum(), _UNREADABLE)

    def _rows(self, X: Any) -> list[Content]:
        if self._constant:
            X = np.column_stack([X.toarray() if issparse(X) else X, [self._constant] * X.shape[0]])
        return as_items(X, "X", self._texts)

    def _items(self, X: Any) -> list[Content]:
        return self.tagger_.model.checked(self._rows(X), "X")

    def _examples(self, X: Any) -> list[_Example]:
        """List the rows that the model can learn from, in the order of their content keys."""
        usable = self.tagger_.model.can_learn_from
        items = enumerate(self._items(X))
        return sorted(_Example(content_key(x), row, x) for row, x in items if usable(x))

    def _lesson(self, name: str, truth: NDArray[np.bool_], examples: Sequence[_Example]) -> Taught:
        """Build one label's evidence. Every row says yes or no, and repeats count once."""
        yes = list({key: item for key, row, item in examples if truth[row]}.values())
        no = list({key: item for key, row, item in examples if not truth[row]}.values())
        if not self._single:
            return Taught(name, Evidence(name, yes, no))
        counts = rounded(len(yes)) + rounded(len(no)), rounded(len(yes))
        return Taught(name, Evidence(name, yes, (), no, *counts))

    def _decide(self, X: Any) -> Decisions:
        check_is_fitted(self)
        if not self._texts:
            X = validate_data(self, X, accept_sparse="csr", reset=False)
        table = self.tagger_.table()
        scores, emitted, cut = self.tagger_.model.decisions(self._items(X), table)
        columns = list(map(table.labels.index, self._names))
        return Decisions(scores[:, columns], emitted[:, columns], cut)


def _holds_texts(X: Any) -> bool:
    if issparse(X):
        return False
    values = np.asarray(X, dtype=object) if isinstance(X, list | tuple) else np.asarray(X)
    return values.shape[1:] in ((), (1,)) and any(isinstance(x, str) for x in values.flat)


def _names(classes: Sequence[Any] | NDArray) -> list[str]:
    """Name the classes as labels. One that is no word, or repeats another's name, gets a code."""
    names: dict[str, str] = {}
    for number, given in enumerate(classes):
        name = given.strip() if isinstance(given, str) and label_id(given) else f"L{number}"
        while label_id(name) in names:
            name = f"{name} {number}"
        names[label_id(name)] = name
    return list(names.values())
