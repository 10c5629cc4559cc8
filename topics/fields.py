"""The field types that messages share."""

import math
import unicodedata
from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema
from pydantic_core import PydanticSerializationError, to_json

from topics.limits import MAX_ID_CHARS, MAX_LABEL_CHARS, MAX_META_BYTES

_LAST_MILLISECOND = 253_402_300_799_999  # of the year 9999
_EARLIEST_MS = 10**11  # 1973


def _number_as_text(value: Any) -> Any:
    if isinstance(value, (str, bool)):
        return value
    if isinstance(value, int):
        return str(value)
    if isinstance(value, float):
        if not abs(value) < 2**53:
            raise ValueError("a number that is not exact; send it as a string")
        return str(int(value)) if value.is_integer() else format(Decimal(repr(value)), "f")
    return value


def _label(name: str, kind: str = "label") -> str:
    name = name.strip()
    normal = unicodedata.normalize("NFKC", name[: MAX_LABEL_CHARS + 1]).strip()
    if not normal:
        raise ValueError(f"a {kind} is blank")
    if max(len(name), len(normal)) > MAX_LABEL_CHARS:
        raise ValueError(f"a {kind} is longer than {MAX_LABEL_CHARS} characters")
    if any(unicodedata.category(character) == "Cc" for character in name):
        raise ValueError(f"a {kind} holds a control character")
    return name


def _epoch_ms(value: Any) -> int:
    if isinstance(value, str):
        try:
            # Eight digits are a date in ISO 8601's basic form.
            if value.isdecimal() and len(value) > 8:
                value = int(value)
            else:
                moment = datetime.fromisoformat(value)
                seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
                return _in_range(round(seconds * 1000))
        except ValueError:
            value = math.nan
    return _in_range(as_milliseconds(value))


def as_milliseconds(value: Any) -> Any:
    """Epoch seconds, microseconds and nanoseconds, for times from 1973 on."""
    if type(value) in (int, float) and _EARLIEST_MS // 1000 <= value < _EARLIEST_MS * 10**9:
        value = value * 1000 if value < _EARLIEST_MS else value
        while value > _LAST_MILLISECOND:
            value //= 1000
    return value


def _in_range(value: Any) -> int:
    numeric = isinstance(value, int | float) and not isinstance(value, bool)
    if not (numeric and 0 <= value <= _LAST_MILLISECOND):
        raise ValueError("expected epoch milliseconds or an ISO 8601 time, from 1970 to 9999")
    return int(value)


def _small(meta: Any) -> Any:
    try:
        size = len(to_json(meta))
    except PydanticSerializationError:
        raise ValueError("cannot be written back as JSON") from None
    if size > MAX_META_BYTES:
        raise ValueError(f"takes {size} bytes; the limit is {MAX_META_BYTES}")
    return meta


def _accepting(*kinds: str, **more: Any) -> WithJsonSchema:
    return WithJsonSchema({"type": list(kinds), **more}, mode="validation")


Id = Annotated[
    str,
    Field(min_length=1, max_length=MAX_ID_CHARS),
    BeforeValidator(_number_as_text),
    _accepting("string", "number", minLength=1, maxLength=MAX_ID_CHARS),
]
Label = Annotated[
    str,
    BeforeValidator(_number_as_text),
    AfterValidator(_label),
    _accepting("string", "number", minLength=1, maxLength=MAX_LABEL_CHARS),
]
Group = Annotated[
    str,
    BeforeValidator(_number_as_text),
    AfterValidator(lambda name: name.strip() and _label(name, "group")),
]
Meta = Annotated[Any, AfterValidator(_small)]
Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Index = Annotated[int, Field(strict=True, ge=0, lt=2**31)]
EpochMs = Annotated[int, BeforeValidator(_epoch_ms), _accepting("string", "number")]
