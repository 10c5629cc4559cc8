"""Training the extractor on the past labels."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from sin.network.extractor import Extractor
from sin.progress import Track
from sin.training.recipe import Recipe

_BATCH = 128
_FEWEST_STEPS = 300


def train_extractor(
    inputs: Tensor, truth: Tensor, names: Tensor, recipe: Recipe, track: Track, title: str
) -> Extractor:
    """(items, inputs), (items, past) and (past, label_width) -> a frozen extractor."""
    extractor = Extractor.for_names(inputs.shape[1], recipe.hidden, names)
    extractor.past_bias.data = truth.float().mean(0).logit(eps=1e-4)
    batches = -(-len(inputs) // _BATCH)
    epochs = max(recipe.epochs, _FEWEST_STEPS // batches)
    optimiser = torch.optim.AdamW(extractor.parameters(), weight_decay=0.01, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, max_lr=3e-3, total_steps=epochs * batches, pct_start=0.1
    )
    for _ in track(range(epochs), title):
        for rows in torch.randperm(len(inputs)).split(_BATCH):
            _, logits = extractor(inputs[rows])
            loss = binary_cross_entropy_with_logits(logits, truth[rows].float())
            optimiser.zero_grad()
            (loss * truth.shape[1]).backward()
            optimiser.step()
            schedule.step()
    return extractor.requires_grad_(False).eval()
