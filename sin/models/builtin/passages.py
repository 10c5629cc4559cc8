"""Long texts: their passages, and the footers that a label's examples share.

Each passage is scored apart, or one sentence would drown in the rest. A footer, such as a signature
or a legal notice, is taken off the examples, or the label would learn to tag it.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, chain, compress, pairwise
from typing import NamedTuple, Self, cast

import numpy as np
from torch import Tensor

from sin.content import Content
from sin.encoders import Encoder, SentenceEncoder
from sin.encoders.parts import in_runs
from sin.labels import Evidence
from sin.models.builtin.background import Background
from sin.models.builtin.items import EncodedItems, WhitenedItems, read_items

# In bytes of UTF-8, which count about alike for the same meaning in any script.
_LONG, _READ = 600, 14_000  # of a text
_SEVERAL_LINES = 120  # from which a text with a line break is long too: it may end in a footer
_SHORTEST, _LONGEST, _PIECE = 16, 240, 120  # of a passage
_MOST_TOKENS = 3072  # of a text's passages together. Codes and punctuation take one for each byte
_MARKS = 8  # tokens that an encoder may add to a passage
_PASSAGES_A_PASS = 1024
_BREAK = re.compile(r"(?<=[.!?\u061f\u0964])\s+|(?<=[\u3002\uff01\uff1f])|\n")
_WORD = re.compile(r"\S{1,12}\s*")
# A passage that is unlike all the background may score high by chance, and the likelier the more
# there are. This is in logits, for each e-fold of their number and each unit of missing cosine.
_COST = 8.0
# A passage must also stand out. It loses logits if the best few of its text are near the threshold.
_FEW, _FEW_SHARE, _NEAR, _MOST_LOST = 4, 0.15, 4.0, 3.0

_FEWEST_FOOTERS, _FOOTER_SHARE = 3, 0.4  # of the positives must have a footer's line


def cut_passages(content: Content) -> list[str]:
    """Cut a long text into sentences, and the longest of them into pieces. Others give none."""
    if not isinstance(content, str):
        return []
    if len(head := content[:_READ].encode()) <= (_SEVERAL_LINES if "\n" in content else _LONG):
        return []
    sentences = map(str.strip, _BREAK.split(head[:_READ].decode(errors="ignore")))
    return list(dict.fromkeys(x for joined in _long_enough(sentences) for x in _pieces(joined)))


def _long_enough(sentences: Iterator[str]) -> Iterator[str]:
    """Join each sentence that is too short to the next."""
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
    words, count = _WORD.findall(sentence), round(size / _PIECE)
    marks = [len(words) * piece // count for piece in range(count + 1)]
    return ["".join(words[start:end]).strip() for start, end in pairwise(marks) if start < end]


def _within_budget(texts: list[str], encoder: Encoder) -> list[str]:
    """Keep the first passages of a text, up to its budget of tokens."""
    if sum(len(text.encode()) + _MARKS for text in texts) <= _MOST_TOKENS:
        return texts
    spent = accumulate(encoder.token_counts(texts))
    return [text for text, tokens in zip(texts, spent, strict=True) if tokens <= _MOST_TOKENS]


class Reading(NamedTuple):
    """Some encoded items, and the passages of the long texts among them."""

    items: EncodedItems
    passages: EncodedItems
    sizes: list[int]  # each item's number of passages


def read_with_passages(encoder: Encoder, contents: Sequence[Content]) -> Iterator[Reading]:
    """Encode the items in order, a batch at a time, so that long texts do not pile up.

    A transformer reads each token once: a long text's vector is the mean of its passages'.
    """
    whole = list(map(cut_passages, contents))
    for run in in_runs(map(len, whole), _PASSAGES_A_PASS):
        some, cut = contents[run], [x and _within_budget(x, encoder) for x in whole[run]]
        if not any(cut):
            read = read_items(encoder, some)
            yield Reading(read, read.take([]), [0] * len(some))
            continue
        pieces = [own or [str(text)] for text, own in zip(some, cut, strict=True)]
        read = read_items(encoder, texts := [*chain(*pieces)])
        spans = [range(*ends) for ends in pairwise(accumulate(map(len, pieces), initial=0))]
        if any(encoder.token_counts(texts[:1])):
            encodings = read.encodings.merged([*map(len, spans)], [len(x) + 1 for x in texts])
        else:
            encodings = encoder.encode_parts(some)
        unread = [
            flag or (bool(own) and (own != every or len(str(text).encode()) > _READ))
            for flag, text, every, own in zip(encodings.cut, some, whole[run], cut, strict=True)
        ]
        terms = [np.unique(np.concatenate(read.terms[x.start : x.stop])) for x in spans]
        passages = read.take(row for x, own in zip(spans, cut, strict=True) if own for row in x)
        items = EncodedItems(encodings._replace(cut=unread), terms)
        yield Reading(items, passages, list(map(len, cut)))


def read_contents(encoder: Encoder, contents: Sequence[Content]) -> EncodedItems:
    """Encode items as a table does, and keep no passages."""
    return EncodedItems.joined([each.items for each in read_with_passages(encoder, contents)])


class Passages(NamedTuple):
    """The passages of some items, in one row."""

    items: WhitenedItems
    sizes: list[int]  # each item's number of them
    costs: Tensor  # (passages,), the penalty that is subtracted from each one's logits

    @classmethod
    def of(cls, read: EncodedItems, sizes: list[int], against: Background) -> Self:
        """Whiten the passages, and find their penalties."""
        items = against.whiten(read)
        costs = items.vectors.new_tensor([_COST * math.log(x) for x in sizes for _ in range(x)])
        return cls(items, sizes, costs * against.novelty(items.whitened))

    def raised(self, whole: Tensor, of_passages: Tensor, thresholds: Tensor) -> Tensor:
        """Raise each item's logits to those of its best passage, less that passage's penalty.

        `whole` is (items, labels), `of_passages` is (passages, labels) and `thresholds` is
        (labels,).
        """
        whole = whole.clone()
        each = zip(of_passages.split(self.sizes), self.costs.split(self.sizes), strict=True)
        for row, (logits, costs) in compress(enumerate(each), self.sizes):
            best = (logits - costs[:, None]).amax(0)
            if len(logits) >= (few := max(_FEW, math.ceil(_FEW_SHARE * len(logits)))):
                usual = logits.topk(few, dim=0).values[-1]
                best -= (usual - thresholds + _NEAR).clamp(0, _MOST_LOST)
            whole[row] = whole[row].maximum(best)
        return whole


def without_footer(
    evidence: Evidence[Content], encoder: SentenceEncoder
) -> tuple[Evidence[Content], list[str]]:
    """Strip the footer that the positives share. Return the evidence and the footers.

    Shared lines that fit the label's name better than the rest of the texts are no footer.
    """
    texts = cast(Sequence[str], evidence.positives)
    uses = Counter(line for text in texts for line in set(_lines(text)))
    shared = {
        line
        for line, count in uses.items()
        if count >= max(_FEWEST_FOOTERS, _FOOTER_SHARE * len(texts))
    }
    parts = [_split(text, shared) for text in texts] if shared else []
    if not (footers := sorted({footer for _, footer in parts if footer})):
        return evidence, []
    bodies = [body for body, footer in parts if footer][:_FEWEST_FOOTERS]
    name = encoder.encode_names([evidence.name], [evidence.description])[0]
    fits = encoder.encode([footers[0], *bodies])[0] @ name
    if fits[0] > max(float(fits[1:].max()), 0) + 0.1:
        return evidence, []
    return replace(evidence, positives=[body for body, _ in parts]), footers


def _lines(text: str) -> list[str]:
    return [line for line in map(str.strip, text.splitlines()) if line]


def _split(text: str, shared: set[str]) -> tuple[str, str]:
    """Split a text into its body and its footer. A shared greeting is dropped too."""
    lines = _lines(text)
    own = [place for place, line in enumerate(lines) if line not in shared]
    if not own or len((footer := "\n".join(lines[own[-1] + 1 :])).encode()) < _SEVERAL_LINES:
        return text, ""
    start = own[0] if len(" ".join(lines[: own[0]]).split()) <= 3 else 0
    return "\n".join(lines[start : own[-1] + 1]), footer
