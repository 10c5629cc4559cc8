"""What the benchmarks share: a toy model, a broker, and workers. Start with `deployment`."""
