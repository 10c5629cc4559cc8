"""All that a person can do. The commands and the HTTP API are two ways into these functions."""
