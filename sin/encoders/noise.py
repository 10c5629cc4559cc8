"""Noise in a text: encoded blobs, the tracking parts of links, and slips of spelling."""

import math
import re
from bisect import bisect
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import takewhile
from operator import eq
from string import ascii_lowercase

_SHORTEST_BLOB = 32  # characters; anything shorter may be a code that means something
_BLOB = re.compile(rf"[\w+/-]{{{_SHORTEST_BLOB},}}=*", re.ASCII)
_UNLIKE_WORDS = re.compile(r"[a-z](?=[A-Z\d])|[A-Z](?=\d)|\d(?=[A-Za-z])|(\w)(?=\1\1)")
_DATA_URI = re.compile(r"(?:!\[[^\]\s]{0,40}\])?\(?data:[\w/+.;=-]{0,80};base64,[\w+/=%-]*\)?")
_HEX_DUMP = re.compile(r"(?<!\S)(?:(?:0x)?(?:[\da-f]{2}){1,4}[:,]?(?:\s+|$)){8,}", re.IGNORECASE)
_HEX_BYTE = re.compile(r"\d[a-f]|[a-f]\d|0x", re.IGNORECASE)
_URL = re.compile(r"https?://[^\s<>\"()\[\]]+")
_TRACKING = re.compile(r"(?:utm|mc|pk|mtm|_hs|_ga|mkt)_?\w*=|\w*cl[ik]d=|(?:igshid|ref|si|trk)=")
_REDIRECT = re.compile(r"\b(?:clicks?|ct|(?:safe)?links?|redirect|trk)\b")

_WORD = re.compile(r"([(\"]?)([a-z]{4,20})([.,;:!?)\"]{0,3})")
_INFLECTION = re.compile(r"(?:e?s|e?d|ing|e?rs?|ly|y|able|less|ness|ish)$")
_PREFIXES, _VOWELS = {"de", "re", "un", "out", "pre", "sub"}, set("aeiou")
_MOST_WORDS = 4000  # that are mended in one text; no encoder reads more
_SLIP_WEIGHT = 0.1  # of a slip against a rare word; more mends more, and harms more jargon
_FEWEST_JUDGED, _JUDGED_CHARS, _KNOWN_SHARE = 20, 300, 0.35


def without_blobs(text: str) -> str:
    """Leave out base64, hex dumps and links' tracking, unless they are the whole text."""
    kept, words = text, text.split()
    if "://" in text or max(map(len, words), default=0) >= _SHORTEST_BLOB:
        kept = _URL.sub(_without_tracking, _DATA_URI.sub(" ", kept))
        kept = _BLOB.sub(lambda run: " " if _is_blob(run[0]) else run[0], kept)
    if len(words) >= 8 and _HEX_BYTE.search(kept):
        kept = _HEX_DUMP.sub(lambda run: "" if _HEX_BYTE.search(run[0]) else run[0], kept)
    return text if kept == text else kept.strip() or text


def may_be_noise(word: str) -> bool:
    """Tell whether `without_blobs` could change a text because of this word."""
    return len(word) >= _SHORTEST_BLOB or "://" in word or bool(_HEX_BYTE.search(word))


def _is_blob(run: str) -> bool:
    """Tell random characters from a long name or path, by how often their kind changes."""
    return len(_UNLIKE_WORDS.findall(run)) > len(run) / 4


def _has_blob(text: str) -> bool:
    return any(map(_is_blob, _BLOB.findall(text)))


def _without_tracking(url: re.Match[str]) -> str:
    """Keep a link's meaningful parts. One that only redirects has none."""
    address, _, query = url[0].partition("?")
    steps, fields = address.split("/"), query.split("&")
    if _REDIRECT.search(address) and any(map(_has_blob, steps + fields)):
        return " "
    address = "/".join(step for step in steps if not _has_blob(step))
    query = "&".join(x for x in fields if not (_TRACKING.match(x) or _has_blob(x)))
    return f"{address}?{query}" if query else address


