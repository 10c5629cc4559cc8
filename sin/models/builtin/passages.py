"""The passages of a long text. Each is scored apart, or one sentence would drown in the rest."""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple, Self

import torch
from torch import Tensor

from sin.content import Content
from sin.encoders import Encoder
from sin.models.builtin.background import Background
from sin.models.builtin.items import WhitenedItems, read_items

# In bytes of UTF-8, which count about alike for the same meaning in any script.
_LONG, _READ = 600, 14_000  # of a text
SEVERAL_LINES = 120  # from which a text with a line break is long too: it may end in a footer
_SHORTEST, _LONGEST, _PIECE = 16, 240, 120  # of a passage
_MOST_TOKENS = 3072  # of a text's passages together. Codes and punctuation take one for each byte
_BREAK = re.compile(r"(?<=[.!?\u061f\u0964])\s+|(?<=[\u3002\uff01\uff1f])|\n")
_WORD = re.compile(r"\S{1,12}\s*")
# A passage that is unlike all the background may score high by chance, and the likelier the more
# there are. This is in logits, for each e-fold of their number and each unit of missing cosine.
_COST = 8.0
# A passage must also stand out. It loses logits if the best few of its text are near the threshold.
_FEW, _FEW_SHARE, _NEAR, _MOST_LOST = 4, 0.15, 4.0, 3.0


def passages(content: Content) -> list[str]:
    """None of a short text. Otherwise its sentences, with the longest in overlapping pieces."""
    if not isinstance(content, str):
        return []
    if len(head := content[:_READ].encode()) <= (SEVERAL_LINES if "\n" in content else _LONG):
        return []
    sentences = map(str.strip, _BREAK.split(head[:_READ].decode(errors="ignore")))
    return list(dict.fromkeys(x for joined in _long_enough(sentences) for x in _pieces(joined)))


def _long_enough(sentences: Iterator[str]) -> Iterator[str]:
    held = ""
    for sentence in sentences:
        if len((held := f"{held} {sentence}".strip()).encode()) >= _SHORTEST:
            yield held
            held = ""
    if held:
        yield held


def _pieces(sentence: str) -> list[str]:
    if (size := len(sentence.encode())) <= _LONGEST:
        return [sentence]
    words, halves = _WORD.findall(sentence), round(2 * size / _PIECE)
    marks = [len(words) * half // halves for half in range(halves + 1)]
    return ["".join(words[a:b]).strip() for a, b in zip(marks, marks[2:], strict=False)]


def _affordable(texts: list[str], encoder: Encoder) -> list[str]:
    spent = accumulate(encoder.efforts(texts) if texts else ())
    return [text for text, tokens in zip(texts, spent, strict=True) if tokens <= _MOST_TOKENS]


class Passages(NamedTuple):
    """Those of some items, in a row."""

    seen: WhitenedItems
    owners: Tensor  # (passages,), the item of each
    costs: Tensor  # (passages,), to take from their logits

    @classmethod
    def of(cls, contents: Sequence[Content], encoder: Encoder, against: Background) -> Self | None:
        each = [_affordable(passages(content), encoder) for content in contents]
        if not (texts := [text for own in each for text in own]):
            return None
        seen = against.see(read_items(encoder, texts))
        owners = [row for row, own in enumerate(each) for _ in own]
        costs = seen.vectors.new_tensor([_COST * math.log(len(each[row])) for row in owners])
        return cls(
            seen, torch.tensor(owners).to(seen.counts), costs * against.strangeness(seen.own)
        )

    def raised(self, whole: Tensor, own: Tensor, thresholds: Tensor) -> Tensor:
        """The items' (items, labels) logits, given their passages' and (labels,) thresholds."""
        whole = whole.clone()
        for row in self.owners.unique().tolist():
            logits, costs = own[self.owners == row], self.costs[self.owners == row]
            best = (logits - costs[:, None]).amax(0)
            if len(logits) >= (few := max(_FEW, math.ceil(_FEW_SHARE * len(logits)))):
                usual = logits.topk(few, dim=0).values[-1]
                best -= (usual - thresholds + _NEAR).clamp(0, _MOST_LOST)
            whole[row] = whole[row].maximum(best)
        return whole
