"""The records of `heads`: what a model made of each label, and its calibrations and tunings."""

import struct
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple, Self, TypeAlias, get_args

from topics.messages import Message
from topics.records import Record, decode_any, digest

_PIECE_BYTES = 600_000  # base64 adds a third
_PIECES, MANIFESTS, _CARRIED = "background/", "calibration/", "thresholds/"  # key prefixes
_REQUESTS, _PROGRESS = "tuning/", "tuning-progress/"
_PACKED_ITEM = struct.Struct("<16sq")
SILENT_TUNER_AFTER = 10.0  # seconds without a `TuningProgress`, after which its adapter is dead

# "rejected" is a calibration that failed its check. "erased" is the removal of forgotten items.
ModelAction = Literal[
    "calibrated",
    "rejected",
    "undone",
    "tuned",
    "tuning rejected",
    "untuned",
    "erased",
    "pruned",
    "loaded",
]
TuningOutcome = Literal["tuned", "rejected", "failed"]
TuningState: TypeAlias = Literal["waiting", "running", "cancelled", TuningOutcome]
HashedItem: TypeAlias = tuple[str, int]  # the hash of an item's id, and the item's time


class HeadRules(Message):
    """A label's `sin.labels.Rules`."""

    key: str | None = None
    ancestors: tuple[str, ...]
    always: str
    never: str
    fallback: bool


class HeadWeights(Message):
    """A label's classifier, as it is stored in `heads`."""

    model_config = Record.model_config

    label: str
    weights: bytes  # little-endian float32
    bias: float
    mention: float
    threshold: float
    # `sin.heads.Head` explains the further fields, and gives the types of their numbers.
    probes: bytes | None = None
    probe_weights: bytes | None = None
    terms: bytes | None = None
    term_weights: bytes | None = None
    called: str | None = None  # the name whose mention counts, if it is a former one
    group: str | None = None
    examples: bytes | None = None
    example_keys: bytes | None = None
    example_terms: bytes | None = None
    example_sizes: bytes | None = None
    facts: bytes | None = None
    confirmed: bytes | None = None
    denied: bytes | None = None
    rules: HeadRules | None = None
    believed: bytes | None = None


class HeadShots(Message):
    """A head in exclusive mode. Each of the bytes is rows of `width` little-endian float32."""

    model_config = Record.model_config

    label: str
    width: int
    names: bytes
    positives: bytes
    negatives: bytes
    tokens: list[list[int]]
    threshold: float | None = None
    confirmed: bytes | None = None
    denied: bytes | None = None
    rules: HeadRules | None = None


class HeadVerdicts(Message):
    """The head of a label that only rules and verdicts give."""

    model_config = Record.model_config | {"extra": "forbid"}  # so no other head is taken for one

    label: str
    group: str | None = None
    threshold: float | None = None
    confirmed: bytes
    denied: bytes
    rules: HeadRules | None = None


StoredHead: TypeAlias = HeadWeights | HeadShots | HeadVerdicts


class HeadRecord(Record):
    """`heads`: what one model made of a label's evidence before `offset`.

    Without `head` the label is not served, or, if it is a past label, served as trained
    unless it is `withdrawn`. A `muted` head scores items but tags none. The label's items also
    go to `topic`.
    """

    model: str
    label_id: str
    offset: int
    digest: str
    unusable: int = 0
    head: StoredHead | None = None
    muted: Literal[True] | None = None
    withdrawn: Literal[True] | None = None
    topic: str | None = None

    @property
    def key(self) -> str:
        return f"{self.model}/{self.label_id}/{self.offset}"


class BackgroundPiece(Record):
    """`heads`: a part of the safetensors file that holds a calibration's tensors."""

    base: str
    model: str
    index: int
    data: bytes

    @property
    def key(self) -> str:
        return _piece_key(self.model, self.index)


