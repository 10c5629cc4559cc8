from topics.records import (
    MANIFESTS,
    Calibration,
    HeadsEntry,
    Piece,
    calibration_records,
    decode_heads_entry,
    undoing,
)

__all__ = [
    "MANIFESTS",
    "Calibration",
    "HeadsEntry",
    "Piece",
    "calibration_records",
    "decode_heads_entry",
    "undoing",
]
