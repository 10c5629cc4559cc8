"""MGIMN against its equations, and retrieval-then-classify against MGIMN."""

import math

import pytest
import torch

from sin import SinError
from sin.defaults import BERT_TINY
from sin.encoders.text import TextEncoder
from sin.evaluation.request import MGIMN
from sin.models.mgimn.matcher import Matcher
from sin.models.mgimn.rtc import CANDIDATES, Bm25, Reranker
from sin.models.mgimn.training import check_single_label, train_matcher
from sin.models.sampling import seeded
from sin.progress import untracked
from tests import world

METHODS = [*MGIMN, "proto", "matching"]
QUERIES = ["Is that a comet?", "My violin is out of tune again, and I have a concert", "pepper"]


@pytest.fixture(scope="module")
def encoder():
    return TextEncoder(BERT_TINY, torch.device("cpu"))


def untrained(method, encoder):
    with seeded(0):
        return Matcher(method, encoder).requires_grad_(False)


def shots(matcher, subjects):
    """Classes of one to four shots."""
    return [matcher.tokens(world.texts(x, 1 + n % 4))[0] for n, x in enumerate(subjects)]


def by_the_equations(network, query, classes):
    """One (length, width) query against lists of such shots, a pair at a time."""

    def align(a, b):
        return (network.key(a) @ network.key(b).T).softmax(1) @ b

    def contrast(a, b):
        return torch.cat([a, b, (a - b).abs(), a * b], dim=-1)

    def pool(rows):
        return torch.cat([rows.amax(0), rows.mean(0)])

    def fuse(text, contexts):
        views = [
            level.share(level.fuse(contrast(text, align(text, contexts[name]))))
            for name, level in network.levels.items()
        ]
        return pool(sum(views).relu() if views else text)

    logits, episode = [], torch.cat([shot for members in classes for shot in members])
    for members in classes:
        shared = {"by_class": torch.cat(members), "by_episode": episode}
        pairs = (
            (fuse(query, shared | {"by_instance": x}), fuse(x, shared | {"by_instance": query}))
            for x in members
        )
        matches = torch.stack([network.compare(contrast(*pair)) for pair in pairs])
        logits.append(network.predict(pool(matches)))
    return torch.cat(logits)


@pytest.mark.parametrize("method", MGIMN)
def test_the_packed_network_computes_the_published_equations(encoder, method):
    matcher = untrained(method, encoder)
    classes, (queries, _) = shots(matcher, world.NEW), matcher.tokens(QUERIES)
    states = [[encoder.states([shot]).states[0] for shot in members] for members in classes]
    expected = [
        by_the_equations(matcher.network, encoder.states([query]).states[0], states)
        for query in queries
    ]
    torch.testing.assert_close(matcher(classes, queries), torch.stack(expected), atol=1e-4, rtol=0)


def test_each_ablation_lacks_its_level(encoder):
    levels = [{name[3:] for name in untrained(x, encoder).network.levels} for x in MGIMN]
    assert [levels[0] - each for each in levels[1:]] == [
        {"episode"},
        {"class"},
        {"instance"},
        {"episode", "class", "instance"},
    ]


@pytest.mark.parametrize("method", METHODS)
def test_neither_other_queries_nor_the_order_of_classes_and_shots_matter(encoder, method):
    matcher = untrained(method, encoder)
    classes, (queries, _) = shots(matcher, world.NEW), matcher.tokens(QUERIES)
    reversed_ = matcher([members[::-1] for members in classes[::-1]], queries[:1]).flip(1)
    torch.testing.assert_close(reversed_, matcher(classes, queries)[:1], atol=1e-4, rtol=0)


def test_a_frozen_matcher_trains_on_the_logits_that_it_serves(encoder):
    matcher = untrained("mgimn-frozen", encoder)
    classes, (queries, _) = shots(matcher, world.NEW), matcher.tokens(QUERIES)
    names = encoder.encode_names(world.NEW)
    sums = names + torch.stack([matcher.embed(members).sum(0) for members in classes])
    served, _ = Reranker(matcher, classes, torch.nn.functional.normalize(sums)).logits(queries)
    torch.testing.assert_close(matcher(classes, queries, names), served, atol=1e-4, rtol=0)


def reranked(matcher, classes, queries, ranking=None):
    sums = torch.stack([matcher.embed(members).sum(0) for members in classes])
    prototypes = torch.nn.functional.normalize(sums)
    return Reranker(matcher, classes, prototypes).logits(queries, ranking)[0]


def test_rtc_is_mgimn_up_to_ten_classes_and_keeps_ten_of_more(encoder):
    matcher = untrained("mgimn", encoder)
    classes, (queries, _) = shots(matcher, world.NEW + world.PAST), matcher.tokens(QUERIES)
    few = classes[:CANDIDATES]
    found, expected = reranked(matcher, few, queries), matcher(few, queries)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)
    assert reranked(matcher, classes, queries).isfinite().sum(1).tolist() == [CANDIDATES] * 3
    ranking = torch.arange(len(classes)).expand(3, -1)
    assert reranked(matcher, classes, queries, ranking)[:, -CANDIDATES:].isfinite().all()


def test_bm25_weighs_rare_words_and_short_classes_most():
    scores = Bm25([["red apple"], ["red red", "big box"]]).scores(["Apple", "red", "unknown"])
    apple = math.log(2) * 2.2 / (1 + 1.2 * (0.25 + 0.75 * 2 / 3))
    red = [math.log(1.2) * n * 2.2 / (n + 1.2 * (0.25 + 0.5 * n)) for n in (1, 2)]
    assert scores.flatten().tolist() == pytest.approx([apple, 0, *red, 0, 0])


@pytest.mark.parametrize("method", ["mgimn", "proto", "matching"])
def test_training_carries_over_to_new_classes_and_leaves_the_given_encoder_alone(encoder, method):
    before = encoder.encode(QUERIES)[0]
    past, validation = ([world.text_data(x)] for x in (world.PAST[:18], world.PAST[18:]))
    matcher = train_matcher(method, encoder, past, validation, world.BRIEF, 0, untracked)
    classes = [matcher.tokens(world.texts(subject, 5))[0] for subject in world.NEW]
    queries, _ = matcher.tokens([world.texts(subject)[-1] for subject in world.NEW])
    assert matcher(classes, queries).argmax(1).tolist() == [0, 1, 2, 3]
    assert torch.equal(encoder.encode(QUERIES)[0], before)
    assert not torch.equal(matcher.encoder.encode(QUERIES)[0], before)


def test_data_that_mgimn_cannot_train_on_is_refused_with_a_remedy():
    with pytest.raises(SinError, match="holds features: use sin"):
        check_single_label(world.benchmark(50).train, "rows.csv")
    with pytest.raises(SinError, match=r"1 items of rows\.csv have more"):
        check_single_label(world.Dataset.from_rows([("a", ["x", "y"]), ("b", ["x"])]), "rows.csv")
