"""The library's front door: load a model, teach it labels, tag items."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np

from sin.content import Content
from sin.encoders.remembering import Remembering
from sin.errors import SinError
from sin.explanation import Word, telling_words
from sin.heads import Table, Tagged
from sin.labels import MAX_FORMER_NAMES, Evidence, label_id
from sin.model import Model
from sin.models.loading import load_model
from sin.review import least_sure
from sin.teaching import capped, content_key, distinct, unasked

_REMEMBERED = 8192  # encodings of examples
_CHARS_A_PASSAGE = 50  # of a long text, each of which is encoded apart


class Tagger:
    """Items are texts, or feature vectors (sequences of numbers, or `Sparse`), as the model reads.

    tagger = Tagger.load("builtin")
    tagger.teach("sourdough", ["My starter smells of acetone", "How often to feed a starter?"])
    tagger.tag(["Can I freeze a sourdough starter?"])[0].tags
    """

    def __init__(self, model: Model, *, past_labels: bool = True) -> None:
        self.model = model
        heads = model.past_heads() if past_labels else []
        self._heads = {label_id(head.label): head for head in heads}
        self._evidence: dict[str, Evidence[Content]] = {}
        self._table: Table | None = None
        self._outdated = False
        self._learner = model.remembering_texts(_REMEMBERED)

    @classmethod
    def load(
        cls,
        source: str | Path = "builtin",
        *,
        device: str = "auto",
        past_labels: bool = True,
        exclusive: bool = False,
    ) -> Self:
        """Open a model folder, or `builtin`. `device` is `auto`, `cpu` or `cuda`.

        If `exclusive`, an item gets at most one tag.
        """
        return cls(load_model(source, device, exclusive=exclusive), past_labels=past_labels)

    @property
    def labels(self) -> list[str]:
        return sorted(head.label for head in self._heads.values())

    def teach(
        self,
        label: str,
        examples: Iterable[Content],
        negatives: Iterable[Content] = (),
        *,
        description: str = "",
        name_alone: bool = False,
        group: str | None = None,
    ) -> None:
        """Learn `label` from these items, in place of any that it was taught before.

        With `name_alone` it needs no example. An item gets at most one tag of a `group`.
        """
        key = _key(label)
        if not isinstance(group, str | None):
            raise SinError(f"group must be a name, not {type(group).__name__}")
        held = self._evidence.get(key, Evidence(self.model.past_labels.get(key, label.strip())))
        positives = self._examples(examples, "examples")
        if not (positives or name_alone or label_id(held.name) in self.model.past_labels):
            raise SinError(
                f"{label!r} needs at least one example that is not blank, or name_alone=True"
            )
        given = Evidence(held.name, positives, self._examples(negatives, "negatives"))
        shown = self._heads[key].label if key in self._heads else held.name
        given = replace(given, description=description.strip(), group=label_id(group or "") or None)
        self._learn(shown, replace(given, former_names=held.former_names))

    def rename(self, label: str, name: str) -> None:
        """The label keeps its examples, and what its former names said of it."""
        old, new = self._known(label), _key(name)
        if new != old and (new in self._heads or new in self.model.past_labels):
            raise SinError(f"there is a label {name!r} already")
        held = self._evidence.get(old, Evidence(self._heads[old].label))
        if label_id(held.name) not in self.model.past_labels:  # the model knows those by name
            first, *later = *held.former_names, old
            former = [x for x in dict.fromkeys([first, *sorted(later)]) if x != new]
            held = replace(held, name=name.strip(), former_names=former[:MAX_FORMER_NAMES])
        self._learn(name.strip(), held)
        if new != old:
            del self._heads[old]
            self._evidence.pop(old, None)

    def review(self, label: str, items: Iterable[Content], count: int = 20) -> list[int]:
        """Indices into `items`: those most worth an answer, and none that the label was taught.

        Called again with the same texts, it does not encode them again.
        """
        key, items = self._known(label), self.model.checked(items, "items")
        if count < 0:
            raise SinError(f"count is {count}: ask for none or more")
        if not items:
            return []
        if isinstance(memory := self._learner.encoder, Remembering):
            memory.make_room(_REMEMBERED + sum(2 + len(x) // _CHARS_A_PASSAGE for x in items))
        head = self._heads[key]
        rivals = [x for x in self._heads.values() if x is head or self.model.competes(head, x)]
        table = self._learner.table(rivals)
        column = table.labels.index(head.label)
        scores = np.concatenate(
            [x.scores[:, column] for _, x in self._learner.decide(items, table)]
        )
        taught = map(content_key, self._evidence[key].examples if key in self._evidence else ())
        return unasked(
            least_sure(self.model, scores, table.threshold(column)), items, taught, count
        )

    def explain(self, label: str, text: str) -> list[Word]:
        """The words of `text` that raise the label's score most."""
        name, (item,) = self._heads[self._known(label)].label, self.model.checked([text], "text")
        if not isinstance(item, str):
            raise SinError("only a text has words to explain a score by")
        return telling_words(self.model, self.table(), self.table().labels.index(name), item)

    def tag(self, items: Iterable[Content], *, scores: bool = False) -> list[Tagged]:
        """One result an item. With `scores`, each also holds the score of every label."""
        return self.model.tag(self.model.checked(items, "items"), self.table(), scores=scores)

    def table(self) -> Table:
        """The heads as they are now."""
        if self._table is None or self._outdated:
            # The old table is still alive here, so the new one can share its unchanged parts.
            self._table, self._outdated = self.model.table(list(self._heads.values())), False
        return self._table

    def _learn(self, shown: str, evidence: Evidence[Content]) -> None:
        (head,) = self._learner.adapt([capped(evidence, self.model.caps)])
        self._heads[label_id(shown)] = replace(head, label=shown)
        self._evidence[label_id(shown)], self._outdated = evidence, True

    def _known(self, label: str) -> str:
        if (key := _key(label)) not in self._heads:
            raise SinError(f"there is no label {label!r}: teach it first")
        return key

    def _examples(self, contents: Iterable[Content], name: str) -> Sequence[Content]:
        return distinct(filter(self.model.can_learn_from, self.model.checked(contents, name)))


def _key(label: str) -> str:
    if not (key := label_id(label)):
        raise SinError("a label cannot be blank")
    return key
