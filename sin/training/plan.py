"""What `metatrain DATA` trains on, and by which method."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import ceil

import numpy as np

from sin.data.benchmarks import BENCHMARKS, load_benchmark, read_users_file
from sin.data.dataset import Dataset
from sin.data.layout import Layout
from sin.data.sources import DataStore
from sin.data.splits import LabelSplit, split_labels
from sin.defaults import BERT_TINY, BUILTIN_ENCODERS, DEFAULT_ENCODER
from sin.device import pick_device
from sin.encoders import SentenceEncoder, load_encoder
from sin.errors import SinError
from sin.folder import Config
from sin.model import Model
from sin.models.mgimn.model import MatchingModel
from sin.models.mgimn.training import Regimen, check_single_label, train_matcher
from sin.progress import Track
from sin.training.corpus import trainable
from sin.training.pipeline import check_enough, metatrain
from sin.training.recipe import BUILTIN, Recipe

_ITEMS_A_DOMAIN = 13_000


@dataclass(frozen=True)
class TrainingPlan:
    """`domains` hold the labels of the `split` that may be trained and validated on."""

    name: str
    domains: list[Dataset]
    split: LabelSplit | None
    recipe: Recipe
    seed: int
    regimen: Regimen = field(default_factory=Regimen)

    @classmethod
    def of(
        cls,
        data: str,
        store: DataStore,
        seed: int,
        without: Sequence[str] = (),
        layout: Layout = Layout(),
    ) -> "TrainingPlan":
        """A benchmark gives its training items only; a file gives all that it has."""
        if data in BUILTIN_ENCODERS:
            return cls._for_any_domain(data, store, seed, without)
        if without:
            raise SinError("--without leaves a data set out of builtin: use it with no other DATA")
        if data not in BENCHMARKS:
            return cls(data, [read_users_file(data, layout)], None, Recipe(), seed)
        train = load_benchmark(data, store).train
        split = split_labels(data, train, seed)
        return cls(data, [train.with_labels(split.past + split.validation)], split, Recipe(), seed)

    @classmethod
    def _for_any_domain(
        cls, data: str, store: DataStore, seed: int, without: Sequence[str]
    ) -> "TrainingPlan":
        names = tuple(name for name in BUILTIN.domains if name not in without)
        if set(without) - set(BUILTIN.domains) or len(names) < 2:
            raise SinError(f"--without takes one or two of {', '.join(BUILTIN.domains)}")
        domains = []
        for train in (load_benchmark(name, store).train for name in names):
            items = len(train.contents)
            domains.append(train.with_items(range(0, items, ceil(items / _ITEMS_A_DOMAIN))))
        return cls(data, domains, None, replace(BUILTIN, domains=names), seed)

    def train(self, method: str, encoder: str | None, device: str, track: Track) -> Model:
        usual = BERT_TINY if method == "mgimn" else BUILTIN_ENCODERS.get(self.name, DEFAULT_ENCODER)
        encoder = encoder or usual
        if method != "sin":
            return self._matching(
                method, load_encoder(encoder, pick_device(device), compiled=False), track
            )
        split, recipe, seed = self.split, self.recipe, self.seed
        past = [self.domains[0].with_labels(split.past)] if split else self.domains
        return metatrain(
            past, split=split, recipe=recipe, encoder=encoder, seed=seed, device=device, track=track
        )

    def _matching(self, method: str, encoder: SentenceEncoder, track: Track) -> Model:
        domains = self.domains
        if self.recipe.domains:  # of data with several labels an item, the items that have one
            domains = [x.with_items(np.flatnonzero(x.truth.sum(1) == 1)) for x in domains]
        for domain in domains:
            check_single_label(domain, self.name)
        domains = [trainable(domain, encoder) for domain in domains]
        if self.split:
            parts = [(self.split.past, self.split.validation)]
        else:
            check_enough(domains)
            splits = [split_labels(self.name, domain, self.seed) for domain in domains]
            parts = [(split.past + split.new, split.validation) for split in splits]
        past, validation = (
            [domain.with_labels(names) for domain, names in zip(domains, side, strict=True)]
            for side in zip(*parts, strict=True)
        )
        matcher = train_matcher(method, encoder, past, validation, self.regimen, self.seed, track)
        served = self.split.past if self.split else domains[0].labels
        config = Config.model_validate(
            {
                "method": method,
                "encoder": encoder.source,
                "encoder_digest": encoder.digest,
                "features": None,
                "past_labels": served if self.recipe.serve_past else [],
                "split": self.split,
                "trained_on": self.recipe.domains,
            }
        )
        return MatchingModel.of(config, matcher, encoder, domains, self.seed)
