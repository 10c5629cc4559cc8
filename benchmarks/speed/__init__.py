"""sin-streamer beside the other ways to do its job. docs/speed.md gives the method."""
