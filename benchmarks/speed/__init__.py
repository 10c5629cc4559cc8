"""sin-streamer beside the other ways to do its job. See benchmarks/README.md."""
