"""From labelled texts of many domains to a model for any domain."""

from collections.abc import Iterator, Mapping
from functools import partial

import torch

from sin.data.dataset import Dataset
from sin.encoders import SentenceEncoder
from sin.errors import SinError
from sin.folder import NEWEST_FORMAT, Config
from sin.models.general.items import Read
from sin.models.general.model import GeneralModel, pack
from sin.progress import Track, untracked
from sin.seeding import seeded
from sin.training.general.learner import train_learner
from sin.training.general.streams import Domain, Stream, mixed_sample, sample_stream
from sin.training.recipe import GeneralRecipe

KIND = "sin-general"
_ATTEMPTS = 20  # at a stream with a label that is common enough


def train_general(
    data: Mapping[str, Dataset],
    encoder: SentenceEncoder,
    recipe: GeneralRecipe,
    seed: int = 0,
    track: Track = untracked,
) -> GeneralModel:
    """Trains two learners: for a background from other streams, and for the stream's own."""
    domains = {name: Domain.of(data[name], encoder) for name in track(list(data), "Encoding")}
    quoted = {name: x for name, x in domains.items() if name not in recipe.unquoted}
    if len(quoted) < 2:
        raise SinError("a model for any domain takes its background from two data sets or more")

    def background(without: str = "") -> Read:
        return mixed_sample([x for name, x in quoted.items() if name != without], recipe.background)

    def streams(foreign: bool, count: int) -> Iterator[Stream]:
        for name in track(_shared_out(domains, count), "Simulating streams"):
            other = background(name) if foreign else None
            attempts = (sample_stream(domains[name], other) for _ in range(_ATTEMPTS))
            if not (stream := next(filter(None, attempts), None)):
                raise SinError(f"{name} is too small to meta-train on: label more items")
            yield stream

    with seeded(seed):
        learners = [train_learner(partial(streams, x), recipe, track) for x in (True, False)]
        tensors = pack(learners[0], learners[1], background())
    config = Config(
        format=NEWEST_FORMAT,
        method=KIND,
        encoder=encoder.source,
        encoder_digest=encoder.digest,
        features=None,
        past_labels=[],
        trained_on=list(data),
    )
    return GeneralModel(config, tensors, encoder)


def _shared_out(domains: Mapping[str, Domain], count: int) -> list[str]:
    """This many names. A domain with more labels has more to teach, and comes more often."""
    shares = torch.tensor([x.truth.shape[1] for x in domains.values()]).sqrt().cumsum(0)
    marks = (torch.arange(count) + torch.rand(())) / count * shares[-1]
    names = list(domains)
    return [names[x] for x in torch.searchsorted(shares, marks).clamp(max=len(names) - 1)]
