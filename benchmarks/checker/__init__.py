"""Judges a run by its topics and by docs/messages.md. It imports nothing of the product."""
