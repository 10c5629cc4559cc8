"""Which examples are likely wrong: those that the rest of the evidence contradicts."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from sin.content import Content
from sin.doubt import PERSON, held_out_logits
from sin.encoders.base import as_text
from sin.labels import Evidence, copy_key, standing_answers
from sin.model import Model

LIKELY_WRONG = 0.5  # the doubt from which an example is worth pointing out unasked
_LEAST_DOUBT = 0.05
_MOST_EXAMPLES, _MOST_LABELS = 8000, 256  # that are compared with each other
_ORDINARY = 128  # items of the model's background, which stand in for noes
_SAME = 0.97  # the cosine from which one of those is an example's copy


class Suspect(NamedTuple):
    """An example, what was `said` of it, and the `doubt` of that, from 0 to 1."""

    text: Content
    label: str
    said: bool
    doubt: float
    teacher: str | None = None  # the source, unless a person said it
    rival: str | None = None  # a competing label that has the same text, or this one for a no

    @property
    def reason(self) -> str:
        if self.rival == self.label:
            return f"taught both as {self.label!r} and as not"
        if self.rival:
            return f"taught as {self.label!r} and as {self.rival!r}, which compete"
        if self.said:
            return f"taught as {self.label!r}, but unlike its other examples"
        return f"taught as not {self.label!r}, but like its examples"


class _Claim(NamedTuple):
    example: Suspect  # as yet without a doubt
    key: bytes  # which its near copies share
    weight: float  # the log odds that it is right


def find_suspects(
    model: Model, labels: Iterable[tuple[str, Evidence[Content]]], only_first: bool = False
) -> list[Suspect]:
    """Rank the doubtful examples of these named labels, worst first.

    With `only_first`, the other labels merely serve as a contrast.
    """
    found: list[Suspect] = []
    for batch in _batches(labels):
        key_of = copy_key if model.config.features else cache(copy_key)  # labels share their noes
        claims = {name: list(_claims(name, x, key_of)) for name, x in batch.items()}
        rivals = _rivals(model, batch, claims)
        for claim, doubt in _doubts(model, batch, claims):
            rival = rivals.get((claim.example.label, claim.key))
            doubt = (1 + doubt) / 2 if rival else doubt
            found.append(claim.example._replace(doubt=round(doubt, 4), rival=rival))
        if only_first:
            found = [x for x in found if x.label == next(iter(batch))]
            break
    return sorted((x for x in found if x.doubt >= _LEAST_DOUBT), key=lambda x: -x.doubt)


def _batches(
    labels: Iterable[tuple[str, Evidence[Content]]],
) -> Iterator[dict[str, Evidence[Content]]]:
    batch, examples = dict[str, Evidence[Content]](), set[int]()
    for name, evidence in labels:
        batch[name] = evidence
        examples.update(hash(str(x)) for x in _contents(evidence))
        if len(batch) == _MOST_LABELS or len(examples) >= _MOST_EXAMPLES:
            yield batch
            batch, examples = {}, set()
    if batch:
        yield batch


def _contents(evidence: Evidence[Content]) -> list[Content]:
    return [*evidence.examples, *(answer.item for answer in evidence.answers)]


def _claims(
    name: str, evidence: Evidence[Content], key_of: Callable[..., bytes]
) -> Iterator[_Claim]:
    for place, item in enumerate(evidence.examples):
        example = Suspect(item, name, place < len(evidence.positives), 0)
        yield _Claim(example, key_of(item), PERSON)
    for x in standing_answers(evidence):
        yield _Claim(Suspect(x.item, name, bool(x.yes), 0, x.source), key_of(x.item), x.weight)


def _rivals(
    model: Model, labels: Mapping[str, Evidence[Content]], claims: Mapping[str, list[_Claim]]
) -> dict[tuple[str, bytes], str]:
    """Find, by a label and an example's key, a label under which it was taught in conflict."""
    found, holders = dict[tuple[str, bytes], str](), defaultdict(list)
    for name, own in claims.items():
        yes, no = ({x.key for x in own if x.example.said is side} for side in (True, False))
        found |= dict.fromkeys(((name, key) for key in yes & no), name)
        for key in yes if model.exclusive or labels[name].group else ():
            holders[key, model.exclusive or labels[name].group].append(name)
    for (key, _), names in holders.items():
        above = {x for name in names for x in labels[name].rules.ancestors}
        names = [name for name in names if labels[name].rules.key not in above]
        for name in names if len(names) > 1 else ():
            found[name, key] = names[name == names[0]]
    return found


def _doubts(
    model: Model, labels: Mapping[str, Evidence[Content]], claims: Mapping[str, list[_Claim]]
) -> Iterator[tuple[_Claim, float]]:
    """Judge each claim. Other labels' examples and some ordinary items count as unsaid noes."""
    claims = {name: own for name, own in claims.items() if any(x.example.said for x in own)}
    contents = {x.key: x.example.text for own in claims.values() for x in own}
    if not contents:
        return
    names = [] if model.config.features else [as_text(x, labels[x].description) for x in claims]
    vectors, background = model.in_context([*contents.values(), *names])
    ordinary = background[-_ORDINARY:]
    is_copy = (ordinary @ vectors.T).max(1) > _SAME * np.square(ordinary).sum(1)
    vectors = np.r_[vectors, ordinary[~is_copy]]
    said, row_of = np.zeros((len(vectors), len(claims))), {x: n for n, x in enumerate(contents)}
    for column, own in enumerate(claims.values()):
        for x in sorted(own, key=lambda x: (x.weight, x.example.said)):
            said[row_of[x.key], column] = x.weight if x.example.said else -x.weight
    is_name = np.eye(len(vectors), len(claims), -len(contents), bool) & bool(names)
    logits = held_out_logits(vectors, said, is_name)
    for column, own in enumerate(claims.values()):
        for x in own:
            support = logits[row_of[x.key], column] * (1 if x.example.said else -1)
            yield x, float(expit(-support - x.weight))