class StoredTuning(Message):
    """What a calibration says of the tuning among its tensors."""

    model_config = Record.model_config

    request: str  # the id of the `TuningRequest`
    examples: int  # the positives that the labels had
    summary: str
    packed_items: bytes

    @classmethod
    def of(cls, items: Iterable[HashedItem], **facts: Any) -> Self:
        packed = b"".join(_PACKED_ITEM.pack(bytes.fromhex(rank), ts) for rank, ts in items)
        return cls(packed_items=packed, **facts)

    @property
    def items(self) -> list[HashedItem]:
        """The examples and the unlabelled items that the tuning has read."""
        return [(rank.hex(), ts) for rank, ts in _PACKED_ITEM.iter_unpack(self.packed_items)]


class Calibration(Record):
    """From here on, workers that were started with the model `base` move to `model`.

    That is `base` itself, or `base` with a background, a `tuning` or both from the pieces before
    this record. `items` are the background's rows. `undone` hands on a person's earlier undo.
    """

    base: str
    model: str
    ts: int
    pieces: int
    items: list[HashedItem]
    source: str | None = None
    action: ModelAction | None = None
    undone: Literal[True] | None = None
    tuning: StoredTuning | None = None

    @property
    def key(self) -> str:
        return f"{MANIFESTS}{self.base}/{self.model}"

    @property
    def undoes(self) -> bool:
        """Whether this record takes the workers back to the base model."""
        return self.model == self.base

    @property
    def stops_calibrating(self) -> bool:
        """Whether a person chose the base model, so that the cluster must not calibrate itself."""
        return bool(self.undone) or (self.undoes and self.action in ("undone", None))

    @property
    def all_items(self) -> list[HashedItem]:
        """Every item that has left a trace in the pieces."""
        return [*self.items, *self.tuning.items] if self.tuning else self.items

    @property
    def piece_keys(self) -> list[str]:
        return [_piece_key(self.model, index) for index in range(self.pieces)]

    def describes(self, background: bytes) -> bool:
        """Tell whether these bytes are the whole background of this calibration."""
        return self.model == _fingerprint(self.base, self.ts, background)


class ModelChange(Record):
    """An entry in the history of models. After it, workers started with `base` use `model`."""

    ts: int
    source: str
    action: ModelAction
    base: str
    model: str
    items: int  # that the background or the tuning was made from
    summary: str | None = None  # of a tuning's check

    @property
    def key(self) -> str:
        return f"change/{self.ts}/{self.model}"


class CarriedThresholds(Record):
    """`heads`: by label id, a threshold that was set for another model, and its match for this."""

    model: str
    ts: int
    thresholds: dict[str, tuple[float, float]]

    @property
    def key(self) -> str:
        return _CARRIED + self.model


class TuningRequest(Record):
    """`heads`: the latest request to tune the model `base`. No adapter's progress overwrites it."""

    base: str
    id: str
    ts: int
    source: str
    cancelled: Literal[True] | None = None

    @property
    def key(self) -> str:
        return _REQUESTS + self.base


class TuningProgress(Record):
    """`heads`: how far the `adapter` that has claimed a request has come, and then its outcome."""

    base: str
    request: str
    adapter: str
    device: str
    attempt: int
    ts: int
    step: str
    done: int = 0
    total: int | None = None
    outcome: TuningOutcome | None = None
    summary: str | None = None
    examples: int = 0  # the positives that the labels had, if it came as far as its check

    @property
    def key(self) -> str:
        return _PROGRESS + self.base


class TuningJob(NamedTuple):
    """A request to tune, with its progress once an adapter has claimed it."""

    request: TuningRequest
    progress: TuningProgress | None

    @property
    def state(self) -> TuningState:
        if self.progress and self.progress.outcome:
            return self.progress.outcome
        return "cancelled" if self.request.cancelled else "running" if self.progress else "waiting"

    @property
    def is_open(self) -> bool:
        return self.state in ("waiting", "running")

    @property
    def examples(self) -> int:
        return self.progress.examples if self.progress else 0


HeadsEntry: TypeAlias = (
    HeadRecord
    | BackgroundPiece
    | Calibration
    | ModelChange
    | CarriedThresholds
    | TuningRequest
    | TuningProgress
)


