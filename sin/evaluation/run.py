"""The one evaluation loop, for every method and protocol."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from sin.calibration import calibrate
from sin.data.splits import LabelSplit
from sin.datasets.catalogue import BENCHMARKS, Benchmark
from sin.defaults import DEFAULT_ENCODER
from sin.device import pick_device
from sin.encoders import item_encoder, load_encoder
from sin.errors import SinError
from sin.evaluation.answers import with_answers
from sin.evaluation.matchers import Matchers
from sin.evaluation.methods.items import EncodedDataset
from sin.evaluation.methods.label_vectors import read_word_vectors
from sin.evaluation.methods.names import MATCHERS, SERVED_AS, TUNED
from sin.evaluation.model_cache import trained_model
from sin.evaluation.plan import USUAL_SHOTS, Plan, TaskSets, plan
from sin.evaluation.pool import Pool
from sin.evaluation.request import Request
from sin.evaluation.results import AnswerCurve, Marks, Results, ResultTable
from sin.evaluation.scores import Method, Scores
from sin.evaluation.split_methods import SplitMethods
from sin.evaluation.studies import corrected, mistaught
from sin.evaluation.task_set import Figures, TaskSet
from sin.insight.review import nearest_the_threshold, review_order
from sin.model import Model
from sin.models.builtin.model import BuiltinModel
from sin.models.mgimn.training import Regimen
from sin.models.paper.training import Schedule
from sin.models.past_labels.exclusive import KernelModel
from sin.models.past_labels.model import PastLabelsModel
from sin.models.past_labels.training.corpus import check_items
from sin.models.past_labels.training.pipeline import check_enough
from sin.models.past_labels.training.recipe import Recipe
from sin.progress import Track, untracked

_NAMED = 30  # labels in a note


@dataclass
class Evaluator:
    """Without a `model`, SIN is trained for each label split, and kept in `cache`."""

    request: Request
    cache: Path
    model: Model | None = None
    device: str = "auto"
    track: Track = untracked
    recipe: Recipe = field(default_factory=Recipe)
    schedule: Schedule = field(default_factory=Schedule)
    regimen: Regimen = field(default_factory=Regimen)

    def run(self, name: str, benchmark: Benchmark) -> tuple[Results, list[AnswerCurve]]:
        """The figures, and each seed's scores in the headline table."""
        pool = Pool.of(name, benchmark)
        if self.request.validation:
            pool = pool.without_queries()
        return self._fitted(pool)._run(pool)

    def _fitted(self, pool: Pool) -> "Evaluator":
        """With the request and the model as they apply to this data."""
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
            teachers = pool.data.with_items(pool.teachers).contents
            check_items(teachers, model.encoder)
            model = calibrate(model, teachers, track=self.track)
        return replace(self, request=request, model=model)

    def _run(self, pool: Pool) -> tuple[Results, list[AnswerCurve]]:
        request, name = self.request, pool.name
        needs_sin = "sin" in request.rows and not (request.single and pool.data.width is None)
        if needs_sin and not self.model:
            check_enough([pool.data.with_items(pool.teachers)])
        plans = plan(pool, request, self.model)
        source = request.label_vectors
        words = read_word_vectors(source, pool.data.labels) if source else None
        items = encode_pool(pool, self.model, request.encoder, self.device, self.track)
        shots = [exams.testing.setting.shots for exams in plans[0].tables]
        headline = shots.index(USUAL_SHOTS) if USUAL_SHOTS in shots else 0

        marks: dict[str, list[list[Marks]]] = defaultdict(list)
        answers, models = [], []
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
                marks[part].append(values)
            answers.append(scores)
            models += [split_methods.model.fingerprint] if needs_sin or self.model else []

        tables = {
            x: list(map(ResultTable.of, zip(*rows, strict=True))) for x, rows in marks.items()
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
            notes=[*self._notes(name), *_left_out(pool, answers, plans)],
        )
        return results, answers

    def _score(
        self, split_methods: SplitMethods, matchers: Matchers, plan: Plan, headline: int
    ) -> tuple[dict[str, list[Marks]], AnswerCurve]:
        found: dict[str, list[Marks]] = {"tables": [], "curve": [], "changed": []}
        for part, pairs in (("tables", plan.tables), ("curve", plan.curve)):
            for exams in pairs:
                exam, methods = exams.testing, self._methods(split_methods, matchers, exams)
                title = f"Seed {plan.seed}, {exam.setting}"
                scores, figures = {}, {}
                for name in self.track(list(methods), title):
                    own, method = exam, methods[name]
                    if exam.setting.protocol == "answers":
                        own, method = _after_answers(name, method, exams, split_methods, plan.seed)
                    scores[name], figures[name] = _sit(own, method, name in MATCHERS)
                found[part].append(Marks(exam, figures))
                if exams is plan.tables[headline]:
                    answers = AnswerCurve(exam, scores)
                    if self.request.studies:
                        found["changed"] = self._change_evidence(exams, methods, plan.seed)
        return found, answers

    def _methods(
        self, split_methods: SplitMethods, matchers: Matchers, exams: TaskSets
    ) -> dict[str, Method]:
        methods = (
            (
                name,
                matchers.method(name)
                if name in MATCHERS
                else split_methods.method(name, exams.tuning),
            )
            for name in self.request.rows
        )
        return {name: method for name, method in methods if method}

    def _change_evidence(
        self, exams: TaskSets, methods: dict[str, Method], seed: int
    ) -> list[Marks]:
        exam, wrong = exams.testing, mistaught(exams.testing, seed)
        after_corrections, after_mistake = {}, {}
        for name in self.track(list(methods), f"Seed {seed}, changed evidence"):
            method = methods[name]
            after_corrections[name] = exam.mark(method(corrected(exam, method, seed).tasks))
            after_mistake[name] = exam.mark(method(wrong.tasks))
        return [Marks(exam, after_corrections), Marks(exam, after_mistake)]

    def _model(self, pool: Pool, items: EncodedDataset, split: LabelSplit) -> Model:
        return self.model or trained_model(pool, items, split, self.recipe, self.cache, self.track)

    def _notes(self, name: str) -> list[str]:
        if not self.model or name not in self.model.config.trained_on:
            return []
        if self.request.single and self.model.config.method == "sin":
            return []  # exclusive mode uses none of its trained weights
        return [f"This model was trained on {name}: these labels are not new to it."]


