"""The footer that a label's examples share, such as a signature or a legal notice."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from sin.content import Content
from sin.encoders import SentenceEncoder
from sin.labels import Evidence
from sin.models.builtin.passages import SEVERAL_LINES

_FEWEST, _SHARE = 3, 0.4  # of the positives, that have a line of a footer


def without_footer(
    evidence: Evidence[Content], encoder: SentenceEncoder
) -> tuple[Evidence[Content], list[str]]:
    """Also the footers. What fits the label's name better than the rest of the texts is none."""
    texts = cast(Sequence[str], evidence.positives)
    uses = Counter(line for text in texts for line in set(_lines(text)))
    shared = {line for line, count in uses.items() if count >= max(_FEWEST, _SHARE * len(texts))}
    parts = [_split(text, shared) for text in texts] if shared else []
    if not (footers := sorted({footer for _, footer in parts if footer})):
        return evidence, []
    bodies = [body for body, footer in parts if footer][:_FEWEST]
    name = encoder.encode_names([evidence.name], [evidence.description])[0]
    fits = encoder.encode([footers[0], *bodies])[0] @ name
    if fits[0] > max(float(fits[1:].max()), 0) + 0.1:
        return evidence, []
    return replace(evidence, positives=[body for body, _ in parts]), footers


def _lines(text: str) -> list[str]:
    return [line for line in map(str.strip, text.splitlines()) if line]


def _split(text: str, shared: set[str]) -> tuple[str, str]:
    """A greeting that they share goes with the footer."""
    lines = _lines(text)
    own = [place for place, line in enumerate(lines) if line not in shared]
    if not own or len((footer := "\n".join(lines[own[-1] + 1 :])).encode()) < SEVERAL_LINES:
        return text, ""
    start = own[0] if len(" ".join(lines[: own[0]]).split()) <= 3 else 0
    return "\n".join(lines[start : own[-1] + 1]), footer
