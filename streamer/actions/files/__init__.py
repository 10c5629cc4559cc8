"""Actions on the user's files: reading items and examples, tagging offline, and exporting.

Start at `reading`, which turns rows into messages. `offline` learns from them without Kafka, and
`results` writes the tags.
"""
