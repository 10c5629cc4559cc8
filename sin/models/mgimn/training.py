"""Episodic training of MGIMN, with early stopping on classes that it does not train on."""

import copy
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

from sin.data.dataset import Dataset, LabelSplit, split_labels
from sin.encoders import SentenceEncoder
from sin.errors import SinError
from sin.folder import Config
from sin.models.mgimn.matcher import SHOTS, Matcher, Window
from sin.models.mgimn.model import MatchingModel
from sin.models.mgimn.rtc import CANDIDATES
from sin.models.sampling import seeded
from sin.models.training_data import check_enough, trainable
from sin.progress import Track

log = logging.getLogger(__name__)

FEWEST_CLASSES = 2  # to train on, and to validate on
_AVERAGING = 0.005  # the least share of the latest weights
_QUERIES = 5  # of each class in a validation episode


@dataclass(frozen=True)
class MatcherRecipe:
    """The sizes and learning rates of a matcher's training."""

    ways: int = 10
    queries: int = 2  # of each class in a training episode
    steps: int = 2000
    check_every: int = 100
    patience: int = 4  # checks without a better one
    validation_episodes: int = 40
    encoder_rate: float = 3e-5
    network_rate: float = 1e-4

    def for_baselines(self) -> "MatcherRecipe":
        """Return the settings that suit the baselines: larger episodes and higher rates."""
        return replace(self, ways=2 * self.ways, queries=5, encoder_rate=1e-4, network_rate=1e-3)


class _Episode(NamedTuple):
    classes: list[list[Window]]
    queries: list[Window]
    answers: list[int]
    names: Tensor | None  # (classes, width), for a matcher that corrects the retriever

    def logits(self, matcher: Matcher) -> Tensor:
        return matcher(self.classes, self.queries, self.names)


class _Domain:
    """The classes of one data set that have a shot and a query to give."""

    def __init__(self, data: Dataset, matcher: Matcher) -> None:
        columns = np.flatnonzero(data.truth.sum(0) >= 2).tolist()
        if len(columns) < FEWEST_CLASSES:
            raise SinError(
                f"training a matcher needs {FEWEST_CLASSES} past and {FEWEST_CLASSES} validation "
                "labels with 2 training items each: label more items, or use --model builtin"
            )
        used = np.flatnonzero(data.truth[:, columns].any(1)).tolist()
        windows, _ = matcher.tokens([data.contents[row] for row in used])
        self._windows = dict(zip(used, windows, strict=True))
        self._members = [np.flatnonzero(data.truth[:, column]) for column in columns]
        self._names, self._similarity = None, None
        if matcher.frozen:
            self._names = matcher.encoder.encode_names([data.labels[column] for column in columns])
            # A re-ranker only ever meets classes that resemble each other.
            samples = ([self._windows[row] for row in rows[:20]] for rows in self._members)
            means = normalize(torch.stack([matcher.embed(x).mean(0) for x in samples]), dim=1)
            self._similarity = (means @ means.T).cpu().numpy()

    def episode(self, ways: int, queries: int, rng: np.random.Generator) -> _Episode:
        """Sample `ways` classes, with shots and up to `queries` queries for each."""
        chosen = rng.permutation(len(self._members))[:ways]
        if self._similarity is not None:
            chosen = np.argsort(-self._similarity[chosen[0]])[:ways]
        shots = min(SHOTS, max(int(np.median([len(self._members[c]) for c in chosen])) - 2, 1))
        episode = _Episode([], [], [], None if self._names is None else self._names[chosen])
        for answer, column in enumerate(chosen):
            rows = self._members[column]
            drawn = rng.choice(rows, min(len(rows), shots + queries), replace=False)
            texts, cut = [self._windows[row] for row in drawn], min(shots, len(drawn) - 1)
            episode.classes.append(list(texts[:cut]))
            episode.queries.extend(texts[cut:])
            episode.answers.extend([answer] * len(texts[cut:]))
        return episode


def check_single_label(data: Dataset, name: str) -> None:
    """Refuse data that is not text with one label an item."""
    if data.width is not None:
        raise SinError(f"MGIMN matches the words of texts, and {name} holds features: use sin")
    if not data.single_label:
        count = int((data.truth.sum(1) > 1).sum())
        raise SinError(
            f"MGIMN needs one label an item, and {count} items of {name} have more: use sin, or "
            "--label-separator none if the names hold commas"
        )