class Speller:
    """A noisy-channel spelling corrector, made from a vocabulary that lists common words first.

    A word is mended if it is likelier as a slip for a known word than as a rare word of its own.
    So jargon that looks like a word stays, as does anything with a capital, a digit or a mark.
    """

    def __init__(self, vocabulary: Mapping[str, int]) -> None:
        words = (x for x in vocabulary if x.isascii() and x.isalpha() and len(x) > 1)
        ordered = sorted(words, key=vocabulary.__getitem__)
        self._ranks = {word: rank for rank, word in enumerate(ordered, 10)}
        self._by_alphabet = sorted(ordered)
        self._mended_word = lru_cache(50_000)(self._mend_word)

    def mended(self, text: str) -> str:
        """Mend the misspelt words of a text, and change nothing else."""
        words = text.split(maxsplit=_MOST_WORDS)[:_MOST_WORDS]
        mends = {
            word: mend
            for word in set(words).difference(self._ranks)
            if len(word) < _SHORTEST_BLOB and (mend := self._mended_word(word))
        }
        return re.sub(r"\S+", lambda word: mends.get(word[0], word[0]), text) if mends else text

    def mends(self, word: str) -> bool:
        """Tell whether `mended` would change this word."""
        return word not in self._ranks and bool(self._mended_word(word))

    def knows_language(self, texts: Sequence[str]) -> bool:
        """Tell whether a fair share of the texts' words is known, or they are too few to say."""
        words = [x.strip('.,;:!?()"').lower() for t in texts for x in t[:_JUDGED_CHARS].split()]
        known = [word in self._ranks for word in words if len(word) > 3 and word.isalpha()]
        return len(known) < _FEWEST_JUDGED or sum(known) >= _KNOWN_SHARE * len(known)

    def _mend_word(self, written: str) -> str | None:
        if not (parts := _WORD.fullmatch(written)):
            return None
        before, word, after = parts.groups()
        if word in self._ranks or self._is_derived(word):
            return None
        # By Zipf's law, a word's frequency is about a tenth of the inverse of its rank.
        edits = _edits(word, self._known_letters(word))
        known = ((0.1 / self._ranks[x] * p, x) for x, p in edits if x in self._ranks)
        chance, meant = max(known, default=(0, ""))
        if meant and _SLIP_WEIGHT * chance / len(word) > self._chance_as_rare_word(word):
            return before + meant + after
        return None

    def _known_letters(self, word: str) -> int:
        """Count the first letters that a word shares with a known one. No slip can lie later."""
        place = bisect(self._by_alphabet, word)
        around = self._by_alphabet[max(place - 1, 0) : place + 1]
        return max((len([*takewhile(bool, map(eq, word, x))]) for x in around), default=0)

    def _is_derived(self, word: str) -> bool:
        """Tell whether a word is a known one with an affix, or two known ones joined."""
        root, known = _INFLECTION.sub("", word), self._ranks
        if len(root) > 2 and any(x in known for x in (root, root + "e")):
            return True
        halves = ((word[:cut], word[cut:]) for cut in range(2, len(word) - 2))
        return any(
            b in known and (a in _PREFIXES or (len(a) > 3 and a in known)) for a, b in halves
        )

    def _chance_as_rare_word(self, word: str) -> float:
        """Compute the word's probability under a trigram model of the vocabulary's letters."""
        triples, pairs = self._letter_counts
        steps = zip(f"  {word}", f" {word}", f"{word} ", strict=False)
        return math.prod((triples[a, b, c] + 0.1) / (pairs[a, b] + 2.7) for a, b, c in steps)

    @cached_property
    def _letter_counts(self) -> tuple[Counter[tuple[str, ...]], Counter[tuple[str, ...]]]:
        letters = f"  {'  '.join(self._ranks)} "
        triples = Counter[tuple[str, ...]](zip(letters, letters[1:], letters[2:], strict=False))
        pairs = Counter[tuple[str, ...]]()
        for (a, b, c), count in triples.items():
            pairs[a, b] += count * (b + c != "  ")
        return triples, pairs


def _edits(word: str, last: int) -> Iterator[tuple[str, float]]:
    """Yield what a word may be one slip away from, with how likely such a slip is.

    It lies at the index `last` or before. The first letter is seldom wrong, and much jargon differs
    from a common word only there.
    """
    for cut in range(1, min(last + 1, len(word))):
        start, letter, rest = word[:cut], word[cut], word[cut + 1 :]
        yield start + rest[:1] + letter + rest[1:], 1
        yield start + rest, 1 if letter == start[-1] else 0.001
        for other in ascii_lowercase:
            yield start + other + letter + rest, 1
            yield start + other + rest, 0.01 if letter in _VOWELS and other in _VOWELS else 0.0001
