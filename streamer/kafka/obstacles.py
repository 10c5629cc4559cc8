"""What keeps this process's workers from making progress, for `/ready` to tell."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_PATIENCE = 5.0  # seconds: a leader's election takes about that long
_standing: dict[object, tuple[float, str]] = {}


def obstacles() -> list[str]:
    now = time.monotonic()
    return sorted({reason for due, reason in _standing.values() if now >= due})


@contextmanager
def obstructed(patience: float = _PATIENCE) -> Iterator[Callable[[str | None], None]]:
    """Gives a function to call with the reason, or with None when there no longer is one."""
    key = object()

    def say(reason: str | None) -> None:
        due, _ = _standing.pop(key, (time.monotonic() + patience, ""))
        if reason:
            _standing[key] = due, reason

    try:
        yield say
    finally:
        say(None)
