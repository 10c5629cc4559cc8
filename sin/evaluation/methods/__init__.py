"""Every way to learn a new label that `evaluate` can score. Each is a `protocols.Method`.

Start with `models`, which scores what the worker serves. The others are what it is compared with.
"""
