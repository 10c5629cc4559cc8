"""The tags that `python cli.py tag` gives, as a process of its own."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from benchmarks.checker.inputs import Json

_CLI = Path(__file__).parents[2] / "cli.py"


def tag_offline(
    model: Path,
    annotations: Sequence[Json],
    commands: Sequence[Json],
    items: Mapping[str, Json],
) -> list[Json]:
    """Run `tag` on `items`, which maps ids to their content, and return the predictions."""
    settings = [
        {"sin_settings": {"label": x["into"], "aliases": [x["label"]]} if "into" in x else x}
        for x in commands
    ]
    with tempfile.TemporaryDirectory() as folder:
        examples = _write(Path(folder, "examples.jsonl"), [*settings, *annotations])
        rows = ({"id": x, **content} for x, content in items.items())
        command = [sys.executable, str(_CLI), "tag", _write(Path(folder, "items.jsonl"), rows)]
        command += ["--examples", examples, "--model", str(model), "--device=cpu", "--past-labels"]
        done = subprocess.run([*command, "--no-calibrate"], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"tag failed: {done.stderr}")
    return list(map(json.loads, done.stdout.splitlines()))


def _write(path: Path, rows: Iterable[Json]) -> str:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(path)
