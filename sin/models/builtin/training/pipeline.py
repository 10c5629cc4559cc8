"""From labelled texts of many domains to a model for any domain."""

from collections.abc import Iterator, Mapping

import torch

from sin.data.dataset import Dataset
from sin.encoders import SentenceEncoder
from sin.errors import SinError
from sin.folder import Config, stored
from sin.formats import NEWEST_FORMAT
from sin.models.backgrounds import FOR_VECTORS, GENERAL, LEARNER, prefixed
from sin.models.builtin.background import packed
from sin.models.builtin.items import EncodedItems
from sin.models.builtin.learner import Learner
from sin.models.builtin.model import KIND, NEAR, BuiltinModel
from sin.models.builtin.training.joint import simulate_jobs, train_scorer
from sin.models.builtin.training.learner import train_learner
from sin.models.builtin.training.recipe import BuiltinRecipe
from sin.models.builtin.training.streams import Domain, Stream, mixed_sample, sample_stream
from sin.models.builtin.training.variants import as_own_vectors, varied, with_mixed_items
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

    It holds the learner's weights for texts, a general background from those of the sets that may
    be packaged, and spare weights for users' own vectors.
    """
    domains = {name: Domain.of(data[name], encoder) for name in track(list(data), "Encoding")}
    with seeded(seed):
        trainer = Trainer(domains, recipe, track)
        tensors = prefixed(GENERAL, packed(trainer.general_sample()))
        tensors |= stored(trainer.train().state_dict(prefix=LEARNER))
    if recipe.vectors:
        with seeded(seed + 1):
            learner = Trainer(domains, recipe, track, vectors=True).train()
            tensors |= stored(learner.state_dict(prefix=FOR_VECTORS))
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
    return BuiltinModel(config, tensors | near, encoder)


class Trainer:
    """Trains a learner on simulated streams of texts, or of users' own `vectors`."""

    def __init__(
        self,
        domains: Mapping[str, Domain],
        recipe: BuiltinRecipe,
        track: Track,
        vectors: bool = False,
    ) -> None:
        self._domains, self._recipe, self._track, self._vectors = domains, recipe, track, vectors
        self._packaged = {name: x for name, x in domains.items() if name not in recipe.unquoted}
        if len(self._packaged) < 2:
            raise SinError("a model for any domain takes its background from two data sets or more")

    def train(self) -> Learner:
        """Train the weights that make heads, and then those that join them."""
        recipe, recall = self._recipe, _LEAST_VECTORS_RECALL if self._vectors else LEAST_RECALL
        learner = train_learner(self.streams, recipe, self._track, recall)
        streams = map(with_mixed_items, self.streams(recipe.joint_streams, vary=True))
        jobs = simulate_jobs(learner, streams, recipe.jobs)
        learner.joint = train_scorer(jobs, recipe, self._track)
        return learner

    def general_sample(self, without: str = "") -> EncodedItems:
        """Draw items from the data sets that may be packaged, leaving one out."""
        others = [x for name, x in self._packaged.items() if name != without]
        return mixed_sample(others, self._recipe.background)

    def streams(self, count: int, vary: bool = False) -> Iterator[Stream]:
        """Simulate streams. With `vary`, some are of kinds that public data lacks."""
        for name in self._track(_draw_domains(self._domains, count), "Simulating streams"):
            domain, general = self._domains[name], self.general_sample(name)
            domain = varied(domain, general) if vary else domain
            domain = as_own_vectors(domain) if self._vectors else domain
            attempts = (
                sample_stream(domain, None if self._vectors else general, self._recipe.near)
                for _ in range(_ATTEMPTS)
            )
            if not (stream := next(filter(None, attempts), None)):
                raise SinError(f"{name} is too small to meta-train on: label more items")
            yield stream


def _draw_domains(domains: Mapping[str, Domain], count: int) -> list[str]:
    """Draw this many names of domains. One with more labels comes more often."""
    shares = torch.tensor([x.truth.shape[1] for x in domains.values()]).sqrt().cumsum(0)
    marks = (torch.arange(count) + torch.rand(())) / count * shares[-1]
    names = list(domains)
    return [names[x] for x in torch.searchsorted(shares, marks).clamp(max=len(names) - 1)]
