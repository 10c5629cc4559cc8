"""Supervised training on the past labels. `inputs` is (items, inputs), `truth` (items, past)."""

from typing import NamedTuple, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from sin.device import mixed_precision, to_device
from sin.models.past_labels.classifier import Classifier
from sin.models.past_labels.extractor import Extractor
from sin.models.past_labels.training.recipe import Recipe
from sin.progress import Track

Network = TypeVar("Network", bound=nn.Module)

_BATCH = 128
_FEWEST_STEPS = 300


class Past(NamedTuple):
    inputs: Tensor
    truth: Tensor

    @property
    def prior(self) -> Tensor:
        return self.truth.float().mean(0).logit(eps=1e-4)


def train_classifier(past: Past, recipe: Recipe, track: Track, title: str) -> Classifier:
    classifier = Classifier(past.inputs.shape[1], recipe.classifier_hidden, past.truth.shape[1])
    classifier.output.bias.data = past.prior
    return _fit(classifier, past, recipe.classifier_epochs, 0.4, track, title)


def train_extractor(
    past: Past, names: Tensor, recipe: Recipe, track: Track, title: str
) -> Extractor:
    """Against the (past, label_width) encoded names, centred, with a bias for each label."""
    extractor = Extractor(past.inputs.shape[1], recipe.hidden, *names.shape)
    extractor.name_centre = names.mean(0)
    extractor.past_vectors = extractor.label_vectors(names)
    extractor.past_bias.data = past.prior
    return _fit(extractor, past, recipe.epochs, 0.01, track, title)


def train_papers_extractor(past: Past, vectors: Tensor, recipe: Recipe, track: Track) -> Extractor:
    """As published: against the label vectors as they are, with no bias."""
    extractor = Extractor(past.inputs.shape[1], recipe.hidden, *vectors.shape)
    extractor.past_vectors = vectors
    extractor.past_bias.requires_grad_(False)
    return _fit(extractor, past, recipe.epochs, 0.01, track, "The paper's extractor")


def _fit(
    network: Network, past: Past, epochs: int, decay: float, track: Track, title: str
) -> Network:
    """Minimises the cross-entropy, then freezes the network."""
    inputs, truth = past
    network.to(inputs.device)
    batches = -(-len(inputs) // _BATCH)
    epochs = max(epochs, _FEWEST_STEPS // batches)
    groups = [
        {"params": [p for p in network.parameters() if p.dim() == dim], "weight_decay": strength}
        for dim, strength in ((1, 0.0), (2, decay))
    ]
    optimiser = torch.optim.AdamW(groups, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, max_lr=3e-3, total_steps=epochs * batches, pct_start=0.1
    )
    for _ in track(range(epochs), title):
        for rows in to_device(torch.randperm(len(inputs)), inputs.device).split(_BATCH):
            with mixed_precision(inputs.device):
                logits = network(inputs[rows])
            loss = binary_cross_entropy_with_logits(logits.float(), truth[rows].float())
            optimiser.zero_grad()
            (loss * truth.shape[1]).backward()
            optimiser.step()
            schedule.step()
    return network.requires_grad_(False).eval()
