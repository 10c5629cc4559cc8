"""What `metatrain DATA` trains on, and by which method."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import ceil
from pkgutil import resolve_name

import numpy as np

from sin.data.dataset import Dataset
from sin.data.layout import Layout
from sin.data.splits import LabelSplit, split_labels
from sin.datasets.catalogue import BENCHMARKS, load_benchmark, read_users_file, sample_of
from sin.datasets.downloads import DataStore
from sin.defaults import BUILTIN_ENCODERS, DEFAULT_ENCODER
from sin.device import pick_device
from sin.encoders import load_encoder
from sin.errors import SinError
from sin.folder import Config
from sin.model import Model
from sin.models.builtin.training.pipeline import train_builtin
from sin.models.builtin.training.recipe import BuiltinRecipe
from sin.models.kinds import kind_to_train
from sin.models.mgimn.model import MatchingModel
from sin.models.mgimn.training import Regimen, check_single_label, train_matcher
from sin.models.past_labels.training.corpus import trainable
from sin.models.past_labels.training.pipeline import check_enough, metatrain
from sin.models.past_labels.training.recipe import BUILTIN, Recipe
from sin.progress import Track

_ITEMS_A_DOMAIN = 13_000
_GENERAL = {
    "builtin": BuiltinRecipe(),
    "builtin-multilingual": BuiltinRecipe(vectors=False),
    # Beside static vectors, comparing an item with the background is most of the work.
    "builtin-fast": BuiltinRecipe(near=512, vectors=False),
}


@dataclass(frozen=True)
class TrainingPlan:
    """`domains` hold the labels of the `split` that may be trained and validated on."""

    name: str
    domains: list[Dataset]
    split: LabelSplit | None
    recipe: Recipe
    seed: int
    regimen: Regimen = field(default_factory=Regimen)
    # If there is one, SIN is trained by it and on its domains, which the `store` finds.
    general: BuiltinRecipe | None = None
    store: DataStore | None = None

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
        general = _GENERAL.get(data)
        known = (general or BUILTIN).domains
        names = tuple(name for name in BUILTIN.domains if name not in without)
        if set(without) - set(known) or len(names) < 2:
            raise SinError(
                f"--without takes some of {', '.join(known)}, and at most two of "
                f"{', '.join(BUILTIN.domains)}"
            )
        general = general and replace(general, domains=tuple(x for x in known if x not in without))
        domains = []
        for train in (load_benchmark(name, store).train for name in names):
            items = len(train.contents)
            domains.append(train.with_items(range(0, items, ceil(items / _ITEMS_A_DOMAIN))))
        return cls(
            data, domains, None, replace(BUILTIN, domains=names), seed, Regimen(), general, store
        )

    def train(self, method: str, encoder: str | None, device: str, track: Track) -> Model:
        kind = kind_to_train(method)
        encoder = encoder or kind.encoder or BUILTIN_ENCODERS.get(self.name, DEFAULT_ENCODER)
        return resolve_name(str(kind.trainer))(self, method, encoder, device, track)


def train_sin(plan: TrainingPlan, method: str, source: str, device: str, track: Track) -> Model:
    split, recipe, seed = plan.split, plan.recipe, plan.seed
    if (general := plan.general) and (store := plan.store):
        data = {x: sample_of(x, store, general.items, test_items=False) for x in general.domains}
        return train_builtin(data, load_encoder(source, pick_device(device)), general, seed, track)
    past = [plan.domains[0].with_labels(split.past)] if split else plan.domains
    return metatrain(
        past, split=split, recipe=recipe, encoder=source, seed=seed, device=device, track=track
    )


def train_mgimn(plan: TrainingPlan, method: str, source: str, device: str, track: Track) -> Model:
    encoder = load_encoder(source, pick_device(device), compiled=False)
    domains = plan.domains
    if plan.recipe.domains:  # of data with several labels an item, the items that have one
        domains = [x.with_items(np.flatnonzero(x.truth.sum(1) == 1)) for x in domains]
    for domain in domains:
        check_single_label(domain, plan.name)
    domains = [trainable(domain, encoder) for domain in domains]
    if plan.split:
        parts = [(plan.split.past, plan.split.validation)]
    else:
        check_enough(domains)
        splits = [split_labels(plan.name, domain, plan.seed) for domain in domains]
        parts = [(split.past + split.new, split.validation) for split in splits]
    past, validation = (
        [domain.with_labels(names) for domain, names in zip(domains, side, strict=True)]
        for side in zip(*parts, strict=True)
    )
    matcher = train_matcher(method, encoder, past, validation, plan.regimen, plan.seed, track)
    served = plan.split.past if plan.split else domains[0].labels
    config = Config.model_validate(
        {
            "method": method,
            "encoder": encoder.source,
            "encoder_digest": encoder.digest,
            "features": None,
            "past_labels": served if plan.recipe.serve_past else [],
            "split": plan.split,
            "trained_on": plan.recipe.domains,
        }
    )
    return MatchingModel.of(config, matcher, encoder, domains, plan.seed)
