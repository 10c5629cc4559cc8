"""The fast path for items and predictions, with msgspec structs in place of pydantic models.

The decoders accept only what is clearly valid, and return None for the rest. The models in
`topics.messages` and `topics.records` then decide, and word the refusal.
"""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from msgspec import DecodeError, Meta, Raw, Struct, json
from pydantic import TypeAdapter
from pydantic_core import to_json

from topics import limits, messages
from topics.messages import Content, Item, Prediction, SparseFeatures

_NOTHING = Raw()
# Within these, content cannot exceed its limit: as JSON a character takes at most 6 bytes, and a
# sparse entry 36.
_MOST_CHARS, _MOST_VALUES = 20_000, 8_000
_Values = Annotated[list[float], Meta(max_length=_MOST_VALUES)]
_META: TypeAdapter[tuple[Any]] = TypeAdapter(tuple[messages.Meta])

encode = json.Encoder().encode


class PlainSparse(Struct, gc=False):
    indices: list[Annotated[int, Meta(ge=0, lt=2**31)]]
    values: _Values


class PlainContent(Struct, gc=False, omit_defaults=True):
    text: Annotated[str, Meta(max_length=_MOST_CHARS)] | None = None
    features: PlainSparse | _Values | None = None

    @classmethod
    def of(cls, content: Content, **more: Any) -> Self:
        """Convert validated content. `more` gives a subclass's further fields."""
        features = content.features
        if isinstance(features, SparseFeatures):
            return cls(content.text, PlainSparse(features.indices, features.values), **more)
        return cls(content.text, features, **more)


class PlainItem(PlainContent, kw_only=True):
    id: Any  # a string, once it has been read
    meta: Raw = _NOTHING  # JSON


class PlainTag(Struct, gc=False, omit_defaults=True):
    label: str
    score: float
    rule: str | None = None


class PlainPrediction(Struct, gc=False, omit_defaults=True):
    id: str
    tags: list[PlainTag]
    model: str
    meta: Raw = _NOTHING
    scores: dict[str, float] | None = None
    truncated: bool = False
    unreadable: bool = False

    def full(self) -> Prediction:
        """Convert to the pydantic model."""
        return Prediction.model_validate_json(encode(self))


class PlainEntry(Struct, gc=False, omit_defaults=True):
    """A `JoinItem`, to be written."""

    content: PlainContent
    ts: int
    offset: int
    id: str
    place: int | None = None


class PackedItem(Struct, gc=False, omit_defaults=True):
    """A `JoinItem` whose content stays JSON, and so unchecked, until an annotation needs it."""

    content: Raw
    ts: int
    offset: int
    id: str
    place: int | None = None

    def encode(self) -> bytes:
        return encode(self)


class PackedItems(Struct, gc=False):
    """A `JoinBatch` without annotations."""

    v: Literal[1]
    at: int
    items: list[PackedItem]
    annotations: Annotated[Sequence[Any], Meta(max_length=0)]


_ITEMS = json.Decoder(PlainItem | list[PlainItem])
_PACKED = json.Decoder(PackedItems)


def plain(item: Item) -> PlainItem:
    """Convert a validated item to its fast form."""
    return PlainItem.of(item, id=item.id, meta=_as_json(item.meta))


def decode_items(payload: bytes) -> list[PlainItem] | None:
    """Decode all items of a message, or return None unless all are clearly valid."""
    if len(payload) > limits.MAX_MESSAGE_BYTES:
        return None
    try:
        payload.decode()  # the decoder does not check the fields that it skips
        decoded = _ITEMS.decode(payload)
        items = decoded if isinstance(decoded, list) else [decoded]
        return items if all(map(_normalise_and_check, items)) else None
    except (DecodeError, RecursionError, ValueError):
        return None


def decode_packed(payload: bytes) -> PackedItems | None:
    """Decode a `join` record that holds only items, or return None for any other."""
    try:
        return _PACKED.decode(payload)
    except (DecodeError, RecursionError, ValueError):
        return None


def _normalise_and_check(item: PlainItem) -> bool:
    """Normalise the id and `meta` in place, and tell whether the item is valid."""
    if type(item.id) is int:
        item.id = str(item.id)
    if item.meta:
        # Within a list it is nested as deeply as within a prediction.
        item.meta = _as_json(*_META.validate_json(b"[%b]" % bytes(item.meta)))
    if not (type(item.id) is str and 0 < len(item.id) <= limits.MAX_ID_CHARS):
        return False
    if isinstance(features := item.features, PlainSparse):
        return len(features.indices) == len(features.values)
    return features is not None or item.text is not None


def _as_json(meta: Any) -> Raw:
    return _NOTHING if meta is None else Raw(to_json(meta, inf_nan_mode="null"))
