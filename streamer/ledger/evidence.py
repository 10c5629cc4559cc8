"""What the ledger holds of one label, and whether that calls for a head."""

import json
from dataclasses import astuple, dataclass, field

from sin.labels import NO_RULES, Rules
from streamer.ledger.register import LabelSettings
from topics.records import Measurement, digest

WITHDRAWN = "withdrawn"  # the digest of a label that must not be served, not even as trained


@dataclass(frozen=True)
class Example:
    """A pointer to an example's content in the ledger."""

    key: str  # of the statement that holds the content
    content_digest: str


@dataclass(frozen=True)
class StoredAnswer(Example):
    """A pointer to a teacher's answer. It has no `weight` once a person has overruled it."""

    yes: bool
    weight: float


@dataclass(frozen=True)
class LabelExamples:
    """A label's exact counts, and the capped and rounded evidence that its head is made from."""

    positive_count: int
    negative_count: int
    positives: list[Example]
    negatives: list[Example]
    passed_over: list[Example]
    reviewed: int
    reviewed_positives: int
    # Rounded, and zero unless the widest caps leave some out.
    all_positives: int = field(default=0, kw_only=True)
    all_negatives: int = field(default=0, kw_only=True)
    answers: list[StoredAnswer] = field(default_factory=list, kw_only=True)
    # So many more reviews that do not name the label leave its head as it is, and its counts
    # nearly, unless the hash of one is below `sampled_below`.
    slack: int = field(default=0, kw_only=True, compare=False)
    sampled_below: str = field(default="z", kw_only=True, compare=False)


@dataclass(frozen=True)
class LabelEvidence(LabelExamples):
    """A label's examples, with its names and settings."""

    id: str
    name: str
    renamed: bool
    settings: LabelSettings
    withdrawn: bool  # retired, or merged into another
    held: bool  # approval is required, and it has none
    former_names: tuple[str, ...] = ()  # and those of the labels that were merged into it
    measurement: Measurement | None = None
    merged: tuple[str, ...] = field(default=(), compare=False)
    rules: Rules = NO_RULES

    @property
    def meaning(self) -> str:
        """A digest of what, beside its examples, says which items the label is for."""
        said = self.settings
        rules = [astuple(self.rules)] * (self.rules != NO_RULES)
        return digest(json.dumps([said.description, said.group_id, self.merged, *rules]).encode())

    @property
    def examples_digest(self) -> str:
        groups = self.positives, self.negatives, self.passed_over
        contents = [[x.content_digest for x in group] for group in groups]
        return digest(json.dumps([*contents, *self._weighed_answers]).encode())

    @property
    def _weighed_answers(self) -> list[tuple[str, bool, float]]:
        return [(x.content_digest, x.yes, x.weight) for x in self.answers if x.weight]

    @property
    def answer_count(self) -> int:
        """How many of the teachers' answers the label learns from."""
        return len(self._weighed_answers)

    @property
    def example_count(self) -> int:
        return len(self.positives) + len(self.negatives) + len(self.passed_over) + self.answer_count

    def needs(self, usual: int) -> int:
        """Return how many positives make the label live."""
        return usual if self.settings.shots is None else self.settings.shots

    def can_learn(self, positives: int, usual: int) -> bool:
        """Tell whether a model is to learn the label from so many positives and teachers' yeses."""
        positives += sum(yes for _, yes, _ in self._weighed_answers)
        by_rules = not positives and self.rules.replace_name(self.settings.description)
        return positives >= self.needs(usual) and not by_rules

    def awaits_approval(self, needed: int, past: bool) -> bool:
        complete = self.can_learn(self.positive_count, needed) or self.rules.give_tags
        return self.held and complete and not (past or self.withdrawn)

    def digest(self, needed: int, past: bool) -> str:
        """Hash all that decides the label's head. Return "" while it needs no head of its own."""
        if self.withdrawn:
            return WITHDRAWN
        needed, said = self.needs(needed), self.settings
        serving = [said.threshold, said.muted, self.renamed]
        adjusted = said.threshold is not None or said.muted or self.renamed
        if past:
            wanted = bool(self.positives or self.negatives or said.description or adjusted)
            wanted |= bool(said.group or said.topic) or self.rules != NO_RULES
            wanted |= bool(self.answer_count)
        else:
            wanted = self.can_learn(self.positive_count, needed) or self.rules.give_tags
            wanted &= not self.held
        if not wanted:
            return ""
        groups = self.positives, self.negatives, self.passed_over
        contents = [[example.content_digest for example in group] for group in groups]
        counts = self.reviewed, self.reviewed_positives
        facts = [self.name, needed, contents, *counts, said.description, *(serving * adjusted)]
        later = [self.former_names, self.all_positives, self.all_negatives]
        # Only where they say something, so that other labels keep the first release's digests.
        group = [{"group": said.group_id}] if said.group else []
        rules = [{"rules": astuple(self.rules)}] if self.rules != NO_RULES else []
        topic = [{"topic": said.topic}] if said.topic else []
        optional = [*(later * any(later)), *group, *rules, *topic, *self._weighed_answers]
        return digest(json.dumps([*facts, *optional]).encode())
