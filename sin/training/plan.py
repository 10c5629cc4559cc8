"""What `metatrain DATA` trains on, and by which method."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import ceil
from pkgutil import resolve_name

from sin.data.benchmarks import BENCHMARKS, load_benchmark, read_users_file
from sin.data.dataset import Dataset
from sin.data.layout import Layout
from sin.data.sources import DataStore
from sin.data.splits import LabelSplit, split_labels
from sin.defaults import BUILTIN_ENCODERS, DEFAULT_ENCODER
from sin.errors import SinError
from sin.model import Model
from sin.models.kinds import kind_to_train
from sin.models.mgimn.training import Regimen
from sin.progress import Track
from sin.training.recipe import BUILTIN, GeneralRecipe, Recipe

_ITEMS_A_DOMAIN = 13_000
_GENERAL = {
    "builtin": GeneralRecipe(),
    "builtin-multilingual": GeneralRecipe(vectors=False),
    # Beside static vectors, comparing an item with the background is most of the work.
    "builtin-fast": GeneralRecipe(near=512, vectors=False),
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
    general: GeneralRecipe | None = None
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
