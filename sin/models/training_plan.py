"""The data and the recipes that `metatrain DATA` trains with. `kinds.train` runs a plan."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import ceil

import numpy as np

from sin.data.dataset import Dataset, LabelSplit, split_labels
from sin.data.layout import Layout
from sin.datasets.catalogue import BENCHMARKS, load_benchmark, read_users_file, sample_of
from sin.datasets.downloads import DataStore
from sin.defaults import BUILTIN_ENCODERS
from sin.errors import SinError
from sin.models.builtin.training.recipe import BuiltinRecipe
from sin.models.mgimn.training import MatcherRecipe
from sin.models.past_labels.training.recipe import Recipe

# The benchmarks that `metatrain builtin` trains MGIMN on.
_MGIMN_BENCHMARKS = ("cooking", "clinc150", "liu54", "huffpost")
_ITEMS_A_DOMAIN = 13_000
_BUILTIN_RECIPES = {
    "builtin": BuiltinRecipe(),
    "builtin-multilingual": BuiltinRecipe(vectors=False),
    # Beside static vectors, comparing an item with the background is most of the work.
    "builtin-fast": BuiltinRecipe(near=512, vectors=False),
}


@dataclass(frozen=True)
class TrainingPlan:
    """What to train on. `domains` hold only the past and validation labels of the `split`."""

    name: str
    domains: list[Dataset]
    split: LabelSplit | None
    recipe: Recipe
    seed: int
    regimen: MatcherRecipe = field(default_factory=MatcherRecipe)
    # A model for any domain has no `domains`. Its trainer loads what it needs from the `store`.
    builtin: BuiltinRecipe | None = None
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
        """Plan for a file, a benchmark, or the name of a packaged model.

        A benchmark gives its training items only; a file gives all that it has.
        """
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
        recipe = _BUILTIN_RECIPES[data]
        if set(without) - set(recipe.domains):
            raise SinError(f"--without takes some of {', '.join(recipe.domains)}")
        kept = tuple(name for name in recipe.domains if name not in without)
        return cls(
            data, [], None, Recipe(), seed, builtin=replace(recipe, domains=kept), store=store
        )

    def builtin_samples(self) -> dict[str, Dataset]:
        """Load a sample of each benchmark that the built-in learner trains on."""
        assert self.builtin and self.store
        names, items = self.builtin.domains, self.builtin.items
        return {name: sample_of(name, self.store, items, test_items=False) for name in names}

    def single_label_samples(self) -> dict[str, Dataset]:
        """Load the benchmarks that MGIMN for any domain trains on, as items with one label."""
        assert self.builtin and self.store
        names = [name for name in _MGIMN_BENCHMARKS if name in self.builtin.domains]
        if len(names) < 2:
            raise SinError(
                f"for MGIMN, --without takes at most two of {', '.join(_MGIMN_BENCHMARKS)}"
            )
        samples = {}
        for name in names:
            train = load_benchmark(name, self.store).train
            items = len(train.contents)
            train = train.with_items(range(0, items, ceil(items / _ITEMS_A_DOMAIN)))
            samples[name] = train.with_items(np.flatnonzero(train.truth.sum(1) == 1))
        return samples