def _left_out(pool: Pool, answers: Sequence[AnswerCurve], plans: Sequence[Plan]) -> Iterator[str]:
    """Of a user's file, the labels that no seed has scored."""
    scored = {label for each in answers for task in each.exam.tasks for label in task.labels}
    new = {label for each in plans for label in each.split.new}
    causes = {"have too few items": True, "were kept for training or tuning": False}
    for cause, is_new in causes.items() if pool.name not in BENCHMARKS else ():
        if left := [x for x in pool.data.labels if x not in scored and (x in new) == is_new]:
            more = f" and {len(left) - _NAMED} more" if len(left) > _NAMED else ""
            yield f"These labels {cause}, and are not scored: {', '.join(left[:_NAMED])}{more}."


def _after_answers(
    name: str, method: Method, exams: TaskSets, split_methods: SplitMethods, seed: int
) -> tuple[TaskSet, Method]:
    """Each method asks its own questions. A tuned threshold is tuned again, after answers too."""
    queue = (
        partial(review_order, split_methods.model) if name in SERVED_AS else nearest_the_threshold
    )
    exam = with_answers(exams.testing, method, queue, seed)
    if name not in TUNED:
        return exam, method
    tuning = with_answers(exams.tuning, method, queue, seed)
    return exam, tuning.tune([lambda tasks: [Scores(x.values) for x in method(tasks)]])


def _sit(exam: TaskSet, method: Method, timed: bool) -> tuple[list[Scores], Figures]:
    """Only a method that starts from the texts themselves can be timed, and only under `gfsl`."""
    start = time.perf_counter()
    scores = method(exam.tasks)
    seconds, figures = time.perf_counter() - start, exam.mark(scores)
    if timed and not exam.setting.ways:
        figures["ms_per_item"] = 1000 * seconds / len(exam.tasks[0].queries)
    return scores, figures


def encode_pool(
    pool: Pool, model: Model | None, encoder: str | None, device: str, track: Track
) -> EncodedDataset:
    """Not by a matcher's small encoder, which would make the baselines weaker than a user's."""
    if isinstance(model, PastLabelsModel | BuiltinModel | KernelModel) and model.config.encoder:
        return EncodedDataset.encode(pool.data, model.encoder, model.text_encoder, track)
    names = load_encoder(
        encoder or DEFAULT_ENCODER, pick_device(device), compiled=not pool.data.width
    )
    own = model.encoder if isinstance(model, BuiltinModel) else None
    return EncodedDataset.encode(
        pool.data, own or item_encoder(pool.data.width, names), names, track
    )
