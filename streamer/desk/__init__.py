"""Running a label set. The commands and the HTTP API are two ways into these functions."""
