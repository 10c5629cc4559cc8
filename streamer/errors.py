"""Mistakes that the user can mend."""

from sin.errors import SinError


class UserError(SinError):
    """Shown as one line that names the cause and the remedy, with exit status 2."""


def one_line(error: BaseException) -> str:
    """Control characters, which may come from the input, stay visible text."""
    text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(error))
    return f"error: {text}"
