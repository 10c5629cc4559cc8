from dataclasses import replace

import pytest
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from sin import SinError, Tagger
from sin.data.dataset import Dataset
from sin.encoders.features import FeatureEncoder
from sin.network.learner import MetaLearner
from sin.network.tensors import Linear
from sin.progress import untracked
from sin.training.corpus import encode_corpus
from sin.training.folds import _plans, build_folds
from sin.training.meta import _loss, train_learner
from sin.training.pipeline import metatrain
from sin.training.tasks import sample_task
from tests import world

TINY = replace(world.QUICK, meta_steps=4, threshold_tasks=2)


@pytest.fixture(scope="module")
def corpus(text_model):
    data = Dataset.from_rows(world.training_rows(), world.WIDTH)
    encoder = FeatureEncoder(world.WIDTH, torch.device("cpu"))
    return encode_corpus([data], encoder, text_model.encoder, untracked)


@pytest.fixture(scope="module")
def folds(corpus):
    torch.manual_seed(0)
    return build_folds(corpus, world.QUICK, untracked)


def test_each_label_is_new_in_one_fold_and_no_query_is_taught_or_fitted(corpus, folds):
    plans = list(_plans(corpus, world.QUICK))
    assert sum(new.int() for new, *_ in plans).tolist() == [1] * len(world.PAST)
    for _, fitted, background, teachers, queries in plans:
        assert not torch.isin(queries, torch.cat([fitted, teachers, background])).any()
        assert not torch.isin(background, fitted).any()
    for fold in folds:
        extractor = fold.space.extractor
        assert (extractor.label_vectors(fold.names) @ extractor.past_vectors.T).max() < 0.9


def test_meta_training_lowers_the_loss_on_fresh_tasks(folds):
    def loss(learner):
        torch.manual_seed(1)
        tasks = (sample_task(folds[0], learner.inference, world.QUICK) for _ in range(10))
        total = 0.0
        for task in tasks:
            heads = learner(folds[0].space, task.background, task.support)
            total += _loss(heads.logits(task.queries, task.mentions), task.truth).item()
        return total

    learner = MetaLearner(384)
    before = loss(learner)
    train_learner(learner, folds, replace(world.QUICK, meta_steps=30), untracked)
    assert loss(learner) < before
    assert learner.inference.mix.abs().sum() > 0
    for step in (learner.fit.step, learner.correct.step):
        assert (step.log_size != MetaLearner(384).fit.step.log_size).all()


def test_the_written_out_gradient_is_that_of_the_cross_entropy(folds):
    torch.manual_seed(0)
    learner = MetaLearner(384).requires_grad_(False)
    task = sample_task(folds[0], learner.inference, world.QUICK)
    shots, background = task.support.positives, task.background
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


def test_the_seed_decides_the_model():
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
