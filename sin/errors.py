"""Errors whose message is meant for the user."""


class SinError(ValueError):
    """A mistake that the caller can mend. The message names the cause and the remedy."""


class ContentError(SinError):
    """An item that the model cannot read."""
