"""Measurements, run from the repository's root with `python -m`. Not installed.

README.md has the methods. `suite`, `uses` and `insight` measure quality; `speed`, `growth`,
`history`, `hardest` and `soak` measure cost; `faults` breaks a cluster and has `checker` judge it.
"""
