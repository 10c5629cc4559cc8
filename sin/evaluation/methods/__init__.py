"""Every way to learn a new label that `evaluate` can score. Each is a `scores.Method`."""
