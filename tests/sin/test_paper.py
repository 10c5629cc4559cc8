"""SIN as published, equation by equation, on cases small enough to work out on paper."""

import math

import numpy as np
import pytest
import torch
from torch import nn
from torch.func import functional_call

from sin.models.paper import network as paper
from sin.models.paper.baselines import Am3, Maml, ProtoNet
from sin.models.paper.episode import Episode, adapted
from sin.models.paper.extractor import PastLabelData, train_papers_extractor
from sin.models.paper.network import Inference, PaperSin, Thresholded
from sin.models.paper.training import Schedule, meta_train
from sin.progress import untracked
from tests import world

PAST = torch.tensor([[1.0, 0.0], [0.0, 1.0], [1.0, 1.0]])
NEW = torch.tensor([[1.0, 0.0], [1.0, 2.0]])
ITEM = torch.tensor([[3.0, 4.0]])
ALL, FIRST_TWO = torch.ones(3), torch.tensor([1.0, 1.0, 0.0])


def set_perceptron(perceptron, first, second, bias=(0.0, 0.0)):
    """x -> second @ relu(first @ x) + bias, on two of its hidden units."""
    for parameter in perceptron.parameters():
        nn.init.zeros_(parameter)
    perceptron[0].weight.data[:2] = torch.tensor(first)
    perceptron[-1].weight.data[:, :2] = torch.tensor(second)
    perceptron[-1].bias.data[:] = torch.tensor(bias)


def inference(levels, l2=True):
    network = Inference(PAST, levels, l2).eval()
    if "feature" in levels:  # (3, 4) -> relu(7, -1) = (7, 0) -> (7, 14) + (-2, -2) = (5, 12)
        transform = network.levels["feature"].transform
        set_perceptron(transform, [[1.0, 1.0], [1.0, -1.0]], [[1.0, 5.0], [2.0, 5.0]], (-2.0, -2.0))
    if "label" in levels:
        network.levels["label"].correlation.weight.data = torch.tensor([[1.0, 2, 3], [0, -1, 1]])
    if "attention" in levels:  # the query of (3, 4) is (ln 3, 0), whose sigmoids are 3/4, 1/2, 3/4
        level = network.levels["attention"]
        level.query.weight.data = torch.tensor([[math.log(3) / 3, 0], [0, 0]]) * paper.TEMPERATURE
        set_perceptron(level.transform, [[1.0, 0.0], [0.0, 1.0]], [[2.0, 0.0], [0.0, -1.0]])
    return network


def logits(levels, visible=ALL, l2=True):
    return inference(levels, l2)(ITEM, NEW, visible)[0].tolist()


def test_equation_1_the_feature_level():
    assert logits(["feature"]) == pytest.approx([5 / 13, 29 / 13])
    assert logits(["feature"], l2=False) == pytest.approx([5, 29])


def test_equation_2_the_label_level():
    # The past logits are (3, 4, 7), which the matrix takes to (32, 3).
    assert logits(["label"]) == pytest.approx([32 / 74**0.5, 38 / 74**0.5])
    assert logits(["label"], l2=False) == pytest.approx([32, 38])
    # Without the third past label they are (3, 4, 0) / 5, and give (11, -4) / 5.
    assert logits(["label"], FIRST_TWO) == pytest.approx([11 / 5, 3 / 5])


def test_equation_9_the_attention():
    attend = inference(["attention"]).levels["attention"].attend
    assert attend(ITEM, ALL)[0].tolist() == pytest.approx([6 / 8, 5 / 8])
    assert attend(ITEM, FIRST_TWO)[0].tolist() == pytest.approx([3 / 5, 2 / 5])


def test_equation_3_the_attention_level():
    # (6, 5) / sqrt(61) is transformed to (12, -5) / sqrt(61).
    assert logits(["attention"]) == pytest.approx([12 / 61**0.5, 2 / 61**0.5], abs=1e-6)
    assert logits(["attention"], l2=False) == pytest.approx([12 / 8, 2 / 8], abs=1e-6)


def test_equation_4_the_convex_mix():
    network = inference(paper.LEVELS)
    network.mix.data = torch.tensor([1.0, 2.0, 5.0]).log()
    first = 1 / 8 * 5 / 13 + 2 / 8 * 32 / 74**0.5 + 5 / 8 * 12 / 61**0.5
    assert network(ITEM, NEW, ALL)[0, 0].item() == pytest.approx(first)


def test_equation_5_the_threshold_loss():
    margins, truth = torch.tensor([[0.0, math.log(3)]]), torch.tensor([[1.0, 0.0]])
    loss = Thresholded(PaperSin(PAST), 2, 2).loss(margins, truth)
    assert loss.item() == pytest.approx(math.log(math.cosh(1 / 2) * math.cosh(3 / 4)))


