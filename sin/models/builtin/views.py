"""The ways in which a label's names and shots can score an item.

Dense views are directions for the item's vector and its neighbourhood's. A probe is a direction
for the item's parts, of which the best counts. Word views weigh the terms that the item holds.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from sin.models.builtin.background import Background, duplicate_penalty, unit
from sin.models.builtin.items import Terms, WhitenedItems, best_of

DENSE, PROBES, WORDS = 10, 1, 2
SIZES = DENSE, PROBES, WORDS
VIEWS = sum(SIZES)
NAME, BASE, NAME_WORDS = 1, 2, DENSE + PROBES  # indices of views; BASE is the best one alone
FLOORS = (*[2e-3] * (DENSE + PROBES), *[1.0] * WORDS)  # the least spread of each view
_FOLDS = 5
_NAME_SHARE = 0.6  # beside the shots' mean, where one direction holds both
_FEEDBACK = (1.5, 0.5)  # how narrowly the background's best items are picked
_ALIGNMENT = 15.0  # how sharply a shot's parts are weighed
_NAME_IN_ALIGNMENT, _NAME_IN_PROBE = 0.7, 0.5
_REFERENCES = 20  # shots that the parts are aligned with
_MOST_TERMS = 64  # beside the names'


class Views(NamedTuple):
    """One label's views, before they are standardised."""

    dense: Tensor  # (DENSE, 2 * width)
    probes: Tensor  # (PROBES, width)
    terms: Terms
    words: Tensor  # (terms, WORDS)
    held_out: Tensor  # (shots, VIEWS): each shot's scores, from views made without it
    unseen: Tensor  # (background,): logits that leave the shots' own copies out


def make_views(background: Background, names: WhitenedItems, shots: WhitenedItems) -> Views:
    """Build one label's views from its names and its shots, which are its positive examples.

    `names` are the label's present and former ones. Each counts as far as the shots agree with it.
    """
    count, device = len(shots), shots.vectors.device
    # Everything is made for several sets of shots: first all, then all but each fold.
    fold = torch.arange(count, device=device) % _FOLDS + 1
    kept = (torch.arange(min(count, _FOLDS) + 1, device=device)[:, None] != fold).float()
    means = kept / kept.sum(1, keepdim=True).clamp(min=1) @ shots.vectors
    mean, around = means.chunk(2, dim=1)
    trust = (mean @ names.whitened.T * (4 / background.spread)).softmax(1)
    unseen = (
        duplicate_penalty((shots.whitened @ background.whitened.T).clamp(max=0.99))
        .sum(0)
        .clamp(min=-20)
    )

    dense = _dense(background, mean, around, trust @ names.whitened, unseen)
    probes = _probes(shots, kept, unit(trust @ unit(_sums(names.parts.T, names.counts).T)))
    terms, words = _words(background, names, shots, kept, trust)
    holds = torch.from_numpy(shots.term_matrix(terms).toarray()).to(device)
    scores = [
        shots.vectors @ dense.flatten(0, 1).T,
        shots.best_parts(probes.flatten(0, 1)),
        holds @ words.flatten(0, 1).T,
    ]
    each = [x.view(count, len(kept), size) for x, size in zip(scores, SIZES, strict=True)]
    held_out = torch.cat(each, dim=2)[torch.arange(count, device=device), fold]
    return Views(dense[0], probes[0], terms, words[0].T, held_out, unseen)


def scores_of(views: Sequence[Views], items: WhitenedItems) -> Tensor:
    """Score items by every view of every label: (labels, items, VIEWS)."""
    shape = len(items), len(views)
    dense = items.vectors @ torch.cat([x.dense for x in views]).T
    parts = items.best_parts(torch.cat([x.probes for x in views]))
    words = np.stack([items.term_matrix(x.terms) @ x.words.cpu().numpy() for x in views], axis=1)
    scores = dense.view(*shape, DENSE), parts.view(*shape, PROBES), torch.tensor(words).to(dense)
    return torch.cat([x.transpose(0, 1) for x in scores], dim=2)


