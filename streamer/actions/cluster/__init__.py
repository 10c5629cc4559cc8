"""Actions on the whole cluster: checking it, managing its models, and forgetting items.

Start with `doctor.py`, which checks all that a worker needs.
"""
