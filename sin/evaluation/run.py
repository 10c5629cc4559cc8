"""The one evaluation loop, for every method and protocol."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from sin.calibration import calibrate
from sin.data.dataset import LabelSplit
from sin.datasets.catalogue import BENCHMARKS, Benchmark
from sin.defaults import DEFAULT_ENCODER
from sin.device import pick_device
from sin.encoders import item_encoder, load_encoder
from sin.encoders.cache import EncodingCache
from sin.errors import SinError
from sin.evaluation.methods.items import EncodedDataset, read_word_vectors
from sin.evaluation.methods.matchers import Matchers
from sin.evaluation.methods.models import trained_model
from sin.evaluation.plan import USUAL_SHOTS, Plan, TaskSets, plan
from sin.evaluation.protocols import Method, Pool, Scores
from sin.evaluation.request import MATCHERS, SERVED_AS, TUNED, Request
from sin.evaluation.results import Results, ResultTable, SeedMetrics, SeedScores
from sin.evaluation.split_methods import SplitMethods
from sin.evaluation.studies import corrected, mistaught, with_answers
from sin.evaluation.task_set import Metrics, TaskSet
from sin.insight.review import nearest_the_threshold, review_order
from sin.model import Model
from sin.models.builtin.model import BuiltinModel
from sin.models.mgimn.training import MatcherRecipe
from sin.models.paper.training import Schedule
from sin.models.past_labels.exclusive import KernelModel
from sin.models.past_labels.model import PastLabelsModel
from sin.models.past_labels.training.recipe import Recipe
from sin.models.training_data import check_enough, check_items
from sin.progress import Track, untracked

_LABELS_IN_A_NOTE = 30
_CACHED_TEXTS = 20_000


@dataclass
class Evaluator:
    """Scores the requested methods on a data set.

    Without a `model`, SIN is trained for each label split, and kept in `cache`.
    """

    request: Request
    cache: Path
    model: Model | None = None
    device: str = "auto"
    track: Track = untracked
    recipe: Recipe = field(default_factory=Recipe)
    schedule: Schedule = field(default_factory=Schedule)
    regimen: MatcherRecipe = field(default_factory=MatcherRecipe)

    def run(self, name: str, benchmark: Benchmark) -> tuple[Results, list[SeedScores]]:
        """Evaluate, and return the results with each seed's scores in the headline table."""
        pool = Pool.of(name, benchmark)
        if self.request.validation:
            pool = pool.without_queries()
        return self._fitted(pool)._run(pool)

    def _fitted(self, pool: Pool) -> "Evaluator":
        """Check the request and the model against the data, and calibrate if asked to."""
        request, model = self.request, self.model
        if model and not request.methods:
            kind = model.config.method
            request = replace(request, methods=[SERVED_AS.get(kind, kind)])
        request = request.fitted(pool.name, pool.data)
        if isinstance(model, PastLabelsModel | BuiltinModel):
            if request.encoder:
                raise SinError("a model has its own encoder: leave out --encoder or --model")
        elif model and "sin" in request.rows:
            raise SinError(f"this is an {model.config.method} model: leave out --method sin")
        if request.calibrate:
            if not model:
                raise SinError("--calibrate fits a given model to the data: add --model builtin")
            train_rows = pool.data.with_items(pool.train_rows).contents
            check_items(train_rows, model.encoder)
            model = calibrate(model, train_rows, track=self.track)
        return replace(self, request=request, model=model)

    def _run(self, pool: Pool) -> tuple[Results, list[SeedScores]]:
        request, name = self.request, pool.name
        needs_sin = "sin" in request.rows and not (request.single and pool.data.width is None)
        if needs_sin and not self.model:
            check_enough([pool.data.with_items(pool.train_rows)])
        plans = plan(pool, request, self.model)
        source = request.label_vectors
        words = read_word_vectors(source, pool.data.labels) if source else None
        items = encode_pool(pool, self.model, request.encoder, self.device, self.track)
        shots = [task_sets.testing.setting.shots for task_sets in plans[0].tables]
        headline = shots.index(USUAL_SHOTS) if USUAL_SHOTS in shots else 0

        measured: dict[str, list[list[SeedMetrics]]] = defaultdict(list)
        runs, models = [], []
        for each in plans:
            get_model = partial(self._model, pool, items, each.split)
            vectors = None if words is None else words.to(items.inputs)
            sizes = self.recipe, self.schedule
            split_methods = SplitMethods(
                pool, items, each.split, get_model, self.track, *sizes, vectors, self.model
            )
            where = request.encoder, items.inputs.device, self.model, self.cache
            matchers = Matchers(pool, each.split, *where, self.regimen, self.track)
            found, scores = self._score(split_methods, matchers, each, headline)
            for part, values in found.items():
                measured[part].append(values)
            runs.append(scores)
            models += [split_methods.model.fingerprint] if needs_sin or self.model else []

        tables = {
            x: list(map(ResultTable.of, zip(*rows, strict=True))) for x, rows in measured.items()
        }
        changed: Sequence[ResultTable | None] = tables["changed"] or (None, None)
        results = Results(
            data=name,
            protocol=request.protocol,
            scored="validation" if request.validation else "new",
            seeds=[each.seed for each in plans],
            models=list(dict.fromkeys(models)),
            tables=tables["tables"],
            headline=headline,
            curve=tables["curve"] or None,
            corrected=changed[0],
            mistaught=changed[1],
            notes=[*self._notes(name), *_left_out(pool, runs, plans)],
        )
        return results, runs

    def _score(
        self, split_methods: SplitMethods, matchers: Matchers, plan: Plan, headline: int
    ) -> tuple[dict[str, list[SeedMetrics]], SeedScores]:
        """Run every method on one seed's task sets."""
        found: dict[str, list[SeedMetrics]] = {"tables": [], "curve": [], "changed": []}
        for part, pairs in (("tables", plan.tables), ("curve", plan.curve)):
            for task_sets in pairs:
                task_set, methods = (
                    task_sets.testing,
                    self._methods(split_methods, matchers, task_sets),
                )
                title = f"Seed {plan.seed}, {task_set.setting}"
                scores, figures = {}, {}
                for name in self.track(list(methods), title):
                    own, method = task_set, methods[name]
                    if task_set.setting.protocol == "answers":
                        own, method = _after_answers(
                            name, method, task_sets, split_methods, plan.seed
                        )
                    scores[name], figures[name] = _run_and_measure(own, method, name in MATCHERS)
                found[part].append(SeedMetrics(task_set, figures))
                if task_sets is plan.tables[headline]:
                    runs = SeedScores(task_set, scores)
                    if self.request.studies:
                        found["changed"] = self._change_evidence(task_sets, methods, plan.seed)
        return found, runs

    def _methods(
        self, split_methods: SplitMethods, matchers: Matchers, task_sets: TaskSets
    ) -> dict[str, Method]:
        methods = (
            (
                name,
                matchers.method(name)
                if name in MATCHERS
                else split_methods.method(name, task_sets.tuning),
            )
            for name in self.request.rows
        )
        return {name: method for name, method in methods if method}

    def _change_evidence(
        self, task_sets: TaskSets, methods: dict[str, Method], seed: int
    ) -> list[SeedMetrics]:
        """Measure every method after corrections, and after a wrong example."""
        task_set, wrong = task_sets.testing, mistaught(task_sets.testing, seed)
        after_corrections, after_mistake = {}, {}
        for name in self.track(list(methods), f"Seed {seed}, changed evidence"):
            method = methods[name]
            after_corrections[name] = task_set.measure(
                method(corrected(task_set, method, seed).tasks)
            )
            after_mistake[name] = task_set.measure(method(wrong.tasks))
        return [SeedMetrics(task_set, after_corrections), SeedMetrics(task_set, after_mistake)]

    def _model(self, pool: Pool, items: EncodedDataset, split: LabelSplit) -> Model:
        return self.model or trained_model(pool, items, split, self.recipe, self.cache, self.track)

    def _notes(self, name: str) -> list[str]:
        if not self.model or name not in self.model.config.trained_on:
            return []
        if self.request.single and self.model.config.method == "sin":
            return []  # exclusive mode uses none of its trained weights
        return [f"This model was trained on {name}: these labels are not new to it."]


