"""The command line. A command imports torch or Kafka's clients only when it runs."""

import logging
import os
import signal
import sys
from typing import NoReturn

import typer

from sin.errors import SinError
from streamer.commands import (
    backfill,
    broker,
    calibrate,
    dead_letters,
    demo,
    discover,
    doctor,
    evaluate,
    explain,
    forget,
    labels,
    metatrain,
    models,
    replay,
    stream,
    tag,
    topics,
)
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
    metatrain.metatrain,
    calibrate.calibrate,
    evaluate.evaluate,
    tag.tag,
    discover.discover,
    broker.broker,
    replay.replay,
    stream.send,
    stream.teach,
    stream.tail,
    explain.explain,
    discover.search,
    discover.drift,
    forget.forget,
    doctor.doctor,
):
    app.command()(command)
app.add_typer(labels.app, name="labels")
app.add_typer(backfill.app, name="backfill")
app.add_typer(models.app, name="models")
app.add_typer(dead_letters.app, name="dead-letters")
app.add_typer(topics.app, name="topics")


class _Lines(logging.Formatter):
    """A message may hold a user's text, which must stay text."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        text = "\n".join(map(visible, record.message.split("\n")))
        return f"warning: {text}" if record.levelno == logging.WARNING else text


def main() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Lines())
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
