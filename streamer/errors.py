"""Mistakes that the user can mend."""

import unicodedata

from sin.errors import SinError

_OVERRIDES = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}  # of direction
GRANT = "have an administrator grant what `topics print` lists"


class UserError(SinError):
    """Shown as one line that names the cause and the remedy, with exit status 2."""


class NotFound(UserError):
    """There is no such label, item, backfill or dead letter."""


class Pending(UserError):
    """The change is stored, and the workers have not applied it yet."""


class Unreachable(UserError):
    """The broker does not answer."""


class Rejected(Unreachable):
    """The broker answers, and will not have this client. Waiting does not help."""


class Denied(Rejected):
    """The broker's ACLs do not allow an operation."""

    def __init__(self, right: str) -> None:
        super().__init__(f"this client lacks the ACL {right}: {GRANT}")


class RegistryDown(Exception):
    """The schema registry does not answer, so messages must wait and not become dead letters."""


def visible(text: str) -> str:
    """Escape control characters, which may come from the input, so that they show as text."""
    return "".join(repr(c)[1:-1] if _steers(c) else c for c in text)


def _steers(character: str) -> bool:
    return unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp") or (
        unicodedata.bidirectional(character) in _OVERRIDES
    )


def one_line(error: BaseException) -> str:
    """Format an error for the terminal."""
    return f"error: {visible(str(error))}"
