"""Limits on input. They leave room for every derived record within Kafka's default of 1 MB.

Stored records are validated against them too, so lowering one takes a migration.
"""

MAX_MESSAGE_BYTES = 4_000_000  # an items message, after decompression
MAX_ANNOTATION_BYTES = 450_000
MAX_CONTENT_BYTES = 410_000  # one item's text and features, as JSON
MAX_TEXT_CHARS = 100_000
MAX_META_BYTES = 65_536
MAX_ID_CHARS = 512
MAX_LABEL_CHARS = 128
MAX_SOURCE_CHARS = 256  # that are kept
MAX_DESCRIPTION_CHARS = 1_000
MAX_SHOTS = 128  # that a label can be made to wait for: some models read no more
MAX_LABELS_IN_ANNOTATION = 1_000
MAX_LABELS_IN_BACKFILL = 100

MAX_TAGS = 1_000  # in one prediction: the best are kept
MAX_ALIASES = 1_000  # listed in one receipt
MAX_DEAD_PAYLOAD_BYTES = 600_000  # base64 adds a third
MAX_DEAD_KEY_BYTES = 4_096
DEAD_PREFIX_BYTES = 65_536
MAX_REASON_CHARS = 500
