"""Judges a run by its topics and docs/reference/messages.md. It imports nothing of the product."""
