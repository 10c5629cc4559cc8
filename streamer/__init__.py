"""The service and its commands: the only package that joins `topics` and `sin`."""