def decode_heads_entry(payload: bytes) -> HeadsEntry:
    return decode_any(get_args(HeadsEntry), payload)


class StoredModels:
    """All that the heads topic says of any model, but for its heads and its background's bytes."""

    def __init__(self) -> None:
        self.calibrations: dict[str, Calibration] = {}  # by key, oldest first
        self.changes: dict[str, ModelChange] = {}  # likewise
        self.carried: dict[str, CarriedThresholds] = {}  # by model
        self._pieces: set[str] = set()
        self._requests: dict[str, TuningRequest] = {}  # by key
        self._progress: dict[str, TuningProgress] = {}  # likewise

    def add(self, entry: HeadsEntry) -> None:
        if isinstance(entry, Calibration):
            self.calibrations.pop(entry.key, None)
            self.calibrations[entry.key] = entry
        elif isinstance(entry, ModelChange):
            self.changes[entry.key] = entry
        elif isinstance(entry, CarriedThresholds):
            self.carried[entry.model] = entry
        elif isinstance(entry, BackgroundPiece):
            self._pieces.add(entry.key)
        elif isinstance(entry, TuningRequest):
            self._requests[entry.key] = entry
        elif isinstance(entry, TuningProgress):
            self._progress[entry.key] = entry

    def mark_tombstoned(self, key: str) -> None:
        self.calibrations.pop(key, None)
        self.changes.pop(key, None)
        self.carried.pop(key.removeprefix(_CARRIED), None)
        self._pieces.discard(key)
        self._requests.pop(key, None)
        self._progress.pop(key, None)

    def tuning_job(self, base: str) -> TuningJob | None:
        """Return the latest request to tune a deployed model, with its progress."""
        if not (request := self._requests.get(_REQUESTS + base)):
            return None
        progress = self._progress.get(_PROGRESS + base)
        return TuningJob(request, progress if progress and progress.request == request.id else None)

    def thresholds_for(self, model: str) -> dict[str, tuple[float, float]]:
        return self.carried[model].thresholds if model in self.carried else {}

    def is_latest(self, calibration: Calibration) -> bool:
        """Tell whether this is the calibration that counts for its base."""
        return {x.base: x for x in self.calibrations.values()}.get(calibration.base) == calibration

    def is_whole(self, calibration: Calibration) -> bool:
        return self._pieces.issuperset(calibration.piece_keys)

    def stray_pieces(self) -> set[str]:
        """Return the keys of the pieces that no manifest names: not yet, or never."""
        return self._pieces.difference(*(x.piece_keys for x in self.calibrations.values()))


def migrated_fingerprint(calibrated: str, deployed: str) -> str:
    """Name the model `deployed` with the background of a predecessor's calibration."""
    return f"{calibrated}-{deployed}"


def is_migrated_from(model: str, calibrated: str) -> bool:
    return model.startswith(migrated_fingerprint(calibrated, ""))


def calibration_records(
    base: str, ts: int, background: bytes, items: Sequence[HashedItem]
) -> tuple[list[BackgroundPiece], Calibration]:
    """Cut a background into pieces, and make the record that is to follow them."""
    model = _fingerprint(base, ts, background)
    pieces = [
        BackgroundPiece(
            base=base, model=model, index=index, data=background[start : start + _PIECE_BYTES]
        )
        for index, start in enumerate(range(0, len(background), _PIECE_BYTES))
    ]
    return pieces, Calibration(base=base, model=model, ts=ts, pieces=len(pieces), items=[*items])


def undo_record(base: str, ts: int) -> Calibration:
    """Make the record that takes the workers back to the model `base`."""
    return Calibration(base=base, model=base, ts=ts, pieces=0, items=[])


def _fingerprint(base: str, ts: int, background: bytes) -> str:
    """Name a calibrated model. The time keeps it from reusing a deleted one's consumer group."""
    return digest(f"{base} {ts} ".encode() + background)[:8]


def _piece_key(model: str, index: int) -> str:
    return f"{_PIECES}{model}/{index}"
