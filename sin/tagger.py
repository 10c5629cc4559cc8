"""The library's front door: load a model, teach it labels, tag items."""

import logging
import secrets
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from sin.content import Content
from sin.data.cells import as_name, label_names
from sin.defaults import BUILTIN_ENCODERS
from sin.encoders.cache import EncodingCache
from sin.errors import SinError
from sin.heads import AnyHead, Table, Tagged, with_settings
from sin.insight.explanation import Word, decisive_words
from sin.insight.review import review_order, unanswered
from sin.insight.suspects import Suspect, find_suspects
from sin.labels import (
    NO_RULES,
    Evidence,
    Rules,
    capped,
    distinct,
    label_id,
    ordered_former_names,
    with_positives,
)
from sin.lessons import Lessons, Taught
from sin.model import Model
from sin.models.loading import load_model
from sin.taxonomy import check_pattern, check_tree, lineage
from sin.teachers.asking import Report, ask
from sin.teachers.questions import Teacher

if TYPE_CHECKING:
    from sin.tuning import Tuning

log = logging.getLogger(__name__)

_MULTILINGUAL = "builtin-multilingual reads most scripts"
_CACHED_ENCODINGS = 8192  # encodings of examples
_CHARS_A_PASSAGE = 50  # of a long text, each of which is encoded apart


