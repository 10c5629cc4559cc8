"""The service and its commands: the only package that joins `topics` and `sin`."""

from sin import moved

moved.install()
