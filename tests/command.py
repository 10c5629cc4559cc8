"""Running the command line in this process, which saves importing torch each time."""

import io
import json
import sys
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import pytest

from streamer.commands import main

ROOT = Path(__file__).parent.parent


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def rows(self):
        return [json.loads(line) for line in self.out.splitlines()]

    def refused(self, *words):
        """A user's mistake: status 2, and one last line that holds these words."""
        assert self.status == 2, self
        assert "Traceback" not in self.err
        last = self.err.splitlines()[-1]
        assert last.startswith("error: ")
        assert all(word in last for word in words), last
        return True


def cli(*arguments, stdin=b"", **environment):
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    streams = {"stdout": out, "stderr": err}
    streams["stdin"] = io.TextIOWrapper(io.BufferedReader(io.BytesIO(stdin)))
    with (
        mock.patch.multiple(sys, argv=["cli.py", *map(str, arguments)], **streams),
        mock.patch.dict("os.environ", {name: str(value) for name, value in environment.items()}),
        mock.patch("signal.signal"),
        pytest.raises(SystemExit) as ended,
    ):
        main()
    return Result(ended.value.code or 0, *(s.buffer.getvalue().decode() for s in (out, err)))
