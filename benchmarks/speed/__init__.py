"""sin-streamer beside the other ways to do its job. See docs/results/speed.md."""
