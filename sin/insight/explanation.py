"""Which words of a text raise a label's score. It works for any model, by leaving them out."""

import math
import re
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from sin.data.markup import is_html
from sin.heads import Reasons, Rule, Table
from sin.model import Model

# Scripts without spaces are taken two characters at a time.
_WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]{1,2}|\S{1,40}?(?=\s|$)|\S{40}")
_MARKUP = re.compile(r"<(head|style|script)\b.*?(?:</\1>|$)|<[^<>]*>", re.DOTALL | re.IGNORECASE)
_READ_CHARS = 12_000  # no encoder reads further
_CHARS_IN_ALL = 60_000  # of the texts that are scored, which bounds the time
_FEWEST_SPANS, _MOST_SPANS = 6, 64
_LEAST_WEIGHT = 0.1  # in logits
_LEAST_SHARE = 0.25  # of the highest weight
_MOST_WORDS = 6


class Word(NamedTuple):
    """A word, or in a long text a run of words. `start` and `end` count code points."""

    text: str
    start: int
    end: int
    weight: float  # by how much the score's logit falls without it


def decisive_words(model: Model, table: Table, column: int, text: str) -> list[Word]:
    """Find the few words whose removal lowers the score most, the weightiest first."""
    is_page = is_html(text) and model.cleaned([text])[0] != text
    text = text[:_READ_CHARS]
    seen = _MARKUP.sub(lambda found: " " * len(found[0]), text) if is_page else text
    words = np.array([found.span() for found in _WORD.finditer(seen)])
    if len(words) < 2:  # a text without its only word is blank
        return []
    count = min(max(_CHARS_IN_ALL // len(text), _FEWEST_SPANS), _MOST_SPANS, len(words))
    spans = [(int(run[0, 0]), int(run[-1, 1])) for run in np.array_split(words, count)]
    texts = [text, *(text[:start] + text[end:] for start, end in spans)]
    decisions = [each for _, each in model.decide(texts, table)]
    scores, rules = np.concatenate([x.scores[:, column] for x in decisions]), decisions[0].rules
    if rules is not None and rules[0, column] in (Rule.YES, Rule.NO):  # it hides the model's score
        scores[0] = _score_from(table.explain(text, column))
    scores = scores.astype(float).clip(1e-12, 1 - 1e-7)
    whole, *without = np.log(scores / (1 - scores))
    weights = whole - np.array(without)
    least = max(_LEAST_WEIGHT, _LEAST_SHARE * weights.max())
    best = [x for x in np.argsort(-weights, kind="stable")[:_MOST_WORDS] if weights[x] >= least]
    found = ((spans[x], round(float(weights[x]), 2)) for x in best)
    return [Word(text[start:end], start, end, weight) for (start, end), weight in found]


def _score_from(reasons: Reasons) -> float:
    if reasons.levels:
        return float(expit(sum(reasons.levels.values())))
    return math.prod(reasons.factors.values()) if reasons.factors else 0.0
