"""Searching the whole join window.

A session keeps the window's items in blocks, with their sketches, and reads only what has come
since its last search. What does not fit into its memory is read again each time.
"""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import AliasChoices, Field

from sin.content import Content, Sparse, is_blank
from sin.errors import ContentError
from sin.insight.search import Sketches, rank
from sin.model import Model
from sin.progress import Track, untracked
from streamer.actions.labels.examples import version_of
from streamer.actions.labels.review import checked_input
from streamer.actions.labels.scorer import item_view, learnable_items
from streamer.actions.recent import not_forgotten
from streamer.actions.session import ClusterSession
from streamer.actions.views import Limit, SearchResult, Token
from streamer.errors import UserError
from streamer.inputs.decoding import model_input
from topics import messages
from topics.messages import Id
from topics.plain import PlainEntry, encode
from topics.records import JoinItem

_ALL_RANKED = 1000  # items, up to which the model reads them all
_SHORTLIST = 120  # items that it reads otherwise, beside those that were asked for
_WITH_EVERY_WORD = 20  # of those, the places kept for texts that hold the whole query
_KEPT_BYTES, _BLOCK_BYTES, _SMALL_BLOCK_BYTES = 256 * 2**20, 4 * 2**20, 2**18
_BYTES_AN_ITEM = 800  # beside its content
_Query = Annotated[
    str | None, Field(max_length=2000, validation_alias=AliasChoices("text", "q", "query"))
]


def search(
    session: ClusterSession,
    text: _Query = None,
    like: Id | None = None,
    limit: Limit = 20,
    shown: Token | None = None,
    *,
    track: Track = untracked,
) -> SearchResult:
    """Search the join window by words and meaning: near a text, or like an item.

    Of items with the same content, it gives the newest.
    """
    if bool(text and text.strip()) == bool(like):
        raise UserError("give either a text to search for, or the id of an item to find more like")
    model = session.model()
    if text and model.config.features:
        raise UserError("this model reads features, not text: search by the id of an item")
    asked = version_of(session, like, shown).content if like else messages.Content(text=text)
    query = checked_input(model, asked)
    if not isinstance(index := session.search_index, _Index) or index.model is not model:
        index = session.search_index = _Index(session, model)  # so also after a forgetting
    entries, searched = index.shortlist(query, limit + _SHORTLIST, track)
    found = (JoinItem.model_validate_json(encode(entry)) for entry in entries)
    items, inputs = learnable_items(model, list(not_forgotten(found, session.register())))
    rows, cosines, close = rank(model, query, inputs)
    views = [item_view(items[x], similarity=round(float(cosines[x]), 3)) for x in rows[:limit]]
    return SearchResult(items=views, searched=searched, close=close, more=len(items) > limit)


class _Candidate(NamedTuple):
    score: float  # a guess
    has_every_word: bool
    entry: PlainEntry


class _Block:
    """The items of consecutive records in one partition, each id once."""

    def __init__(self, model: Model, start: int) -> None:
        self._model = model
        self.span, self.size = range(start, start), 0
        self.items: dict[str, tuple[int, PlainEntry]] = {}  # each with its record's offset

    def add(self, offset: int, entries: list[PlainEntry]) -> None:
        self.span = range(self.span.start, offset + 1)
        for entry in entries:
            try:
                self._model.encoder.check(content := model_input(entry.content, self._model))
            except ContentError:
                continue
            self.items.pop(entry.id, None)
            if not is_blank(content):
                self.items[entry.id] = offset, entry
                self.size += _BYTES_AN_ITEM + _bytes(content)

    @cached_property
    def offsets(self) -> NDArray[np.int64]:
        return np.array([offset for offset, _ in self.items.values()], np.int64)

    @cached_property
    def entries(self) -> list[PlainEntry]:
        return [entry for _, entry in self.items.values()]

    @cached_property
    def sketches(self) -> Sketches:
        return Sketches.of(self._model, [model_input(x.content, self._model) for x in self.entries])

    def candidates(self, query: Sketches, count: int, start: int) -> list[_Candidate]:
        """Pick the likeliest items from the offset `start` on. Of equal ones, the newer wins."""
        scores, whole = self.sketches.likeness(query)
        rows = np.lexsort((-np.arange(len(scores)), -scores))
        rows = rows[self.offsets[rows] >= start]

        def pick(rows: Iterable[int], most: int) -> list[_Candidate]:
            return _distinct((_Candidate(scores[x], whole[x], self.entries[x]) for x in rows), most)

        return pick(rows, count) + pick(rows[whole[rows]], _WITH_EVERY_WORD)


