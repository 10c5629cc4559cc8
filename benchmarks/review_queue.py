"""Do answers from the review queue teach a label more than answers on random items?

A simulation on cooking, whose true tags stand in for the person who answers.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Annotated, TypeAlias

import numpy as np
import typer
from numpy.typing import NDArray
from scipy.stats import sem

from sin.calibration import calibrate
from sin.data.benchmarks import load_benchmark
from sin.errors import SinError
from sin.evaluation.plan import plan
from sin.evaluation.pool import Pool, Rows
from sin.evaluation.protocols import Task, arrivals
from sin.evaluation.request import SEEDS, Request
from sin.labels import Evidence
from sin.metrics import quality
from sin.model import Model
from sin.models.loading import load_model
from sin.progress import Track, untracked
from sin.review import least_sure
from streamer.actions.recent import SAMPLE
from streamer.commands.output import print_json, track
from streamer.settings import load_settings

ANSWERS = 20

Lessons: TypeAlias = list[Evidence[int]]
Figures: TypeAlias = dict[str, float]


@dataclass(frozen=True)
class Stream:
    """`recent` are the rows of the pool that a person can be asked about."""

    model: Model
    pool: Pool
    recent: Rows

    def from_queue(self, lessons: Lessons) -> Lessons:
        """After one more answer for each label, on the first item of its queue."""
        scores, _, thresholds = self.decide(lessons, self.recent)
        return [
            self._answer(lesson, self.recent[least_sure(self.model, column, threshold)], 1)
            for lesson, column, threshold in zip(lessons, scores.T, thresholds, strict=True)
        ]

    def at_random(self, lessons: Lessons, answers: int, seed: int) -> Lessons:
        rng = np.random.default_rng([seed, answers])
        return [self._answer(lesson, rng.permutation(self.recent), answers) for lesson in lessons]

    def decide(self, lessons: Lessons, rows: Rows) -> tuple[NDArray, NDArray, list[float | None]]:
        """(rows, lessons) scores and tags, and the thresholds, of newly adapted heads."""

        def read(rows: Sequence[int] | Rows) -> list:
            return [self.pool.data.contents[row] for row in rows]

        evidence = [Evidence(x.name, read(x.positives), read(x.negatives)) for x in lessons]
        table = self.model.table(self.model.adapt(evidence))
        columns = [table.labels.index(lesson.name) for lesson in lessons]
        scores, emitted, _ = table.decide(read(rows))
        return scores[:, columns], emitted[:, columns], [table.threshold(x) for x in columns]

    def _answer(self, lesson: Evidence[int], rows: Rows, answers: int) -> Evidence[int]:
        """On the first of these rows that nobody has judged for the label."""
        asked = rows[~np.isin(rows, [*lesson.positives, *lesson.negatives])][:answers]
        yes = self.pool.truth(asked, [lesson.name])[:, 0]
        positives, negatives = [*lesson.positives, *asked[yes]], [*lesson.negatives, *asked[~yes]]
        return replace(lesson, positives=positives, negatives=negatives)


def simulate(
    model: Model,
    pool: Pool,
    tasks: dict[int, Task],
    answers: int = ANSWERS,
    track: Track = untracked,
) -> dict[str, Figures]:
    """`tasks` has each seed's labels. One that several seeds score counts once, with its mean."""
    model = model.remembering(len(pool.data.contents))
    by_seed: dict[str, list[Figures]] = defaultdict(list)
    by_label: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for seed, task in tasks.items():
        stream = Stream(model, pool, arrivals(pool, seed)[-SAMPLE:])
        queued, random = task.lessons, stream.at_random(task.lessons, answers, seed)
        for _ in track(range(answers), f"Seed {seed}"):
            queued = stream.from_queue(queued)

        truth = pool.truth(task.queries, task.labels)
        for arm, lessons in {"before": task.lessons, "random": random, "queue": queued}.items():
            _, emitted, _ = stream.decide(lessons, task.queries)
            yes = (_positives(lessons) - _positives(task.lessons)) / len(lessons)
            found = asdict(quality(emitted, truth))
            by_seed[arm] += [{x: found[x] for x in ("micro_f1", "precision", "recall")}]
            by_seed[arm][-1]["yes_answers"] = yes
            for label, said, true in zip(task.labels, emitted.T, truth.T, strict=True):
                by_label[arm][label].append(quality(said[:, None], true[:, None]).macro_f1)

    f1 = {arm: np.array([np.mean(x) for x in each.values()]) for arm, each in by_label.items()}
    results = {
        arm: {"f1": float(f1[arm].mean()), **_means(seeds)} for arm, seeds in by_seed.items()
    }
    lead = f1["queue"] - f1["random"]
    results["lead"] = {
        "f1": float(lead.mean()),
        "standard_error": float(sem(lead)),
        "labels": len(lead),
        "better": int((lead > 0).sum()),
        "worse": int((lead < 0).sum()),
    }
    return results


def _positives(lessons: Lessons) -> int:
    return sum(len(lesson.positives) for lesson in lessons)


def _means(rows: Sequence[Figures]) -> Figures:
    return {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}


def main(
    source: Annotated[str, typer.Option("--model", help="A folder that lacks cooking's labels.")],
    seeds: Annotated[list[int] | None, typer.Option("--seed", help="Default: 0, 1 and 2.")] = None,
    calibrated: Annotated[
        bool, typer.Option("--calibrate", help="First fit the model to the training items.")
    ] = False,
    validation: Annotated[
        bool, typer.Option("--validation", help="Validation labels on held-out training items.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Compare 20 answers from the review queue with 20 on random items, on cooking."""
    settings = load_settings()
    request = Request(seeds=seeds or SEEDS, validation=validation)
    model = load_model(source, settings.device)
    if "cooking" in model.config.trained_on and not model.split:
        raise SinError(f"{source} was trained on all of cooking: train it with --without cooking")
    pool = Pool.of("cooking", load_benchmark("cooking", settings.data_store))
    pool = pool.without_queries() if validation else pool
    if calibrated:
        model = calibrate(model, pool.data.with_items(pool.teachers).contents)
    tasks = {each.seed: each.tables[0].testing.tasks[0] for each in plan(pool, request, model)}
    results = simulate(model, pool, tasks, track=track)
    if as_json:
        return print_json(results)
    for arm, figures in results.items():
        print(
            f"{arm:8}" + "  ".join(f"{name} {round(value, 3)}" for name, value in figures.items())
        )


if __name__ == "__main__":
    try:
        typer.run(main)
    except SinError as error:
        raise SystemExit(str(error)) from None
