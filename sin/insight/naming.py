"""Naming a group of texts by the words that set it apart from the stream."""

from collections.abc import Sequence

import numpy as np
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, CountVectorizer

_KEYWORDS = 5
_READ = 1000  # characters of a text
_WORD = r"(?u)\b[^\W\d_][\w+#]{1,29}(?<![+#]{3})"
_FILLERS = (
    "don",
    "didn",
    "doesn",
    "isn",
    "hasn",
    "haven",
    "won",
    "ve",
    "ll",
    "did",
    "does",
    "just",
)
# scikit-learn's list holds some words that can be a subject.
_SUBJECTS = {"bill", "fire", "interest", "system", "call", "name", "amount", "empty", "twice"}
_STOP_WORDS = sorted(ENGLISH_STOP_WORDS.union(_FILLERS) - _SUBJECTS)
_FREQUENT = 0.25  # of a group's texts, in which a second word of its name must be


class Vocabulary:
    def __init__(self, texts: Sequence[str]) -> None:
        self._texts = [text[:_READ] for text in texts]
        counter = CountVectorizer(binary=True, token_pattern=_WORD, stop_words=_STOP_WORDS)
        # One text with a word in it, since an empty vocabulary is an error.
        self._uses = counter.fit_transform([*self._texts, "word"])[:-1]
        self._words, self._split = counter.get_feature_names_out(), counter.build_analyzer()
        self._overall = self._uses.sum(0).A1

    def keywords(self, rows: Sequence[int]) -> list[str]:
        """The most telling first."""
        own = self._uses[rows].sum(0).A1
        usual = (self._overall - own + 1) / (len(self._texts) - len(rows) + 2)
        worth = own * np.log((own + 1e-9) / len(rows) / usual) * (own > 1)
        best = np.argsort(-worth, kind="stable")[:_KEYWORDS]
        return [str(self._words[column]) for column in best if worth[column] > 0]

    def name(self, rows: Sequence[int], keywords: Sequence[str]) -> str:
        """The first keyword, with the next that often goes with it, in their usual order."""
        texts = [self._split(self._texts[row]) for row in rows[:200]]
        for second in keywords[1:]:
            both = [words for words in texts if keywords[0] in words and second in words]
            if len(both) >= max(_FREQUENT * len(texts), 2):
                before = sum(x.index(second) < x.index(keywords[0]) for x in both) > len(both) / 2
                return f"{second} {keywords[0]}" if before else f"{keywords[0]} {second}"
        return keywords[0] if keywords else ""
