"""Actions on labels: teaching, changing, reviewing and measuring them.

Start with `lifecycle.py`, which changes a label, and `teaching.py`, which sends examples.
"""
