"""The worker's HTTP API, and the web console that uses it."""
