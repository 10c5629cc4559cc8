"""One size of input: its files, its cluster, and the time of each step."""

import base64
import csv
import json
import os
import pickle
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing, redirect_stderr, redirect_stdout
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar
from unittest.mock import patch
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import Request, urlopen

from benchmarks.rig.clients import KafkaClients
from benchmarks.rig.worker import APP, ROOT, Worker
from benchmarks.waits import steps
from sin import SinClassifier, Tagger
from sin.calibration import calibrate
from sin.data.dataset import Dataset
from sin.errors import SinError
from streamer.actions.cluster.backup import FILE_NAME
from streamer.commands import app
from streamer.kafka.cluster import wait_for
from topics.specs import Topics

T = TypeVar("T")

_SHOTS, _FEW, _BAD_ITEMS = 5, 6, 5
_TOKEN = "for-the-benchmark-alone"
_PATIENCE = 600


class Run:
    """Times the steps on the first `items` of the data, with its commonest `labels`.

    `seconds` has each step's time, and `failures` the reason of each that did not work.
    """

    def __init__(self, data: Dataset, items: int, labels: int, folder: Path) -> None:
        self.seconds: dict[str, float] = {}
        self.failures: dict[str, str] = {}
        self._folder, self._texts = folder, list(map(str, data.contents[:items]))
        data = data.with_labels([data.labels[x] for x in (-data.truth.sum(0)).argsort()[:labels]])
        rows = [(x, [data.labels[n] for n in own.nonzero()[0]]) for x, own in _rows(data)]
        self._shots = {
            label: [*islice((text for text, own in rows[items:] if label in own), _SHOTS)]
            for label in data.labels
        }
        shots = [(text, label) for label, texts in self._shots.items() for text in texts]
        (folder / "mended.json").write_text('{"id": "mended", "text": "Is this JSON now?"}')
        numbered = list(enumerate(self._texts, 1))
        self._values: dict[str, Callable[[], object]] = {
            "folder": lambda: folder,
            "count": lambda: items,
            "label": lambda: data.labels[0],
            "items": self._csv("items", ("id", "text"), numbered),
            "few": self._csv("few", ("id", "text"), numbered[:_FEW]),
            "examples": self._csv("examples", ("text", "labels"), shots),
            "few_examples": self._csv("few examples", ("text", "labels"), shots[: 3 * _SHOTS]),
            "gold": self._csv(
                "gold", ("text", "labels"), ((x, ",".join(y)) for x, y in rows[:items])
            ),
            "gold_data": lambda: _base64(folder / "gold.csv"),
            "backup_data": lambda: _base64(folder / "backup" / FILE_NAME),
            "letter": lambda: json.loads(self._call("GET dead-letters", {}))[0]["id"],
            "backfill": lambda: json.loads(self._call("GET backfills", {}))[0]["id"],
        }

    def in_python(self) -> None:
        """Time the Python API."""
        texts, folder, label = self._texts, self._folder / "tagger", next(iter(self._shots))
        tagger = self._timed("Tagger.load", Tagger.load)
        self._timed("Tagger.teach_many", tagger.teach_many, self._shots)
        self._timed("Tagger.teach", tagger.teach, label, self._shots[label], texts[:_SHOTS])
        self._timed("Tagger.tag", tagger.tag, texts)
        self._timed("Tagger.review", tagger.review, label, texts)
        self._timed("Tagger.explain", tagger.explain, label, texts[0])
        self._timed("Tagger.rename", tagger.rename, label, "renamed")
        self._timed("Tagger.save", tagger.save, folder)
        self._timed("Tagger.load, a saved one", Tagger.load, folder)
        self._timed("pickling a Tagger and back", lambda: pickle.loads(pickle.dumps(tagger)))
        self._timed("sin.calibration.calibrate", calibrate, tagger.model, texts)
        pairs = [(text, label) for label, own in self._shots.items() for text in own]
        fitted = self._timed("SinClassifier.fit", SinClassifier().fit, *zip(*pairs, strict=True))
        self._timed("SinClassifier.predict", fitted.predict, texts)

    def offline(self) -> None:
        """Time the commands that need no broker."""
        with patch.dict(os.environ, SIN_WEB_USERS=str(self._folder / "users.json")):
            for command in steps.OFFLINE:
                self._step(command)

    def on_a_cluster(self, broker: str) -> None:
        """Time the other commands and the routes, with one worker of `builtin`."""
        topics = Topics(self._folder.name)
        settings = {"SIN_BROKER": broker, "SIN_PREFIX": topics.prefix, "SIN_MODEL": "builtin"}
        settings |= {"SIN_CALIBRATE": "manual", "SIN_WATCH_EVERY": "0", "SIN_WEB_TOKEN": _TOKEN}
        settings |= {"SIN_WEB_USERS": str(self._folder / "users.json")}
        with ExitStack() as stack:
            kafka = stack.enter_context(closing(KafkaClients(broker, topics.specs(4))))
            kafka.send(topics.items, [(0, None, b"not JSON")] * _BAD_ITEMS)
            self._worker = Worker("worker", self._folder, APP, settings)
            stack.callback(self._worker.stop)
            self._timed("a worker's start", wait_for, self._worker.ready, _PATIENCE)
            stack.enter_context(patch.dict(os.environ, settings, SIN_HOME=str(self._folder)))
            for step in steps.ON_A_CLUSTER:
                self._step(step)
            for command in steps.STARTS:
                arguments = [sys.executable, str(ROOT / "cli.py"), *self._arguments(command)]
                start = partial(subprocess.run, arguments, capture_output=True, check=True)
                self._timed(f"{_shown(command)}, with its start", start)

    def _step(self, step: str | tuple[str, dict[str, Any]]) -> None:
        name = _shown(step) if isinstance(step, str) else step[0].replace(" ", " /api/")
        try:
            if isinstance(step, str):
                self._timed(name, self._command, self._arguments(step))
            else:
                self._timed(
                    name, self._call, step[0], json.loads(self._filled(json.dumps(step[1])))
                )
        except HTTPError as error:
            self.failures[name] = error.read().decode()
        except SinError as error:
            self.failures[name] = str(error)

    def _timed(self, name: str, work: Callable[..., T], *arguments: Any) -> T:
        began = time.monotonic()
        result = work(*arguments)
        self.seconds[name] = time.monotonic() - began
        return result

    def _command(self, arguments: list[str]) -> None:
        with (
            (self._folder / "output").open("w") as file,
            redirect_stdout(file),
            redirect_stderr(file),
        ):
            app(arguments, standalone_mode=False)

    def _call(self, route: str, fields: dict[str, Any]) -> bytes:
        method, path = route.split()
        query, body = (
            (urlencode(fields), None) if method == "GET" else ("", json.dumps(fields).encode())
        )
        headers = {"Authorization": f"Bearer {_TOKEN}", "Content-Type": "application/json"}
        url = f"http://127.0.0.1:{self._worker.port}/api/{path}?{query}"
        with urlopen(Request(url, body, headers), timeout=_PATIENCE) as answer:
            return answer.read()

    def _arguments(self, command: str) -> list[str]:
        return list(map(self._filled, shlex.split(command)))

    def _filled(self, text: str) -> str:
        return re.sub(r"\{(\w+)\}", lambda found: str(self._values[found[1]]()), text)

    def _csv(self, name: str, header: tuple[str, str], rows: Iterable[Any]) -> Callable[[], Path]:
        with (path := self._folder / f"{name}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([header, *rows])
        return lambda: path


def _rows(data: Dataset) -> Iterable[tuple[str, Any]]:
    return zip(map(str, data.contents), data.truth, strict=True)


def _shown(command: str) -> str:
    return re.sub(r"\{(\w+)\}", lambda found: found[1].upper(), command.replace("{folder}/", ""))


def _base64(path: Path) -> str:
    return base64.b64encode(path.read_bytes()).decode()
