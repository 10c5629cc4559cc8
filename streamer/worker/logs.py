"""The worker's log: which lines show, and how they look as JSON."""

import json
import logging
from datetime import UTC, datetime


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            "pid": record.process,
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry)


class RepeatFilter(logging.Filter):
    """Shows each repeated warning once a minute: in an outage, clients fail many times a second."""

    _SOURCES = (
        "aiokafka",
        "kafka",
        "streamer.agents.joiner",
        "streamer.kafka.async_clients",
        "streamer.kafka.follower",
        "streamer.kafka.publisher",
    )
    _EVERY = 60.0  # seconds

    def __init__(self) -> None:
        super().__init__()
        self._shown: dict[object, float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if not logging.WARNING <= record.levelno < logging.CRITICAL:
            return True
        if record.name == "streamer.worker.periodic.topics":
            key: object = record.getMessage()
        elif record.name.startswith(self._SOURCES):
            key = record.name, record.lineno
        else:
            return True
        self._shown = {x: at for x, at in self._shown.items() if record.created - at < self._EVERY}
        return self._shown.setdefault(key, record.created) == record.created


class _Relay(logging.Handler):
    """Hands our INFO lines to those of the root's handlers that would take only warnings."""

    def emit(self, record: logging.LogRecord) -> None:
        for handler in logging.getLogger().handlers:
            if record.levelno == logging.INFO and handler.level == logging.WARNING:
                handler.handle(record)


_RELAY = _Relay()


def show_our_info_logs() -> None:
    """Show the model, the console's address and readiness at Faust's default level too."""
    ours = logging.getLogger("streamer")
    if not ours.level:  # else the program has chosen
        ours.addHandler(_RELAY)
        if ours.getEffectiveLevel() == logging.WARNING:
            ours.setLevel(logging.INFO)