def _dense(
    background: Background, mean: Tensor, around: Tensor, name: Tensor, unseen: Tensor
) -> Tensor:
    """Build the dense views for each set of shots: (sets, DENSE, 2 * width)."""
    both, stream = unit(mean + _NAME_SHARE * name), background.whitened
    near = both @ stream.T / background.spread
    shares = torch.stack([(near * x + unseen).softmax(1) for x in _FEEDBACK], dim=1)
    feedback = ((shares - unseen.softmax(0)) @ stream).unbind(1)
    # The covariance favours what is broad in the stream, and its inverse what is peculiar.
    broad, peculiar = mean @ background.covariance / background.spread, mean @ background.precision
    # Where names say nothing, their two views go to more of what is peculiar.
    names = (name, name) if background.named else (around @ background.precision, peculiar)
    on_own = unit(torch.stack([mean, names[0], both, *feedback, broad, peculiar], dim=1))
    on_around = unit(torch.stack([mean, names[1], around], dim=1))
    width = name.shape[1]
    return torch.cat([pad(on_own, (0, width)), pad(on_around, (width, 0))], dim=1)


def _probes(shots: WhitenedItems, kept: Tensor, name: Tensor) -> Tensor:
    """Find what the shots' parts share with each other and the name: (sets, PROBES, width)."""
    if not len(shots):
        return name[:, None]
    owners, references = torch.repeat_interleave(shots.counts), shots.span(0, _REFERENCES)
    best = best_of(references.parts @ shots.parts.T, references.counts)  # (references, parts)
    others = (torch.arange(len(references), device=owners.device)[:, None] != owners).float()
    voters = kept[:, : len(references)]
    shared = voters @ (best * others) / (voters @ others).clamp(min=1)
    weights = (_ALIGNMENT * (shared + _NAME_IN_ALIGNMENT * name @ shots.parts.T)).exp()
    probe = weights * (kept / _sums(weights, shots.counts))[:, owners] @ shots.parts
    return unit(unit(probe) + _NAME_IN_PROBE * name)[:, None]


def _sums(values: Tensor, counts: Tensor) -> Tensor:
    """Add up each item's parts: (rows, parts) -> (rows, items)."""
    sums = values.new_zeros(len(values), len(counts))
    return sums.index_add_(1, torch.repeat_interleave(counts), values)


def _words(
    background: Background, names: WhitenedItems, shots: WhitenedItems, kept: Tensor, trust: Tensor
) -> tuple[Terms, Tensor]:
    """Pick terms, and weigh them as the name's and as the shots': (sets, WORDS, terms)."""
    named = np.unique(np.concatenate(names.terms))
    terms = np.unique(np.concatenate([named, *shots.terms]))
    rates = (background.items.term_matrix(terms).sum(0) + 1.0) / (len(background.items) + 1)
    uses = shots.term_matrix(terms).tocsc()
    keep = np.isin(terms, named)
    keep[np.argsort(uses.sum(0) ** 2 * np.log(rates), kind="stable")[:_MOST_TERMS]] = True
    terms, usual = terms[keep], torch.from_numpy(rates[keep]).to(kept)
    counts = kept @ torch.from_numpy(uses[:, keep].toarray()).to(kept)
    in_name = torch.from_numpy(np.stack([np.isin(terms, x) for x in names.terms])).to(kept)
    borne_out = in_name * (-usual.log() * (counts + 0.5))[:, None]  # (sets, names, terms)
    shares = borne_out / borne_out.sum(2, keepdim=True).clamp(min=1e-6)
    lift = (counts / (kept.sum(1, keepdim=True) + 1) - usual).clamp(min=0)
    of_shots = lift * -usual.log() * counts / (counts + 2)
    return terms, torch.stack([3 * (trust[..., None] * shares).sum(1), of_shots], dim=1)