def _left_out(pool: Pool, runs: Sequence[SeedScores], plans: Sequence[Plan]) -> Iterator[str]:
    """Write notes on the labels of a user's file that no seed has scored."""
    scored = {label for each in runs for task in each.task_set.tasks for label in task.labels}
    new = {label for each in plans for label in each.split.new}
    causes = {"have too few items": True, "were kept for training or tuning": False}
    for cause, is_new in causes.items() if pool.name not in BENCHMARKS else ():
        if left := [x for x in pool.data.labels if x not in scored and (x in new) == is_new]:
            more = (
                f" and {len(left) - _LABELS_IN_A_NOTE} more"
                if len(left) > _LABELS_IN_A_NOTE
                else ""
            )
            named = ", ".join(left[:_LABELS_IN_A_NOTE])
            yield f"These labels {cause}, and are not scored: {named}{more}."


def _after_answers(
    name: str, method: Method, task_sets: TaskSets, split_methods: SplitMethods, seed: int
) -> tuple[TaskSet, Method]:
    """Let a method ask its own questions. A tuned threshold is tuned again after answers."""
    order = (
        partial(review_order, split_methods.model) if name in SERVED_AS else nearest_the_threshold
    )
    task_set = with_answers(task_sets.testing, method, order, seed)
    if name not in TUNED:
        return task_set, method
    tuning = with_answers(task_sets.tuning, method, order, seed)
    return task_set, tuning.tune([lambda tasks: [Scores(x.values) for x in method(tasks)]])


def _run_and_measure(
    task_set: TaskSet, method: Method, timed: bool
) -> tuple[list[Scores], Metrics]:
    """Score the tasks and measure the result.

    Only a method that starts from the texts themselves can be timed, and only under `gfsl`.
    """
    start = time.perf_counter()
    scores = method(task_set.tasks)
    seconds, figures = time.perf_counter() - start, task_set.measure(scores)
    if timed and not task_set.setting.ways:
        figures["ms_per_item"] = 1000 * seconds / len(task_set.tasks[0].queries)
    return scores, figures


def encode_pool(
    pool: Pool, model: Model | None, encoder: str | None, device: str, track: Track
) -> EncodedDataset:
    """Encode all items once, for the baselines and for the model.

    A matcher's small encoder is never used: it would make the baselines weaker than a user's.
    """
    data = pool.data
    if isinstance(model, PastLabelsModel | BuiltinModel | KernelModel) and model.config.encoder:
        names, items = model.text_encoder, model.encoder
    else:
        source = encoder or DEFAULT_ENCODER
        names = load_encoder(source, pick_device(device), compiled=not data.width)
        items = (
            model.encoder if isinstance(model, BuiltinModel) else item_encoder(data.width, names)
        )
    if data.width is None:
        check_items(data.contents, items)
        # Markup is stripped, as for a model. A text that a model would skip stays as it is.
        data = replace(data, contents=[names.cleaned(str(x)) or x for x in data.contents])
        items = EncodingCache(items, _CACHED_TEXTS)
    return EncodedDataset.encode(data, items, names, track, isinstance(model, BuiltinModel))
