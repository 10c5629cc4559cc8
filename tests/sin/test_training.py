from dataclasses import replace

import pytest
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from sin import SinError, Tagger
from sin.data.dataset import Dataset
from sin.encoders.features import FeatureEncoder
from sin.models.past_labels.learner import MetaLearner, offset_for
from sin.models.past_labels.space import PAST
from sin.models.past_labels.tensors import Linear
from sin.models.past_labels.training.folds import _splits, build_folds, encode_corpus
from sin.models.past_labels.training.meta import task_loss, train_learner
from sin.models.past_labels.training.pipeline import metatrain
from sin.models.past_labels.training.tasks import sample_task
from sin.progress import untracked
from tests import world

TINY = replace(world.QUICK, meta_steps=4, threshold_tasks=2)


@pytest.fixture(scope="module")
def corpus(text_model):
    data = Dataset.from_rows(world.training_rows(), world.WIDTH)
    encoder = FeatureEncoder(world.WIDTH, torch.device("cpu"))
    return encode_corpus(data, encoder, text_model.encoder, untracked)


@pytest.fixture(scope="module")
def folds(corpus):
    torch.manual_seed(0)
    return build_folds(corpus, world.QUICK, untracked)


def test_each_label_is_new_in_one_fold_and_no_query_is_taught_or_fitted(corpus, folds):
    plans = list(_splits(corpus, world.QUICK))
    assert sum(new.int() for new, *_ in plans).tolist() == [1] * len(world.PAST)
    for _, teachers, queries in plans:
        assert not torch.isin(queries, teachers).any()
    for fold in folds:
        extractor = fold.space.extractor
        assert (extractor.label_vectors(fold.names) @ extractor.past_vectors.T).max() < 0.9


def test_meta_training_lowers_the_loss_on_fresh_tasks(folds):
    def loss(learner):
        torch.manual_seed(1)
        return sum(task_loss(learner, sample_task(folds[0], world.QUICK)) for _ in range(10))

    learner = MetaLearner()
    before = loss(learner)
    train_learner(learner, folds, len(world.PAST), replace(world.QUICK, meta_steps=30), untracked)
    assert loss(learner) < before
    assert learner.mixer.inference.weigh[-1].weight.abs().sum(1).all()
    for step in (learner.fit.step, learner.correct.step):
        assert (step.log_size != MetaLearner().fit.step.log_size).all()


def test_the_written_out_gradient_is_that_of_the_cross_entropy(folds):
    torch.manual_seed(0)
    learner = MetaLearner().requires_grad_(False)
    task = sample_task(folds[0], world.QUICK)
    shots, background = task.support.positives, folds[0].space.background
    rejected = shots._replace(items=shots.items.flip(0))
    support = task.support._replace(negatives=rejected, passed_over=rejected)
    weights = (torch.randn(len(shots.items), background.shape[1]) / 50).requires_grad_()
    head = Linear(weights, torch.full((len(weights),), -2.0), torch.zeros(len(weights)))

    def entropy(examples, target):
        logits = head.example_logits(examples)
        each = binary_cross_entropy_with_logits(
            logits, torch.full_like(logits, target), reduction="none"
        )
        return (each * examples.present).sum(1) / (examples.number + 10)

    wanted = ((1 - head.example_logits(shots).sigmoid()) * shots.present).sum(1).detach()
    on_background = torch.nn.functional.softplus(head.logits(background)).sum(0)
    firing = head.logits(background).sigmoid().sum(0).detach()
    balance = wanted / (shots.number + 10) * on_background / firing
    (gradient,) = torch.autograd.grad((entropy(shots, 1) + balance).sum(), weights)
    torch.testing.assert_close(learner.fit.descent(background, support, head), -gradient)

    pivot = torch.randn_like(weights)
    head = head._replace(bias=head.bias - (weights * pivot).sum(1))
    (gradient,) = torch.autograd.grad(2 * entropy(rejected, 0).sum(), weights)
    torch.testing.assert_close(learner.correct.descent(support, head, pivot), -gradient)


