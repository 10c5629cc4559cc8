"""The methods of one label split, each trained when it is first asked for."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor

from sin.data.splits import LabelSplit
from sin.errors import SinError
from sin.evaluation.methods import plain
from sin.evaluation.methods.any_model import AnyModel
from sin.evaluation.methods.backbone import Backbone
from sin.evaluation.methods.choosing import Exclusive
from sin.evaluation.methods.episodic import Trainer
from sin.evaluation.methods.items import EncodedDataset
from sin.evaluation.methods.label_vectors import like_word_vectors
from sin.evaluation.methods.script import Script
from sin.evaluation.methods.served import ServedSin
from sin.evaluation.pool import Pool, Rows
from sin.evaluation.protocols import arrivals
from sin.evaluation.scores import Method, Scores
from sin.evaluation.task_set import TaskSet
from sin.model import Model
from sin.models.builtin.model import BuiltinModel, OneGroupModel
from sin.models.groups.best_tag import best_tag
from sin.models.kinds import KINDS
from sin.models.paper.training import Schedule
from sin.models.past_labels.model import PastLabelsModel
from sin.models.past_labels.training.pipeline import FEWEST_PAST_LABELS
from sin.models.past_labels.training.recipe import Recipe
from sin.models.past_labels.training.supervised import Past, train_extractor, train_papers_extractor
from sin.models.sampling import seeded
from sin.progress import Track, untracked


@dataclass
class SplitMethods:
    """Methods train on the past labels of the pool's teachers, and tune on validation labels."""

    pool: Pool
    items: EncodedDataset
    split: LabelSplit
    get_model: Callable[[], Model]
    track: Track = untracked
    recipe: Recipe = field(default_factory=Recipe)
    schedule: Schedule = field(default_factory=Schedule)
    word_vectors: Tensor | None = None
    given: Model | None = None  # if there is one, `get_model` returns it

    def method(self, name: str, tuning: TaskSet) -> Method | None:
        """Ready to decide. None for the name alone, where nothing relates names to features."""
        if name == "sin":
            return self._exclusive() if tuning.setting.single else self._served
        if name in KINDS:
            if not (self.given and self.given.config.method == name):
                raise SinError(f"evaluate does not train {name}: give --model a folder of its kind")
            return AnyModel(self.given, self.pool.data.contents)
        forms = self._forms(name, tuning)
        return tuning.tune(forms) if forms else None

    @cached_property
    def model(self) -> Model:
        return self.get_model()

    def _forms(self, name: str, tuning: TaskSet) -> list[Method]:
        match name:
            case "always-yes":
                return [plain.always_yes]
            case "script":
                return [Script(self.items.inputs.cpu().numpy(), self._background)]
            case "rate-only":
                return [plain.RateOnly()]
            case "name-only":
                return plain.NameOnly.forms(self._views)
            case "centroid":
                return plain.Centroid.forms(self._views)
            case "name-centroid":
                return plain.NameCentroid.forms(self._views)
            case "logistic" if tuning.setting.single:
                return plain.Multinomial.forms(self._views)
            case "logistic":
                return plain.Logistic.forms(self._views)
        return [self._trainer.method(name, tuning.setting)]

    def _exclusive(self) -> Method:
        """Of other kinds of model it uses no weights on text, so nothing is trained for it."""
        if isinstance(given := self.given, BuiltinModel):
            grouped = OneGroupModel(given.config, given.tensors, given.text_encoder)
            return AnyModel(grouped, self.pool.data.contents)
        if not self.items.text:
            served = self._served
            return lambda tasks: [Scores(x[0], best_tag(x[0], x.decisions)) for x in served(tasks)]
        if self.given:
            return Exclusive(self.items, self.given.tensors["background"])
        return Exclusive(self.items, self.items.inputs[self._background])

    @cached_property
    def _background(self) -> Rows:
        return arrivals(self.pool, self.split.seed)[: self.recipe.background]

    @cached_property
    def _served(self) -> Method:
        if isinstance(self.model, PastLabelsModel):
            return ServedSin(self.model, self.items)
        return AnyModel(self.model, self.pool.data.contents)

    @cached_property
    def _views(self) -> list[plain.View]:
        extractor = None
        if len(self.split.past) >= FEWEST_PAST_LABELS:
            names, title = self.items.names(self.split.past), "The baselines' extractor"
            with seeded(self.split.seed):
                extractor = train_extractor(self._past(), names, self.recipe, self.track, title)
        return plain.views(self.items, self._background, extractor)

    @cached_property
    def _trainer(self) -> Trainer:
        past, vectors = self.split.past, self.word_vectors
        if len(past) < FEWEST_PAST_LABELS:
            raise SinError(
                f"the paper's methods train on {FEWEST_PAST_LABELS} past labels or more, and this "
                f"split has {len(past)}: leave out --model, or use data with more labels"
            )
        if vectors is None:
            vectors = like_word_vectors(self.items, past)
        with seeded(self.split.seed):
            past_vectors = vectors[self.items.columns(past)]
            extractor = train_papers_extractor(self._past(), past_vectors, self.recipe, self.track)
        backbone = Backbone.of(self.items, extractor, vectors, past)
        return Trainer(backbone, self.pool.without_queries(), self.split, self.schedule, self.track)

    def _past(self) -> Past:
        inputs = self.items.inputs[self.pool.teachers]
        truth = self.pool.truth(self.pool.teachers, self.split.past)
        return Past(inputs, torch.from_numpy(truth).to(inputs.device))
