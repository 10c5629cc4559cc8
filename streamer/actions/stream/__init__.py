"""Actions on the stream: watching and searching it, tagging it again, and mending its input.

Start with `activity.py`, which reads the latest predictions.
"""