def test_tasks_teach_and_review_as_people_do(folds):
    torch.manual_seed(0)
    kinds = set()
    for task in (sample_task(folds[0], world.QUICK) for _ in range(60)):
        support, queue = task.support, bool((task.weights != 1).any())
        shots, hits = support.positives.number, support.reviewed_positives
        kinds.add((queue, bool(hits.any())))
        assert queue or len(shots.unique()) == 1  # their number must not give the rate away
        assert ((hits == 0) | (hits == shots)).all()
        assert torch.equal(support.passed_over.number, (support.reviewed - hits).clamp(max=32))
    assert kinds == {(False, False), (False, True), (True, True)}


@pytest.mark.parametrize("spread", [0.1, 2.0, 5.0])
def test_an_offset_gives_the_background_the_reviewed_rate(spread):
    logits = torch.randn(2000, 3, generator=torch.Generator().manual_seed(0)) * spread
    rates = torch.tensor([0.002, 0.05, 0.6])
    found = (logits + offset_for(logits, rates.logit())).sigmoid().mean(0)
    torch.testing.assert_close(found, rates, rtol=0.15, atol=0)


def test_whitening_divides_by_the_covariance_plus_a_ridge(folds):
    space, ridge = folds[0].space, torch.tensor(0.7)
    background = space.split(space.background)[PAST]
    matrix = background.T @ background / len(background) + ridge * torch.eye(background.shape[1])
    whitened = space.whiten(background[:4], PAST, ridge)
    ratios = whitened @ matrix / background[:4]
    torch.testing.assert_close(ratios, ratios.median().expand_as(ratios), rtol=0.02, atol=0)
    squares = space.whitened_square(background[:4], PAST, ridge)
    torch.testing.assert_close(squares, (whitened * background[:4]).sum(1), rtol=1e-3, atol=0)


def test_the_seed_decides_the_model(request, hasty):
    threads = torch.get_num_threads()
    request.addfinalizer(lambda: torch.set_num_threads(threads))
    torch.set_num_threads(max(2, threads))  # one thread could not race
    first, again, other = (world.train(seed, recipe=TINY).fingerprint for seed in (1, 1, 2))
    assert first == again != other


def test_the_least_data_that_is_accepted_trains():
    groups = [world.PAST[n : n + 2] for n in range(0, 20, 2)]
    rows = [(world.vector(*group, seed=i), group) for group in groups for i in range(10)]
    tagger = Tagger(metatrain([Dataset.from_rows(rows, world.WIDTH)], recipe=TINY))
    assert {tag.label for tag in tagger.tag([world.vector(*groups[0])])[0].tags} == set(groups[0])


def test_too_little_data_says_what_is_lacking():
    blanks = [([0.0] * world.WIDTH, world.PAST)] * 100
    data = Dataset.from_rows([*world.training_rows(50), *blanks], world.WIDTH)
    with pytest.raises(SinError, match=r"found 50 items.*builtin"):
        metatrain([data])


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU on this machine")
def test_a_model_trained_on_cuda_learns_a_new_label():
    tagger = Tagger(world.train(device="cuda"), past_labels=False)
    tagger.teach("comet", world.vectors("comet", 5))
    results = tagger.tag([world.vector("comet", seed=99), world.vector("apple")])
    assert [bool(result.tags) for result in results] == [True, False]


def tagged_after_teaching(model):
    tagger = Tagger(model)
    tagger.teach("comet", world.vectors("comet", 5))
    results = tagger.tag([world.vector(subject, seed=99) for subject in ["comet", *world.PAST]])
    return [[tag.label for tag in result.tags] for result in results]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU on this machine")
def test_a_model_trained_on_cuda_tags_as_one_from_the_cpu(feature_model):
    assert tagged_after_teaching(world.train(device="cuda")) == tagged_after_teaching(feature_model)


def test_a_model_trained_in_a_gpus_mixed_precision_tags_alike(feature_model, monkeypatch):
    monkeypatch.setattr(
        "sin.models.paper.extractor.mixed_precision",
        lambda _: torch.autocast("cpu"),
    )
    model = world.train()
    assert model.fingerprint != feature_model.fingerprint
    assert tagged_after_teaching(model) == tagged_after_teaching(feature_model)
