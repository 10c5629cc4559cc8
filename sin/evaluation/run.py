"""The one evaluation loop, for every method and protocol."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from sin.data.benchmarks import BUILTIN_BENCHMARKS, Benchmark
from sin.data.splits import LabelSplit
from sin.device import pick_device
from sin.encoders import Encoder
from sin.encoders.features import FeatureEncoder
from sin.encoders.text import DEFAULT_ENCODER, TextEncoder
from sin.evaluation.model_cache import trained_model
from sin.evaluation.plan import USUAL_SHOTS, Exams, Plan, plan
from sin.evaluation.pool import Pool
from sin.evaluation.request import Request
from sin.evaluation.results import Answers, Marks, Results, Table
from sin.evaluation.studies import corrected, mistaught
from sin.evaluation.trial import Trial
from sin.methods.base import Method
from sin.methods.episodic.training import Schedule
from sin.methods.items import Items
from sin.methods.label_vectors import read_word_vectors
from sin.model import Model
from sin.progress import Track, untracked
from sin.training.pipeline import check_enough
from sin.training.recipe import Recipe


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

    def run(self, name: str, benchmark: Benchmark) -> tuple[Results, list[Answers]]:
        """The figures, and each seed's scores in the headline table."""
        request, pool = self.request, Pool.of(name, benchmark)
        if request.validation:
            pool = pool.without_queries()
        if not self.model and "sin" in request.rows:
            check_enough([pool.data.with_items(pool.teachers)])
        plans = plan(pool, request, self.model)
        source = request.label_vectors
        words = read_word_vectors(source, pool.data.labels) if source else None
        items = self._encode(pool)
        shots = [exams.testing.setting.shots for exams in plans[0].tables]
        headline = shots.index(USUAL_SHOTS) if USUAL_SHOTS in shots else 0

        marks: dict[str, list[list[Marks]]] = defaultdict(list)
        answers, models = [], []
        for each in plans:
            get_model = partial(self._model, pool, items, each.split)
            vectors = None if words is None else words.to(items.inputs)
            trial = Trial(
                pool, items, each.split, get_model, self.track, self.recipe, self.schedule, vectors
            )
            found, scores = self._score(trial, each, headline)
            for part, values in found.items():
                marks[part].append(values)
            answers.append(scores)
            models += [trial.model.fingerprint] if "sin" in request.rows else []

        tables = {x: list(map(Table.of, zip(*rows, strict=True))) for x, rows in marks.items()}
        changed: Sequence[Table | None] = tables["changed"] or (None, None)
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
            notes=self._notes(name),
        )
        return results, answers

    def _score(
        self, trial: Trial, plan: Plan, headline: int
    ) -> tuple[dict[str, list[Marks]], Answers]:
        found: dict[str, list[Marks]] = {"tables": [], "curve": [], "changed": []}
        for part, pairs in (("tables", plan.tables), ("curve", plan.curve)):
            for exams in pairs:
                exam, methods = exams.testing, self._methods(trial, exams)
                title = f"Seed {plan.seed}, {exam.setting}"
                scores = {x: methods[x](exam.tasks) for x in self.track(list(methods), title)}
                found[part].append(Marks(exam, {x: exam.mark(scores[x]) for x in scores}))
                if exams is plan.tables[headline]:
                    answers = Answers(exam, scores)
                    if self.request.studies:
                        found["changed"] = self._change_evidence(exams, methods, plan.seed)
        return found, answers

    def _methods(self, trial: Trial, exams: Exams) -> dict[str, Method]:
        methods = ((name, trial.method(name, exams.tuning)) for name in self.request.rows)
        return {name: method for name, method in methods if method}

    def _change_evidence(self, exams: Exams, methods: dict[str, Method], seed: int) -> list[Marks]:
        exam, wrong = exams.testing, mistaught(exams.testing, seed)
        after_corrections, after_mistake = {}, {}
        for name in self.track(list(methods), f"Seed {seed}, changed evidence"):
            method = methods[name]
            after_corrections[name] = exam.mark(method(corrected(exam, method, seed).tasks))
            after_mistake[name] = exam.mark(method(wrong.tasks))
        return [Marks(exam, after_corrections), Marks(exam, after_mistake)]

    def _encode(self, pool: Pool) -> Items:
        if self.model:
            return Items.encode(pool.data, self.model.encoder, self.model.text_encoder, self.track)
        device, width = pick_device(self.device), pool.data.width
        names = TextEncoder(DEFAULT_ENCODER, device)
        encoder: Encoder = names if width is None else FeatureEncoder(width, device)
        return Items.encode(pool.data, encoder, names, self.track)

    def _model(self, pool: Pool, items: Items, split: LabelSplit) -> Model:
        return self.model or trained_model(pool, items, split, self.recipe, self.cache, self.track)

    def _notes(self, name: str) -> list[str]:
        if self.model and not self.model.past_labels and name in BUILTIN_BENCHMARKS:
            return [f"The built-in model was trained on {name}: these labels are not new to it."]
        return []