class Tagger:
    """Learns labels from a few examples each, and tags items with them.

    Items are texts, or feature vectors (sequences of numbers, or `Sparse`), as the model reads.

        tagger = Tagger.load("builtin")
        tagger.teach("sourdough", ["My starter smells of acetone", "How often to feed a starter?"])
        tagger.tag(["Can I freeze a sourdough starter?"])[0].tags
    """

    def __init__(self, model: Model, *, past_labels: bool = True) -> None:
        self.model = model
        self.tuning: Tuning | None = None
        heads = model.past_heads() if past_labels else []
        self._heads: dict[str, AnyHead] = {label_id(head.label): head for head in heads}
        self._taught: dict[str, Taught] = {}
        self._learnt: dict[str, Evidence[Content]] = {}  # with what the tree adds
        self._teachers: list[tuple[Teacher, str]] = []  # each with its source
        self._table: Table | None = None
        self._outdated = False
        # The same model, with a cache: labels are often taught again from the same examples.
        self._learner = model.with_text_cache(_CACHED_ENCODINGS)

    @classmethod
    def load(
        cls,
        source: str | Path = "builtin",
        *,
        device: str = "auto",
        past_labels: bool = True,
        exclusive: bool = False,
    ) -> Self:
        """Open `builtin`, a model folder, or a saved tagger. `device` is `auto`, `cpu` or `cuda`.

        If `exclusive`, an item gets at most one tag.
        """
        saved = None if source in BUILTIN_ENCODERS else Lessons.read(source)
        model = load_model(source, device, exclusive=exclusive or bool(saved and saved.exclusive))
        if not saved:
            return cls(model, past_labels=past_labels)
        return cls._restored(model, saved.past_labels if past_labels else [], saved.taught)

    @classmethod
    def from_export(cls, file: str | Path, source: str | Path = "builtin", **options: Any) -> Self:
        """Open a model and teach it the labels of a file from `labels export`.

        The other arguments are those of `load`.
        """
        # The one place where `sin` uses `streamer`. The worker's own ledger reads the export, so
        # that the scores are the cluster's. It needs no broker.
        from streamer.actions.files.offline import read_export

        tagger = cls.load(source, **options)
        taught, withdrawn = read_export(str(file), tagger.model)
        tagger._heads = {x: head for x, head in tagger._heads.items() if x not in withdrawn}
        tagger.learn(taught)
        return tagger

    @classmethod
    def _restored(cls, model: Model, past_labels: Sequence[str], taught: Sequence[Taught]) -> Self:
        """Rebuild a saved or pickled tagger. Users' pickles hold this method's name."""
        tagger = cls(model, past_labels=bool(past_labels))
        tagger._heads = {x: tagger._heads[x] for x in past_labels if x in tagger._heads}
        tagger.learn(taught)
        return tagger

    def save(self, folder: str | Path) -> None:
        """Save the model and all that it was taught. The folder holds the examples as they are."""
        lessons = Lessons.of(
            self.model.exclusive, self._untaught_past_labels, [*self._taught.values()]
        )
        self.model.save(folder, lessons.as_files())

    def __reduce__(self) -> tuple[Any, ...]:
        return self._restored, (self.model, self._untaught_past_labels, [*self._taught.values()])

    @property
    def _untaught_past_labels(self) -> list[str]:
        return [label for label in self._heads if label not in self._taught]

    @property
    def labels(self) -> list[str]:
        return sorted(head.label for head in self._heads.values())

    def teach(
        self,
        label: str,
        examples: Iterable[Content] = (),
        negatives: Iterable[Content] = (),
        *,
        description: str = "",
        name_alone: bool = False,
        group: str | None = None,
        parent: str | None = None,
        always: str = "",
        never: str = "",
        fallback: bool = False,
        threshold: float | None = None,
        keep_answers: bool = False,
    ) -> None:
        """Learn `label` from these items, in place of any that it was taught before.

        With `name_alone` it needs no example. An item gets at most one tag of a `group`.
        The tag brings its `parent`, which is made if need be, and which these examples teach too.
        A text in which the RE2 pattern `always` is found gets the tag, unless `never` is found.
        A `fallback` is given to an item without another tag of its group, or else without any.
        `threshold` is the score from which the label tags, in place of the model's choice.
        With `keep_answers`, what teachers have answered stays, where no example overrules it.
        """
        rules = self._rules(always, never, fallback)
        if threshold is not None and not (isinstance(threshold, Real) and 0 < threshold <= 1):
            raise SinError(
                f"a threshold of {threshold!r:.40} is no score: give one above 0, up to 1"
            )
        lesson = self._lesson(
            label, examples, negatives, description, name_alone, group, parent, rules
        )
        if keep_answers and (held := self._taught.get(_key(label))):
            evidence = replace(lesson.evidence, answers=held.evidence.answers)
            lesson = replace(lesson, evidence=evidence)
        self.learn([replace(lesson, threshold=float(threshold)) if threshold else lesson])

    def teach_many(
        self,
        examples: Mapping[str, Iterable[Content]] | Iterable[Content],
        labels: Iterable[Any] | None = None,
        *,
        group: str | None = None,
        parent: str | None = None,
    ) -> None:
        """Teach several labels at once: all of them, or none if one is refused.

        Give a mapping of labels to their items, or items and their `labels`. Each of `labels` is
        one item's label, its list of labels, or None.
        """
        if labels is not None:
            items = self.model.checked(examples, "examples")
            examples = _by_label(items, labels)
        if not isinstance(examples, Mapping):
            raise SinError("give a mapping of labels to their items, or items and their labels")
        if len(set(map(_key, examples))) < len(examples):
            raise SinError("two of the labels differ only in case or spaces: join their examples")
        self.learn(
            [self._lesson(x, own, group=group, parent=parent) for x, own in examples.items()]
        )

    def learn(self, lessons: Sequence[Taught]) -> None:
        """Make a head for each label, and for the relatives that it changes.

        The evidence must be complete and already checked.
        """
        given = {label_id(lesson.shown): lesson for lesson in lessons}
        named = (lesson.parent for lesson in lessons if lesson.parent is not None)
        taught = self._taught | given
        for name in named:
            taught.setdefault(_key(name), self._bare_parent(name))
        parents = {key: label_id(x.parent) for key, x in taught.items() if x.parent}
        check_tree(parents)
        evidence = self._in_tree(taught, parents)
        changed = [x for x in taught if x in given or evidence[x] != self._learnt.get(x)]
        heads = self._learner.adapt([capped(evidence[x], self.model.caps) for x in changed])
        for key, head in zip(changed, heads, strict=True):
            self._heads[key] = with_settings(head, taught[key].shown, taught[key].threshold)
        self._taught, self._learnt = taught, evidence
        self._outdated = True

    def tune(self, items: Iterable[Content] = ()) -> Self:
        """Tune the encoder on the labels' examples, and return a new tagger with the same labels.

        `items` are unlabelled ones, to which the model is calibrated too. Some examples are held
        out, and the encoder stays as it is unless they are tagged better. The new tagger's
        `tuning` has the figures.
        """
        from sin.tuning import tune  # it imports scikit-learn, which is slow

        if not self._learnt:
            raise SinError("there is nothing to tune on: teach some labels first")
        tuning = tune(self.model, [*self._learnt.values()], self.model.checked(items, "items"))
        log.log(logging.INFO if tuning.accepted else logging.WARNING, "%s", tuning.summary)
        tuned = self._restored(tuning.model, self._untaught_past_labels, [*self._taught.values()])
        tuned.tuning = tuning
        return tuned

    def rename(self, label: str, name: str) -> None:
        """Rename a label. It keeps its examples, and the model still reads its former names."""
        old, new, name = self._known(label), _key(name), _name(name)
        if new != old and (new in self._heads or new in self.model.past_labels):
            raise SinError(f"there is a label {name!r} already")
        taught = self._taught.get(old, Taught(name, Evidence(self._heads[old].label)))
        evidence = taught.evidence
        # The model knows a past label by the name that it was trained under, so that one stays.
        if label_id(evidence.name) not in self.model.past_labels:
            original, *later = *evidence.former_names, old
            former = ordered_former_names(original, later, present=new)
            evidence = replace(evidence, name=name, former_names=former)
        children = (x for x in self._taught.values() if label_id(x.parent or "") == old)
        lessons = [replace(x, parent=name) for x in children]
        for held in self._heads, self._taught, self._learnt:
            held.pop(old, None)
        self.learn([replace(taught, shown=name, evidence=evidence), *lessons])

    def review(self, label: str, items: Iterable[Content], count: int = 20) -> list[int]:
        """Return the indices of the `items` that are most worth an answer for this label.

        Items that the label was taught are left out. A second call does not encode the texts again.
        """
        key, items = self._known(label), self.model.checked(items, "items")
        if count < 0:
            raise SinError(f"count is {count}: ask for none or more")
        if not items:
            return []
        self._make_room_for(items)
        head = self._heads[key]
        competing = [x for x in self._heads.values() if x is head or self.model.competes(head, x)]
        table = self._learner.table(competing)
        column = table.labels.index(head.label)
        scores = self._learner.decisions(items, table).scores[:, column]
        order = review_order(self.model, scores, table.threshold(column))
        answered = self._learnt[key].examples if key in self._learnt else []
        return list(islice(unanswered(order, items, answered), count))

    def ask(
        self, label: str, items: Iterable[Content], teacher: Teacher, count: int = 100
    ) -> Report:
        """Have a teacher answer up to `count` questions about `items`, and learn from its answers.

        `teacher(question)` gives True, False or None. The first questions are an exam. This raises
        `SinError` if the teacher fails that, or keeps raising errors; answers before those stay.
        """
        key, items = self._known(label), self.model.checked(items, "items")
        name = self._heads[key].label
        held, new = self._taught.get(key, Taught(name, Evidence(name))), []
        if held.evidence.rules.fallback:
            raise SinError(f"{name!r} is a fallback: ask about the other labels")
        self._make_room_for(items)
        try:
            report = ask(
                self._learner,
                [replace(held, evidence=self._learnt.get(key, held.evidence))],
                [x for other, x in self._heads.items() if other != key],
                *(items, teacher, self._source_of(teacher), count),
                keep=lambda _, answers: new.extend(answers),
            )
        finally:
            if new:
                answers = [*held.evidence.answers, *new]
                learn = held.evidence.learn or any(x.yes for x in new)
                evidence = replace(held.evidence, answers=answers, learn=learn)
                self.learn([replace(held, evidence=evidence)])
        if report.failure:
            raise SinError(f"{report.labels[0]}: {report.failure}") from report.failure
        if report.labels[0].stopped == "refused":
            raise SinError(str(report.labels[0]))
        return report

    def suspects(self, label: str) -> list[Suspect]:
        """List the label's examples that the rest of the evidence puts in doubt, worst first."""
        if (key := self._known(label)) not in self._learnt:
            return []
        named = ((self._taught[x].shown, self._learnt[x]) for x in {key: 0, **self._learnt})
        return find_suspects(self._learner, named, only_first=True)

    def explain(self, label: str, text: str) -> list[Word]:
        """Find the words of `text` that raise the label's score most."""
        name, (item,) = self._heads[self._known(label)].label, self.model.checked([text], "text")
        if not isinstance(item, str):
            raise SinError("only a text has words to explain a score by")
        return decisive_words(self.model, self.table(), self.table().labels.index(name), item)

    def tag(
        self, items: Iterable[Content], *, scores: bool = False, max_tags: int | None = None
    ) -> list[Tagged]:
        """Give one result an item. With `scores`, each also holds the score of every label."""
        if max_tags is not None and max_tags < 1:
            raise SinError(f"max_tags is {max_tags}: allow one or more")
        found = self.model.tag(self.model.checked(items, "items"), self.table(), scores=scores)
        return [each.best(max_tags) for each in found] if max_tags else found

    def table(self) -> Table:
        """Return the table of the present heads, which is built again after a change."""
        if self._table is None or self._outdated:
            # The old table is still alive here, so the new one can share its unchanged parts.
            muted = {lesson.shown for lesson in self._taught.values() if lesson.muted}
            self._table = self.model.table(list(self._heads.values()), muted)
            self._outdated = False
        return self._table

    def _lesson(
        self,
        label: str,
        examples: Iterable[Content],
        negatives: Iterable[Content] = (),
        description: str = "",
        name_alone: bool = False,
        group: str | None = None,
        parent: str | None = None,
        rules: Rules = NO_RULES,
    ) -> Taught:
        key = _key(label)
        if not isinstance(group, str | None):
            raise SinError(f"group must be a name, not {type(group).__name__}")
        if not isinstance(description, str):
            raise SinError(f"description must be a text, not {type(description).__name__}")
        name = self.model.past_labels.get(key, _name(label))
        held = self._taught.get(key, Taught(name, Evidence(name)))
        given = self.model.checked(examples, "examples")
        if not (positives := self._usable(given)) and any(map(self.model.cannot_read, given)):
            raise SinError(f"this model cannot read the examples of {label!r}: {_MULTILINGUAL}")
        learn = (
            bool(positives or name_alone) or label_id(held.evidence.name) in self.model.past_labels
        )
        is_parent = any(label_id(x.parent or "") == key for x in self._taught.values())
        if is_parent or rules != NO_RULES:
            learn |= not replace(rules, key=key).replace_name(description.strip())
        elif not (learn or (parent is not None and not given)):
            raise SinError(
                f"{label!r} needs at least one example that is not blank, or name_alone=True"
            )
        evidence = Evidence(
            held.evidence.name,
            positives,
            self._usable(self.model.checked(negatives, "negatives")),
            description=description.strip(),
            former_names=held.evidence.former_names,
            group=label_id(group or "") or None,
            rules=rules,
            learn=learn,
        )
        return replace(held, evidence=evidence, parent=None if parent is None else _name(parent))

    def _rules(self, always: str, never: str, fallback: bool) -> Rules:
        for pattern in always, never:
            if not isinstance(pattern, str):
                raise SinError(f"a pattern must be a text, not {type(pattern).__name__}")
            if pattern and self.model.config.features:
                raise SinError("a pattern is searched for in a text, and this model reads features")
            check_pattern(pattern)
        return Rules(always=always, never=never, fallback=bool(fallback))

    def _bare_parent(self, name: str) -> Taught:
        past = self.model.past_labels.get(label_id(name))
        return Taught(past or name, Evidence(past or name, learn=past is not None))

    def _in_tree(
        self, taught: Mapping[str, Taught], parents: Mapping[str, str]
    ) -> dict[str, Evidence[Content]]:
        """Give each label's evidence its place in the tree, and its descendants' examples."""
        inherited = defaultdict[str, list[Content]](list)
        for child in parents:
            for ancestor in lineage(child, parents):
                inherited[ancestor] += taught[child].evidence.positives
        found = {}
        for key, lesson in taught.items():
            own, ancestors = lesson.evidence, tuple(lineage(key, parents))
            rules = replace(own.rules, key=key if key in inherited else None, ancestors=ancestors)
            found[key] = own if rules == own.rules else replace(own, rules=rules)
            # An export's parent has its descendants' examples already, as far as they fit.
            if inherited.get(key) and len(own.positives) < self.model.caps.positives:
                found[key] = with_positives(found[key], inherited[key])
        return found

    def _make_room_for(self, items: Sequence[Content]) -> None:
        if isinstance(cache := self._learner.encoder, EncodingCache):
            cache.make_room(_CACHED_ENCODINGS + sum(2 + len(x) // _CHARS_A_PASSAGE for x in items))

    def _source_of(self, teacher: Teacher) -> str:
        """Name a teacher's answers. A plain function is known again only by this tagger."""
        if isinstance(source := getattr(teacher, "source", None), str):
            return source
        if not any(x == teacher for x, _ in self._teachers):
            self._teachers.append((teacher, f"teacher:{secrets.token_hex(4)}"))
        return next(source for x, source in self._teachers if x == teacher)

    def _known(self, label: str) -> str:
        if (key := _key(label)) not in self._heads:
            raise SinError(f"there is no label {label!r}: teach it first")
        return key

    def _usable(self, contents: Sequence[Content]) -> Sequence[Content]:
        if unreadable := sum(map(self.model.cannot_read, contents)):
            log.warning("%d unreadable examples are left out: %s", unreadable, _MULTILINGUAL)
        return distinct(filter(self.model.can_learn_from, contents))


def _name(label: Any) -> str:
    """Read a label's name. A number counts as its digits, as in a file."""
    if not isinstance(name := as_name(label.item() if hasattr(label, "item") else label), str):
        raise SinError(f"a label is a text or a number, and {label!r:.40} is neither")
    return name


def _key(label: Any) -> str:
    if not (key := label_id(_name(label))):
        raise SinError("a label cannot be blank")
    return key


def _by_label(items: Sequence[Content], labels: Iterable[Any]) -> dict[str, list[Content]]:
    if isinstance(labels, str | Mapping) or hasattr(labels, "columns"):
        raise SinError("labels must be a list or a column, with an entry for each item")
    if len(cells := list(labels)) != len(items):
        raise SinError(f"there are {len(items)} items and {len(cells)} entries in labels")
    found: dict[str, tuple[str, list[Content]]] = {}
    for item, cell in zip(items, cells, strict=True):
        cell = cell.tolist() if hasattr(cell, "tolist") else cell
        missing = type(cell).__name__ == "NAType"  # pandas' own
        for name in (
            () if missing else label_names([*cell] if isinstance(cell, set | tuple) else cell, "")
        ):
            found.setdefault(_key(name), (name, []))[1].append(item)
    return dict(found.values())
