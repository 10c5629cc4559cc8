"""The methods of one label split, each trained when it is first asked for."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor

from sin.data.dataset import LabelSplit
from sin.errors import SinError
from sin.evaluation.methods import baselines
from sin.evaluation.methods.episodic import FrozenFeatures, PaperTrainer
from sin.evaluation.methods.items import EncodedDataset, like_word_vectors
from sin.evaluation.methods.models import ModelMethod
from sin.evaluation.protocols import Method, Pool, Rows, arrival_order
from sin.evaluation.task_set import TaskSet
from sin.folder import Config
from sin.formats import PAST_LABELS_FORMAT
from sin.model import Model
from sin.models.builtin.model import BuiltinModel
from sin.models.kinds import KINDS
from sin.models.loading import assemble
from sin.models.paper.extractor import PastLabelData, train_papers_extractor
from sin.models.paper.training import Schedule
from sin.models.past_labels.exclusive import KernelModel
from sin.models.past_labels.training.folds import train_extractor
from sin.models.past_labels.training.recipe import Recipe
from sin.models.sampling import seeded
from sin.models.training_data import FEWEST_PAST_LABELS
from sin.progress import Track, untracked


@dataclass
class SplitMethods:
    """Builds the methods of one label split.

    They train on the past labels of the training items, and tune on the validation labels.
    """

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
        """Build a method and tune it.

        The result is None for one that needs label names in the items' space, if the items are
        features.
        """
        if name == "sin":
            return self._as_method(self._exclusive_model if tuning.setting.single else self.model)
        if name in KINDS:
            if not (self.given and self.given.config.method == name):
                raise SinError(f"evaluate does not train {name}: give --model a folder of its kind")
            return self._as_method(self.given)
        forms = self._forms(name, tuning)
        return tuning.tune(forms) if forms else None

    @cached_property
    def model(self) -> Model:
        return self.get_model()

    def _forms(self, name: str, tuning: TaskSet) -> list[Method]:
        """List the method's variants, of which tuning picks one."""
        match name:
            case "always-yes":
                return [baselines.always_yes]
            case "script":
                return [baselines.Script(self.items.inputs.cpu().numpy(), self._background)]
            case "rate-only":
                return [baselines.RateOnly()]
            case "name-only":
                return baselines.NameCentroid.name_only_forms(self._spaces)
            case "centroid":
                return baselines.Centroid.forms(self._spaces)
            case "name-centroid":
                return baselines.NameCentroid.forms(self._spaces)
            case "logistic" if tuning.setting.single:
                return baselines.Multinomial.forms(self._spaces)
            case "logistic":
                return baselines.Logistic.forms(self._spaces)
        return [self._trainer.method(name, tuning.setting)]

    def _as_method(self, model: Model) -> Method:
        """Let the model share the encodings of `items`, so that no text is encoded twice."""
        if self.items.text and model.text_encoder.digest == self.items.name_encoder.digest:
            model = copy.copy(model)
            model.encoder = self.items.encoder
        return ModelMethod(model, self.pool.data.contents)

    @cached_property
    def _exclusive_model(self) -> Model:
        """The model in exclusive mode, which gives an item at most one label."""
        if isinstance(self.given, BuiltinModel) or not self.items.text:
            return assemble(self.model.config, self.model.tensors, self.model.text_encoder, True)
        # On text this mode reads only a background, so nothing is trained for it. The past
        # labels' stored shots are left out: every label must learn from the task's shots alone.
        if given := self.given:
            config = given.config.model_copy(update={"past_labels": []})
            return KernelModel(config, given.tensors, given.text_encoder)
        encoder = self.items.name_encoder
        config = Config(
            format=PAST_LABELS_FORMAT,
            encoder=encoder.source,
            encoder_digest=encoder.digest,
            features=None,
            past_labels=[],
        )
        background = self.items.inputs[self._background].cpu()
        return KernelModel(config, {"background": background}, encoder)

    @cached_property
    def _background(self) -> Rows:
        return arrival_order(self.pool, self.split.seed)[: self.recipe.background]

    @cached_property
    def _spaces(self) -> list[baselines.VectorSpace]:
        extractor = None
        if len(self.split.past) >= FEWEST_PAST_LABELS:
            names, title = self.items.names(self.split.past), "The baselines' extractor"
            with seeded(self.split.seed):
                extractor = train_extractor(self._past(), names, self.recipe, self.track, title)
        return baselines.vector_spaces(self.items, self._background, extractor)

    @cached_property
    def _trainer(self) -> PaperTrainer:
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
        backbone = FrozenFeatures.of(self.items, extractor, vectors, past)
        return PaperTrainer(
            backbone, self.pool.without_queries(), self.split, self.schedule, self.track
        )

    def _past(self) -> PastLabelData:
        inputs = self.items.inputs[self.pool.train_rows]
        truth = self.pool.truth(self.pool.train_rows, self.split.past)
        return PastLabelData(inputs, torch.from_numpy(truth).to(inputs.device))
