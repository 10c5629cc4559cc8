"""The command line: each command parses its flags, calls an action and prints the answer.

`app` below lists the commands; `labels.py` is a typical file. `options.py` has the shared flags,
`opening.py` opens models, files and the cluster, and `output.py` and `views.py` print. A command
imports torch or Kafka's clients only when it runs, so that `--help` is quick.
"""

import logging
import os
import signal
import sys
from typing import NoReturn

import typer

from sin.errors import SinError
from streamer.commands import cluster, demo, discover, evaluate, labels, models, stream, tag, tune
from streamer.errors import one_line, visible
from streamer.processes import collecting_seldom

app = typer.Typer(
    name="sin-streamer",
    help="Tag a Kafka stream with labels that did not exist when the model was trained.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    demo.demo,
    models.metatrain,
    models.calibrate,
    tune.tune,
    evaluate.evaluate,
    tag.tag,
    discover.discover,
    demo.broker,
    demo.replay,
    stream.send,
    stream.teach,
    stream.tail,
    labels.explain,
    discover.search,
    discover.drift,
    cluster.forget,
    cluster.doctor,
):
    app.command()(command)
app.add_typer(labels.app, name="labels")
app.add_typer(labels.backup_app, name="backup")
app.add_typer(stream.backfill_app, name="backfill")
app.add_typer(models.app, name="models")
app.add_typer(stream.dead_letters_app, name="dead-letters")
app.add_typer(cluster.topics_app, name="topics")
app.add_typer(cluster.users_app, name="users")


class _SafeFormatter(logging.Formatter):
    """Escapes control characters in log messages, which may hold a user's text."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        text = "\n".join(map(visible, record.message.split("\n")))
        return f"warning: {text}" if record.levelno == logging.WARNING else text


def main() -> None:
    """Run the command line, and turn a user's mistake into one line and exit status 2."""
    handler = logging.StreamHandler()
    handler.setFormatter(_SafeFormatter())
    logging.basicConfig(handlers=[handler])
    for package in ("sin", "streamer"):
        logging.getLogger(package).setLevel(logging.INFO)
    logging.getLogger("kafka").setLevel(logging.CRITICAL)  # its failures reach us as exceptions
    for name in ("SIGTERM", "SIGHUP"):  # unwind, so that child processes are stopped
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda number, _: sys.exit(128 + number))
    try:
        with collecting_seldom():
            sys.exit(app(sys.argv[1:] or ["--help"], standalone_mode=False))
    except SinError as error:
        _fail(one_line(error))
    except typer.TyperException as error:
        _fail(f"error: {error.format_message()} See --help.")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        _fail(one_line(error))


def _fail(line: str) -> NoReturn:
    print(line, file=sys.stderr)
    sys.exit(2)
