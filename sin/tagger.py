"""The library's front door: load a model, teach it labels, tag items."""

import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

from sin.content import Content, identity
from sin.errors import SinError
from sin.heads import Table, Tagged
from sin.labels import MAX_NEGATIVES, MAX_POSITIVES, Evidence, label_id
from sin.model import Model
from sin.models.loading import load_model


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
        self._table: Table | None = None
        self._outdated = False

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
    ) -> None:
        """Learn `label` from these items, in place of any that it was taught before.

        With `name_alone` it needs no example.
        """
        key = label_id(label)
        if not key:
            raise SinError("a label cannot be blank")
        positives = self._examples(examples, "examples", MAX_POSITIVES)
        if not (positives or name_alone or key in self.model.past_labels):
            raise SinError(
                f"{label!r} needs at least one example that is not blank, or name_alone=True"
            )
        name = self._heads[key].label if key in self._heads else label.strip()
        rejected = self._examples(negatives, "negatives", MAX_NEGATIVES)
        evidence = Evidence(name, positives, rejected, description=description.strip())
        (self._heads[key],) = self.model.adapt([evidence])
        self._outdated = True

    def tag(self, items: Iterable[Content], *, scores: bool = False) -> list[Tagged]:
        """One result an item. With `scores`, each also holds the score of every label."""
        return self.model.tag(self.model.checked(items, "items"), self.table(), scores=scores)

    def table(self) -> Table:
        """The heads as they are now."""
        if self._table is None or self._outdated:
            # The old table is still alive here, so the new one can share its unchanged parts.
            self._table, self._outdated = self.model.table(list(self._heads.values())), False
        return self._table

    def _examples(self, contents: Iterable[Content], name: str, limit: int) -> Sequence[Content]:
        """As a set, capped by hash, so that neither order nor repeats matter."""
        usable = filter(self.model.can_learn_from, self.model.checked(contents, name))
        by_hash = {hashlib.sha256(identity(content)).digest(): content for content in usable}
        return [by_hash[key] for key in sorted(by_hash)[:limit]]