class _Index:
    """The join window's blocks, by partition and oldest first."""

    def __init__(self, session: ClusterSession, model: Model) -> None:
        self.model, self._recent = model, session.recent
        self._kept: dict[Any, list[_Block]] = {}

    def shortlist(self, query: Content, count: int, track: Track) -> tuple[list[PlainEntry], int]:
        """Choose the items that the model should rank, and count all that were looked at."""
        blocks, first = track(self._blocks(), "Searching"), []
        for each in blocks:
            first.append(each)
            if sum(len(block.items) for block, _ in first) > _ALL_RANKED:
                break
        else:
            newest = {
                x.id: _Candidate(0, False, x)
                for block, start in first
                for offset, x in block.items.values()
                if offset >= start
            }
            return [x.entry for x in _best(newest.values(), _ALL_RANKED)], len(newest)
        sketch, searched, found = Sketches.of(self.model, [query]), 0, list[_Candidate]()
        for block, start in chain(first, blocks):
            if block.items:
                # An id that has come again stands for its newer content.
                found = [x for x in found if x.entry.id not in block.items]
                found = _best(found + block.candidates(sketch, count, start), 2 * count)
                searched += int((block.offsets >= start).sum())
        return [x.entry for x in _best(found, count)], searched

    def _blocks(self) -> Iterator[tuple[_Block, int]]:
        """Yield all blocks, each with the offset at which its partition's window now starts."""
        for partition, offsets in (bounds := self._recent.bounds()).items():
            kept = self._kept.setdefault(partition, [])
            kept[:] = [x for x in kept if offsets.start < x.span.stop <= offsets.stop]
            if kept and kept[-1].size < _SMALL_BLOCK_BYTES and kept[-1].span.stop < offsets.stop:
                kept.pop()  # to be read again with what follows it
            yield from ((block, offsets.start) for block in kept)
            room = _KEPT_BYTES // len(bounds) - sum(block.size for block in kept)
            unread = range(kept[-1].span.stop if kept else offsets.start, offsets.stop)
            for block in self._read(partition, unread):
                if (room := room - block.size) >= 0:
                    kept.append(block)
                yield block, offsets.start

    def _read(self, partition: Any, offsets: range) -> Iterator[_Block]:
        block = _Block(self.model, offsets.start)
        for offset, entries in self._recent.entries(partition, offsets):
            block.add(offset, entries)
            if block.size >= _BLOCK_BYTES:
                yield block
                block = _Block(self.model, offset + 1)
        if block.span:
            yield block


def _best(candidates: Iterable[_Candidate], count: int) -> list[_Candidate]:
    """Keep the best `count` distinct contents, and the best of those with every word."""
    ranked = sorted(candidates, key=lambda x: (-x.score, -x.entry.ts))
    whole = _distinct((x for x in ranked if x.has_every_word), _WITH_EVERY_WORD)
    return _distinct(chain(_distinct(ranked, count), whole), count + len(whole))


def _distinct(candidates: Iterable[_Candidate], count: int) -> list[_Candidate]:
    """Take the first `count` different contents."""
    found: dict[bytes, _Candidate] = {}
    for candidate in candidates:
        if len(found) == count:
            break
        found.setdefault(encode(candidate.entry.content), candidate)
    return list(found.values())


def _bytes(content: Content) -> int:
    """Estimate the memory for an item's content."""
    if isinstance(content, str):
        return 2 * len(content)
    return 64 * len(content.values) if isinstance(content, Sparse) else 32 * len(content)
