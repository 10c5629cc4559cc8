"""The fault run: `python -m benchmarks.faults`. Start with `run`."""
