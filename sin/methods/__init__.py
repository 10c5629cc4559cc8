"""Every way to learn a new label that `evaluate` can score, behind the interface of `base`."""
