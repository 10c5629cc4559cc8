"""`Tagger` and `SinClassifier` among scikit-learn, pandas and pickle."""

import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from sin import SinClassifier, SinError, Tagger
from sin.labels import Evidence, ordered_former_names
from sin.lessons import Taught
from tests import world

ROWS = pd.DataFrame(world.text_rows(world.NEW[:3]))
THAI = "ฉันต้องการเปลี่ยนรหัสผ่านของฉัน"


@pytest.fixture
def tagger(text_model):
    tagger = Tagger(text_model)
    tagger.teach_many(ROWS.text[::2], ROWS.label[::2])
    return tagger


def scores(tagger):
    return [x.scores for x in tagger.tag(ROWS.text[1::6], scores=True)]


def test_many_labels_at_once_are_as_one_at_a_time(tagger, text_model):
    singly = Tagger(text_model)
    for label, own in ROWS[::2].groupby("label"):
        singly.teach(label, own.text.to_numpy())
    assert scores(singly) == [pytest.approx(x, abs=1e-4) for x in scores(tagger)]


def test_a_saved_or_pickled_tagger_scores_alike_and_can_go_on_learning(tagger, tmp_path):
    tagger.teach("bread", world.SOURDOUGH, world.UNRELATED, description="baking", group="food")
    tagger.rename("bread", "sourdough")
    tagger.save(tmp_path / "saved")
    for copy in (Tagger.load(tmp_path / "saved"), pickle.loads(pickle.dumps(tagger))):
        assert scores(copy) == [pytest.approx(x, abs=1e-4) for x in scores(tagger)]
        assert copy.review("sourdough", [*world.SOURDOUGH, "Rye or wheat?"]) == [5]


def test_an_export_opens_with_its_labels(tmp_path):
    settings = {"sin_settings": {"label": "comet", "name": "shooting star"}}
    rows = [{"text": text, "label": "comet"} for text in world.texts("comet", 5)]
    export = world.write_jsonl(tmp_path / "export.jsonl", [settings, *rows])
    (found,) = Tagger.from_export(export).tag(["Show me a comet"])
    assert [tag.label for tag in found.tags] == ["shooting star"]


def test_a_muted_label_is_scored_and_never_emitted(tagger):
    tagger.learn([Taught("Bread", Evidence("sourdough", world.SOURDOUGH), 0.01, muted=True)])
    (found,) = tagger.tag(world.SOURDOUGH[:1], scores=True)
    assert found.scores["Bread"] > 0.01
    assert "Bread" not in [tag.label for tag in found.tags]


def test_former_names_start_with_the_original_and_are_capped():
    later = [f"name {number}" for number in range(9, -1, -1)]
    former = ordered_former_names("zither", [*later, "zither"], present="name 0")
    assert former == ("zither", *(f"name {number}" for number in range(1, 8)))


@pytest.mark.parametrize(
    ("items", "cause"),
    [(ROWS, "column"), ({"a": "b"}, "mapping"), ("a text", "one text"), ([None], "None|missing")],
)
def test_what_is_no_list_of_texts_is_refused(tagger, items, cause):
    with pytest.raises(SinError, match=cause):
        tagger.tag(items)


def test_text_that_the_encoder_cannot_read_is_neither_tagged_nor_learnt(tagger):
    found, *others = tagger.tag([THAI, "", "Good night"])
    assert not any(other.unreadable for other in others)
    assert (found.tags, found.unreadable) == ([], True)
    with pytest.raises(SinError, match="builtin-multilingual"):
        tagger.teach("login", [THAI])


def test_a_page_scores_as_its_text(tagger):
    page = "<html><head><title>Comet news</title></head><body><p>Play me a violin</p></body></html>"
    as_page, as_text = tagger.tag([page, "Play me a violin"], scores=True)
    assert as_page.scores == pytest.approx(as_text.scores, abs=1e-4)


def test_a_number_can_be_a_label(tagger):
    tagger.teach(0, world.SOURDOUGH)
    assert "0" in tagger.labels


def test_the_classifier_takes_texts_through_cross_validation_and_joblib(tmp_path):
    assert cross_val_score(SinClassifier(), ROWS.text, ROWS.label, cv=2).min() > 0.9
    fitted = clone(SinClassifier()).fit(ROWS.text, pd.get_dummies(ROWS.label))
    joblib.dump(fitted, tmp_path / "fitted")
    found = joblib.load(tmp_path / "fitted").predict(["That violin is out of tune", "Good night"])
    assert found.tolist() == [[0, 0, 1], [0, 0, 0]]


def test_the_classifier_takes_sparse_matrices_as_it_takes_arrays():
    pipeline = make_pipeline(TfidfVectorizer(), SinClassifier())
    pipeline.fit(ROWS.text[::2], ROWS.label[::2])  # each has a twin in the other classes
    assert pipeline.score(ROWS.text[1::2], ROWS.label[1::2]) > 0.9
    rows = np.array([x for subject in world.NEW for x in world.vectors(subject, 6)])
    fitted = SinClassifier().fit(rows, np.repeat(world.NEW, 6))
    assert fitted.predict_proba(csr_matrix(rows)) == pytest.approx(
        fitted.predict_proba(rows), abs=1e-4
    )


@pytest.mark.slow
@parametrize_with_checks([SinClassifier()])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)
