"""Evidence as a model wants it, and the items still to ask about."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from sin.content import Content, identity, is_blank
from sin.labels import Caps, Evidence, rounded

_EXAMPLES_A_LABEL = 32


def content_key(content: Content) -> bytes:
    """Equal for equal contents. Where examples are capped, those of the lowest keys are kept."""
    return hashlib.sha256(identity(content)).digest()


def distinct(contents: Iterable[Content]) -> list[Content]:
    """As a set, so that neither order nor repeats matter."""
    by_key = {content_key(content): content for content in contents}
    return [by_key[key] for key in sorted(by_key)]


def capped(evidence: Evidence[Content], caps: Caps) -> Evidence[Content]:
    """With the counts of the positives and the negatives, if a cap leaves some of them out."""

    def kept(examples: Sequence[Content], cap: int) -> Sequence[Content]:
        return examples if len(examples) <= cap else sorted(examples, key=content_key)[:cap]

    def given(examples: Sequence[Content], cap: int, counted: int) -> int:
        return max(counted, rounded(len(examples)) if len(examples) > cap else 0)

    return replace(
        evidence,
        positives=kept(evidence.positives, caps.positives),
        negatives=kept(evidence.negatives, caps.negatives),
        passed_over=kept(evidence.passed_over, caps.passed_over),
        all_positives=given(evidence.positives, caps.positives, evidence.all_positives),
        all_negatives=given(evidence.negatives, caps.negatives, evidence.all_negatives),
    )


def in_order(evidence: Evidence[Content]) -> Evidence[Content]:
    """For a learner that deals positives into folds. Neither their order nor copies may matter."""
    return replace(evidence, positives=distinct(evidence.positives))


def passes(evidence: Sequence[Evidence[Content]], most: int) -> Iterator[list[Evidence[Content]]]:
    """Runs of at most this many labels, and of fewer where they have many examples."""
    run: list[Evidence[Content]] = []
    for each in evidence:
        run.append(each)
        if len(run) == most or sum(len(x.examples) for x in run) >= most * _EXAMPLES_A_LABEL:
            yield run
            run = []
    if run:
        yield run


def unasked(
    order: Iterable[int], items: Sequence[Content], known: Iterable[bytes], count: int
) -> list[int]:
    """The first `count` indices in `order` whose items are not blank, repeated or `known`."""
    seen = set(known)
    found: list[int] = []
    for index in order:
        if len(found) == count:
            break
        if not is_blank(items[index]) and (key := content_key(items[index])) not in seen:
            seen.add(key)
            found.append(int(index))
    return found
