"""Teachers, simulated and real, and the F1 that a hundred of their answers a label lead to."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import mean

import numpy as np
import torch
from numpy.typing import NDArray

from benchmarks.suite.sets import Draw
from sin.content import Content
from sin.labels import Evidence, TeacherAnswer
from sin.lessons import Taught
from sin.metrics import Counts
from sin.model import Model
from sin.teachers.asking import ask
from sin.teachers.questions import Question, Teacher

_QUESTIONS = 100
_FROM_A_NAME = "no example"


class Job:
    """Some labels of a draw, each with five shots."""

    def __init__(self, model: Model, draw: Draw, lessons: Sequence[Evidence[int]]) -> None:
        self._model, self._draw, contents = model, draw, draw.data.contents
        self._pool = [contents[row] for row in draw.pool]
        self._shots = [Evidence(x.name, [contents[row] for row in x.positives]) for x in lessons]

    def simulated(self, seed: int) -> dict[str, Teacher]:
        """Make teachers that answer from the true labels, with errors of several kinds."""
        truth = self._draw.data.truth[self._draw.pool, : len(self._shots)]
        chance = np.random.default_rng(seed).random(truth.shape)
        distance = np.abs([self._model.margins(x, self._pool) for x in self._shots]).T
        near = distance <= np.quantile(distance, 0.1, axis=0)
        said = {
            "never wrong": truth,
            "a tenth wrong": truth ^ (chance < 0.1),
            "leans to yes": truth | (chance < 0.2),
            "errs near the threshold": truth ^ (chance < np.where(near, 0.2, 0.02)),
            "guesses": chance < 0.5,
            _FROM_A_NAME: truth ^ (chance < 0.1),
        }
        return {name: self._reading(answers) for name, answers in said.items()}

    def measure(self, teachers: Mapping[str, Teacher]) -> dict[str, float]:
        """Give the F1 of the shots, and each teacher's F1, refusals and questions a label."""
        measured = {"five shots: F1": self._f1(self._shots)}
        for name, teacher in teachers.items():
            start = [Evidence[Content](x.name) if name == _FROM_A_NAME else x for x in self._shots]
            measured |= {f"{name}: {x}": y for x, y in self._asked(start, teacher).items()}
        return measured

    def _asked(self, start: Sequence[Evidence[Content]], teacher: Teacher) -> dict[str, float]:
        answers: dict[str, list[TeacherAnswer[Content]]] = {x.name: [] for x in start}
        lessons = [Taught(x.name, x) for x in start]
        report = ask(
            *(self._model, lessons, [], self._pool, teacher, "teacher", _QUESTIONS),
            keep=lambda label, new: answers[label].extend(new),
        )
        if report.failure:
            raise report.failure
        return {
            "F1": self._f1([replace(x, answers=answers[x.name]) for x in start]),
            "refused": mean(x.stopped == "refused" for x in report.labels),
            "questions": report.requests / len(start),
        }

    def _f1(self, evidence: Sequence[Evidence[Content]]) -> float:
        data, scored = self._draw.data, self._draw.scored
        table = self._model.table(self._model.adapt(evidence))
        tags = self._model.decisions([data.contents[row] for row in scored], table).emitted
        columns = [table.labels.index(x.name) for x in evidence]
        return Counts.of(tags[:, columns], data.truth[scored, : len(evidence)]).f1

    def _reading(self, said: NDArray[np.bool_]) -> Teacher:
        rows = {text: row for row, text in enumerate(self._pool)}
        columns = {x.name: column for column, x in enumerate(self._shots)}
        return lambda question: bool(said[rows[question.text], columns[question.label]])


class Flan:
    """google/flan-t5-base as a teacher. It is no chat model, so it has a prompt of its own."""

    def __init__(self) -> None:
        from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

        self._tokenizer = AutoTokenizer.from_pretrained(name := "google/flan-t5-base")
        self._model = AutoModelForSeq2SeqLM.from_pretrained(name, dtype=torch.bfloat16)
        self._answers = [self._tokenizer(word).input_ids[0] for word in ("yes", "no")]

    @torch.inference_mode()
    def __call__(self, question: Question) -> bool:
        topic = question.label.replace("_", " ").replace("-", " ")
        prompt = f'Text: {question.text[:400]}\n\nIs this text about "{topic}"? Answer yes or no.'
        tokens = self._tokenizer(prompt, return_tensors="pt")
        logits = self._model(**tokens, decoder_input_ids=torch.tensor([[0]])).logits
        yes, no = logits[0, 0, self._answers]
        return bool(yes > no)