def train_matcher(
    method: str,
    encoder: SentenceEncoder,
    past: Sequence[Dataset],
    validation: Sequence[Dataset],
    regimen: MatcherRecipe,
    seed: int,
    track: Track,
) -> Matcher:
    """Train a matcher on episodes of `past`, keeping the best one on `validation`.

    Each data set is a domain, and an episode stays within one. `encoder` is not changed.
    """
    rng = np.random.default_rng(seed)
    regimen = regimen if method.startswith("mgimn") else regimen.for_baselines()
    with seeded(seed):
        matcher = Matcher(method, copy.deepcopy(encoder))
        domains, held_out = ([_Domain(x, matcher) for x in part] for part in (past, validation))
        checks = [
            held_out[index % len(held_out)].episode(CANDIDATES, _QUERIES, rng)
            for index in range(regimen.validation_episodes)
        ]
        optimiser = _optimiser(matcher, regimen)
        # What is validated and kept is a moving average of the weights, which generalises better.
        average = copy.deepcopy(matcher).requires_grad_(False)
        moving = list(zip(average.parameters(), matcher.parameters(), strict=True))
        matcher.train()
        best, best_round, kept = -1.0, 0, {}
        for round_ in track(range(regimen.steps // regimen.check_every), f"Training {method}"):
            for step in range(regimen.check_every):
                episode = domains[step % len(domains)].episode(regimen.ways, regimen.queries, rng)
                logits = episode.logits(matcher)
                optimiser.zero_grad()
                cross_entropy(logits, torch.tensor(episode.answers).to(logits.device)).backward()
                torch.nn.utils.clip_grad_norm_(matcher.parameters(), 5.0)
                optimiser.step()
                share = max(_AVERAGING, 4 / (round_ * regimen.check_every + step + 4))
                for mean, weight in moving:
                    mean.lerp_(weight.detach(), share)
            accuracy = _accuracy(average, checks)
            log.debug("%s, round %d: validation accuracy %.4f", method, round_ + 1, accuracy)
            if accuracy > best:
                best, best_round, kept = accuracy, round_, copy.deepcopy(average.state_dict())
            elif round_ - best_round >= regimen.patience:
                break
    steps = (best_round + 1) * regimen.check_every
    log.info("%s: %.1f%% right on validation labels after %d episodes", method, 100 * best, steps)
    average.load_state_dict(kept)
    return average


def _optimiser(matcher: Matcher, regimen: MatcherRecipe) -> torch.optim.Optimizer:
    named = list(matcher.requires_grad_(True).named_parameters())
    encoder = [weights for name, weights in named if name.startswith("tuned.")]
    network = [weights for name, weights in named if not name.startswith("tuned.")]
    groups = [
        {"params": network, "lr": regimen.network_rate},
        {"params": encoder, "lr": regimen.encoder_rate},
    ]
    return torch.optim.Adam(groups, fused=True)


@torch.no_grad()
def _accuracy(matcher: Matcher, episodes: Sequence[_Episode]) -> float:
    chosen = torch.cat([episode.logits(matcher).argmax(1) for episode in episodes])
    return float(np.mean(chosen.cpu().numpy() == [x for each in episodes for x in each.answers]))


def train_mgimn(
    method: str,
    encoder: SentenceEncoder,
    domains: Sequence[Dataset],
    *,
    name: str,
    split: LabelSplit | None,
    benchmarks: Sequence[str],
    regimen: MatcherRecipe,
    seed: int,
    track: Track,
) -> MatchingModel:
    """Train a model to serve on the data called `name`.

    If the `domains` are public `benchmarks`, it is a model for any domain, and serves none of
    their labels. Without a `split`, a share of each domain's labels is kept for validation.
    """
    for domain in domains:
        check_single_label(domain, name)
    domains = [trainable(domain, encoder) for domain in domains]
    if split:
        past = [domains[0].with_labels(split.past)]
        validation = [domains[0].with_labels(split.validation)]
    else:
        check_enough(domains)
        splits = [(domain, split_labels(name, domain, seed)) for domain in domains]
        past = [domain.with_labels(labels.past + labels.new) for domain, labels in splits]
        validation = [domain.with_labels(labels.validation) for domain, labels in splits]
    matcher = train_matcher(method, encoder, past, validation, regimen, seed, track)
    served = split.past if split else domains[0].labels
    config = Config(
        method=method,
        encoder=encoder.source,
        encoder_digest=encoder.digest,
        features=None,
        past_labels=[] if benchmarks else list(served),
        split=split,
        trained_on=list(benchmarks),
    )
    return MatchingModel.of(config, matcher, encoder, domains, seed)