def test_equation_10_the_inner_step():
    # At zero weights p = 1/2, so the gradient is (1/2 - 1) * (3, 4), and a step of 2 gives (3, 4).
    linear = nn.Linear(2, 1, bias=False)
    nn.init.zeros_(linear.weight)
    stepped = adapted(linear, lambda x: nn.functional.softplus(-x).sum(), (ITEM,), rate=2.0)
    assert stepped(torch.tensor([[1.0, 1.0]])).item() == pytest.approx(7)
    assert not linear.weight.any()


def episode(dtype=torch.float32):
    generator = torch.Generator().manual_seed(0)
    support, queries = torch.randn(2, 4, 2, generator=generator).to(dtype)
    truth = torch.tensor([[1, 0], [0, 1], [1, 1], [0, 0]], dtype=dtype)
    return Episode(support, truth, queries, NEW.to(dtype), FIRST_TWO.to(dtype))


def without_dropout(network):
    for module in network.modules():
        if isinstance(module, nn.Dropout):
            module.p = 0.0
    return network.double()


@pytest.mark.parametrize("kind", ["sin", "threshold", "maml"])
def test_equation_11_the_outer_gradient_is_of_second_order(kind):
    torch.manual_seed(0)
    sin, task = without_dropout(PaperSin(PAST)), episode(torch.float64)
    others = {"threshold": lambda: Thresholded(sin, 2, 2), "maml": lambda: Maml(2, 2)}
    network = without_dropout(others.get(kind, lambda: sin)())
    parameters = dict(network.named_parameters())
    direction = {name: torch.randn_like(value) for name, value in parameters.items()}

    def loss(distance):
        moved = {name: value + distance * direction[name] for name, value in parameters.items()}
        return network.loss(functional_call(network, moved, (task,)), task.truth)

    def slope():
        gradients = torch.autograd.grad(loss(0.0), list(parameters.values()))
        return sum((g * d).sum() for g, d in zip(gradients, direction.values(), strict=True)).item()

    network.train()
    numerical = (loss(1e-7) - loss(-1e-7)).item() / 2e-7
    assert slope() == pytest.approx(numerical, rel=1e-5)
    network.eval()  # the inner step leaves the graph, which is first-order MAML
    assert slope() != pytest.approx(numerical, rel=1e-3)


def test_the_threshold_is_trained_with_the_inference_frozen():
    sin, task = PaperSin(PAST), episode()
    network = Thresholded(sin, 2, 2)
    before = [nn.utils.parameters_to_vector(n.parameters()) for n in (sin, network)]
    tasks = iter(lambda: (task, task.truth), None)
    meta_train(network, tasks, lambda _: 1.0, Schedule(1, 4), untracked, "")
    after = [nn.utils.parameters_to_vector(n.parameters()) for n in (sin, network)]
    assert [torch.equal(*pair) for pair in zip(before, after, strict=True)] == [True, False]


def test_training_keeps_its_best_epoch_and_ends_when_patience_runs_out():
    network, task, merits, seen = Maml(2, 2), episode(), iter([1, 3, 2, 2, 9]), []

    def merit(network):
        seen.append(nn.utils.parameters_to_vector(network.parameters()))
        return next(merits)

    tasks = iter(lambda: (task, task.truth), None)
    meta_train(network, tasks, merit, Schedule(100, 4, patience=2), untracked, "")
    kept = nn.utils.parameters_to_vector(network.parameters())
    assert [torch.equal(kept, weights) for weights in seen] == [False, True, False, False]


def test_the_extractor_learns_against_fixed_vectors_and_has_no_bias():
    torch.manual_seed(0)
    inputs, vectors = torch.eye(3).repeat(20, 1), torch.randn(3, 8)
    extractor = train_papers_extractor(
        PastLabelData(inputs, inputs > 0), vectors.clone(), world.QUICK, untracked
    )
    assert torch.equal(extractor(inputs), extractor.features(inputs) @ vectors.T)
    assert torch.equal(extractor(inputs) > 0, inputs > 0)


def test_prototypes():
    support, truth = torch.tensor([[2.0, 0], [4, 0], [0, 1]]), torch.tensor([[1.0], [1], [0]])
    task = Episode(support, truth, ITEM, torch.tensor([[3.0, 8.0]]), ALL)
    found = []
    for network in (ProtoNet(2), Am3(2)):
        for parameter in network.parameters():
            nn.init.zeros_(parameter)
        found.append(network(task).item() * 2**0.5)
    # The item is 18 from the prototype without the label, and 16 from (3, 0). AM3 moves that
    # prototype halfway to the name, onto the item.
    np.testing.assert_allclose(found, [18 - 16, 18 - 0], rtol=1e-5)


def test_without_l2_the_label_level_has_one_scale_and_keeps_each_items_own_length():
    network = PaperSin(PAST, ["label"], l2=False)
    network.inference = inference(["label"], l2=False)
    items = torch.cat([ITEM, 3 * ITEM])
    found = network.scaled_to(items).inference(items, NEW, ALL)[:, 0]
    assert found.tolist() == pytest.approx([16 / 74**0.5, 48 / 74**0.5])
