"""From labelled texts of many domains to a model for any domain."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import chain

import torch
from torch import nn

from sin.data.dataset import Dataset
from sin.encoders import SentenceEncoder
from sin.errors import SinError
from sin.folder import Config
from sin.formats import NEWEST_FORMAT
from sin.models.backgrounds import FOR_TEXTS, FOR_VECTORS, LEARNER
from sin.models.builtin.items import EncodedItems
from sin.models.builtin.learner import Learner
from sin.models.builtin.model import KIND, NEAR, BuiltinModel, pack
from sin.models.builtin.training.groups import train_group_scorers
from sin.models.builtin.training.learner import train_learner
from sin.models.builtin.training.recipe import BuiltinRecipe
from sin.models.builtin.training.streams import (
    Domain,
    Stream,
    as_intents,
    as_own_vectors,
    mixed_sample,
    sample_stream,
)
from sin.models.feedback.training import LEAST_RECALL
from sin.models.sampling import seeded
from sin.progress import Track, untracked

# Five vectors with no name often say little, and a higher floor would then flood the stream.
_LEAST_VECTORS_RECALL = 0.1
_ATTEMPTS = 20  # at a stream with a label that is common enough


def train_builtin(
    data: Mapping[str, Dataset],
    encoder: SentenceEncoder,
    recipe: BuiltinRecipe,
    seed: int = 0,
    track: Track = untracked,
) -> BuiltinModel:
    """Meta-train a model for any domain on these data sets.

    It holds one learner for its packaged background, which comes from other streams, and spare
    learners that calibration puts in its place: one for texts, and one for users' own vectors.
    """
    domains = {name: Domain.of(data[name], encoder) for name in track(list(data), "Encoding")}
    trainer = Trainer(domains, recipe, track)
    learners, background = trainer.train(seed)
    config = Config(
        format=NEWEST_FORMAT,
        method=KIND,
        encoder=encoder.source,
        encoder_digest=encoder.digest,
        encoder_revision=encoder.revision,
        features=None,
        past_labels=[],
        trained_on=list(data),
    )
    near = {NEAR: torch.tensor([recipe.near])} if recipe.near else {}
    return BuiltinModel(config, pack(learners, background) | near, encoder)


class Trainer:
    """Trains each learner on streams like those that it will meet.

    A `use` is the prefix of a learner's tensors: `LEARNER`, `FOR_TEXTS` or `FOR_VECTORS`.
    """

    def __init__(self, domains: Mapping[str, Domain], recipe: BuiltinRecipe, track: Track) -> None:
        self._domains, self._recipe, self._track = domains, recipe, track
        self._packaged = {name: x for name, x in domains.items() if name not in recipe.unquoted}
        if len(self._packaged) < 2:
            raise SinError("a model for any domain takes its background from two data sets or more")

    def train(self, seed: int) -> tuple[dict[str, Learner], EncodedItems]:
        """Train all the learners. Return them by their use, and the packaged background."""
        with seeded(seed):
            learners = {use: self.learner(use) for use in (LEARNER, FOR_TEXTS)}
            background = self.background()
        if self._recipe.vectors:
            with seeded(seed + 1):
                learners[FOR_VECTORS] = self.learner(FOR_VECTORS)
        for use, learner in learners.items():
            with seeded(seed + 2):
                learner.referees = self.group_scorers(use, learner)
        return learners, background

    def background(self, without: str = "") -> EncodedItems:
        """Draw a background from the data sets that may be packaged, leaving one out."""
        others = [x for name, x in self._packaged.items() if name != without]
        return mixed_sample(others, self._recipe.background)

    def learner(self, use: str) -> Learner:
        """Train the weights that make heads."""
        recall = _LEAST_VECTORS_RECALL if use == FOR_VECTORS else LEAST_RECALL
        return train_learner(partial(self._streams, use), self._recipe, self._track, recall)

    def group_scorers(self, use: str, learner: Learner) -> nn.ModuleList:
        """Train the weights that let this learner's heads compete in groups."""
        recipe = self._recipe
        # A background from other streams gives no useful pseudo-labels.
        count = 1 if use == LEARNER else recipe.referees
        intents = recipe.intent_streams * (4 if use == FOR_TEXTS else 1)
        made_up = self._streams(use, intents, intents=True)
        streams = chain(self._streams(use, recipe.group_streams), made_up)
        return train_group_scorers(learner, streams, count, recipe.referee_steps, self._track)

    def _streams(self, use: str, count: int, intents: bool = False) -> Iterator[Stream]:
        for name in self._track(_draw_domains(self._domains, count), "Simulating streams"):
            domain = as_intents(self._domains[name]) if intents else self._domains[name]
            domain = as_own_vectors(domain) if use == FOR_VECTORS else domain
            other = self.background(name) if use == LEARNER else None
            attempts = (sample_stream(domain, other, self._recipe.near) for _ in range(_ATTEMPTS))
            if not (stream := next(filter(None, attempts), None)):
                raise SinError(f"{name} is too small to meta-train on: label more items")
            yield stream


def _draw_domains(domains: Mapping[str, Domain], count: int) -> list[str]:
    """Draw this many names of domains. One with more labels comes more often."""
    shares = torch.tensor([x.truth.shape[1] for x in domains.values()]).sqrt().cumsum(0)
    marks = (torch.arange(count) + torch.rand(())) / count * shares[-1]
    names = list(domains)
    return [names[x] for x in torch.searchsorted(shares, marks).clamp(max=len(names) - 1)]
