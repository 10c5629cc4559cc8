"""How closely other x86 processors give this one's scores. QEMU's `qemu-x86_64` plays them."""

import json
import subprocess
import sys
from typing import Annotated

import numpy as np
import typer

from benchmarks.speed.report import number, show
from benchmarks.speed.workloads import cooking
from sin.content import Content
from sin.labels import Evidence
from sin.models.loading import load_model
from streamer.settings import load_settings

_PROCESSORS = {"Haswell": "AVX2", "Nehalem": "SSE4.2"}
_LABELS, _TEXTS = 20, 200

app = typer.Typer()


@app.command()
def compare(model: Annotated[str, typer.Argument()] = "builtin-8bit") -> None:
    """Each processor learns the labels, and scores cooking questions with them."""
    workload = cooking(load_settings().data_store, _LABELS)
    shots = {name: [x["text"] for x in examples] for name, examples in workload.shots.items()}
    task = json.dumps([model, shots, [x["text"] for x in workload.items[:_TEXTS]]]).encode()

    def decided(*emulator: str) -> list[np.ndarray]:
        command = [*emulator, sys.executable, "-m", "benchmarks.processors", "decide"]
        return list(map(np.array, json.loads(subprocess.check_output(command, input=task))))

    (scores, tags), rows = decided(), []
    for processor, instructions in _PROCESSORS.items():
        other_scores, other_tags = decided("qemu-x86_64", "-cpu", processor)
        gaps = abs(other_scores - scores)
        differing = f"{(other_tags != tags).sum()} of {tags.sum()}"
        rows.append([instructions, number(gaps.mean()), number(gaps.max()), differing])
    show(model, ["mean difference in a score", "largest", "tags that differ"], rows)


@app.command(hidden=True)
def decide() -> None:
    name, shots, texts = json.load(sys.stdin)
    model = load_model(name, "cpu")
    table = model.table(model.adapt([Evidence[Content](*each) for each in shots.items()]))
    passes = [each for _, each in model.decide(texts, table)]
    scores, tags = zip(*((each.scores, each.emitted) for each in passes), strict=True)
    json.dump([np.concatenate(each).tolist() for each in (scores, tags)], sys.stdout)


if __name__ == "__main__":
    app()
