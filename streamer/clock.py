"""Time as Kafka counts it, and as people write it."""

import re
import time

_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION = re.compile(r"(\d+(?:\.\d+)?) *(?:(s|m|h|d)(?:ec(?:ond)?s?|in(?:ute)?s?|ours?|ays?)?)?")


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def seconds_in(duration: str) -> float | None:
    """Parse `90`, `15m`, `12 hours` and the like into seconds, or return None."""
    match = _DURATION.fullmatch(duration.strip())
    return match and float(match[1]) * _SECONDS[match[2] or ""]
