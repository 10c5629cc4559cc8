"""What is most worth doing next, for the console's home page and `labels advise`."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from shlex import join
from typing import get_args

from sin.progress import Track, untracked
from streamer.actions.cluster import calibrating, tuning
from streamer.actions.files.offline import are_too_alike
from streamer.actions.labels.suspects import list_suspects
from streamer.actions.session import ClusterSession
from streamer.actions.stream import activity, dead_letters
from streamer.actions.stream.discovery import MOST_PROPOSALS, Survey, survey
from streamer.actions.views import Advice, Limit, ProposalView, Step, StepKind
from streamer.agents.adapter.adapting import read_evidence
from topics.messages import Receipt

_OF_A_KIND = 3  # steps, after which every other kind has its turn
_ITEMS_TO_TELL = 200  # of which a label must tag none, to count as dead
_TAGS_TO_AUDIT = 10
_LETTERS_COUNTED = 1000
_LABELS_READ = 50  # whose examples are compared with each other
_NEW_CLUSTER = 1000  # predictions


def advise(session: ClusterSession, limit: Limit = 10, *, track: Track = untracked) -> Advice:
    """List what is most worth doing next, best first."""
    stream = survey(session, MOST_PROPOSALS, track)
    receipts = [x for x in session.receipts().all() if x.state != "retired"]
    steps = [
        *_first_steps(session, stream, receipts),
        *_for_dead_letters(session),
        *_for_changes(stream),
        *_for_labels(session, stream, receipts),
        *_for_the_model(session),
    ]
    kinds, seen, ranked = get_args(StepKind), Counter[str](), []
    for step in steps:
        ranked.append(((seen[step.kind] // _OF_A_KIND, kinds.index(step.kind)), step))
        seen[step.kind] += 1
    ranked.sort(key=lambda each: each[0])
    return Advice(steps=[step for _, step in ranked[:limit]], total=len(steps))


def _first_steps(
    session: ClusterSession, stream: Survey, receipts: list[Receipt]
) -> Iterator[Step]:
    """Lead from an empty cluster to its first tagged item."""
    if not receipts and not stream.proposals:
        why = f"Give it a name and {_count(session.cluster.settings.shots, 'example')}."
        yield Step(kind="first label", what="Teach a first label", why=why, command="teach FILE")
    newest = activity.newest_predictions(session, _NEW_CLUSTER)
    if not newest:
        why = f"Nothing has come on {session.topics.items} lately."
        yield Step(kind="send", what="Send some items", why=why, command="send FILE")
    is_untagged = 0 < len(newest) < _NEW_CLUSTER and not any(x.tags for _, x in newest)
    would_tag = any(stream.tagged.get(x.label) for x in receipts if x.state == "live")
    if is_untagged and would_tag and not session.tasks().backfills():
        what, why = "Tag the earlier items", "They came before the labels that would tag them."
        yield Step(kind="backfill", what=what, why=why, command="backfill start --since 1h")


def _for_dead_letters(session: ClusterSession) -> Iterator[Step]:
    newest = dead_letters.newest(session, _LETTERS_COUNTED)
    if letters := [x for x in newest if not x.resent]:
        more = " or more" * (len(newest) == _LETTERS_COUNTED)
        what = f"Correct or dismiss {_count(len(letters), 'dead letter')}{more}"
        why = f"The newest was refused with: {letters[0].reason}"
        yield Step(kind="dead letters", what=what, why=why, command="dead-letters list")


def _for_changes(stream: Survey) -> Iterator[Step]:
    """Advise on topics without a label, and on labels whose rates have jumped."""
    for x in stream.proposals:
        if rise := x.rise:
            why = f"It is {_change(rise.share, rise.window, rise.before)}"
            yield _proposing("new topic", f"Name the new topic “{x.name}”", why, x)
    for x in islice((x for x in stream.proposals if not (x.rise or x.part_of)), _OF_A_KIND):
        why = f"It has {x.size:,} of the last {stream.items:,} items, and no label."
        yield _proposing("topic", f"Name the topic “{x.name}”", why, x)
    for alert in stream.rate_alerts:
        what = f"Check why “{alert.label}” tags {'more' if alert.share > alert.before else 'less'}"
        why = f"It tags {_change(alert.share, alert.window, alert.before)}"
        yield _about(alert.label or "", "rate", what, why, "review")


def _for_labels(session: ClusterSession, stream: Survey, receipts: list[Receipt]) -> Iterator[Step]:
    """Give each label the one step that it needs most. Those that tag most come first."""
    missed = {x.part_of: x for x in reversed(stream.proposals) if x.part_of}
    own = [x for x in receipts if x.state != "muted" and (x.positives or not x.past)]
    alike = _taught_too_alike(session, own)
    for x in sorted(own, key=lambda x: -stream.tagged.get(x.label, 0)):
        label, tagged = x.label, stream.tagged.get(x.label)
        if x.awaiting_approval:
            why = "It has its examples, and tags nothing until then."
            yield _about(label, "approve", f"Approve “{label}”", why, "approve")
        elif x.state == "collecting":
            if (short := x.needed - x.positives + (x.unusable or 0)) > 0:
                what = f"Give “{label}” {_count(short, 'more example')}"
                yield _about(label, "examples", what, "It tags nothing until then.", "review")
        elif part := missed.get(label):
            why = f"It misses {part.size:,} items like its own, of the last {stream.items:,}."
            yield _proposing("narrow label", f"Widen “{label}”", why, part)
        elif tagged == 0 and stream.items >= _ITEMS_TO_TELL and not (x.fallback or x.always):
            why = f"It tags none of the last {stream.items:,} items."
            yield _about(label, "dead label", f"Teach or retire “{label}”", why, "review")
        elif label in alike:
            why = "Its examples are nearly the same, so it may miss items in other words."
            yield _about(label, "narrow label", f"Widen “{label}”", why, "review")
        elif x.target and x.target.answers_needed:
            why = f"Its target needs about {_count(x.target.answers_needed, 'more answer')}."
            yield _about(label, "audit", f"Audit “{label}”", why, "audit")
        elif (tagged or 0) - stream.confirmed[label] >= _TAGS_TO_AUDIT and not x.accuracy:
            why = f"It tags {tagged:,} of the last {stream.items:,} items, and is not measured."
            yield _about(label, "audit", f"Audit “{label}”", why, "audit")


def _for_the_model(session: ClusterSession) -> Iterator[Step]:
    """Advise on what improves all labels at once."""
    if likely := sum(list_suspects(session, limit=1).likely.values()):
        what = f"Check {_count(likely, 'suspect example')}"
        why = "The other examples say otherwise."
        yield Step(kind="suspects", what=what, why=why, command="labels suspects")
    if calibrating.state(session).suggested:
        what, why = "Calibrate the model", "It tags better once it is fitted to this stream."
        yield Step(kind="calibrate", what=what, why=why, command="calibrate --from-stream")
    if (state := tuning.state(session)).suggested:
        why = f"There are {_count(state.examples, 'example')}. A tuning is kept only if it helps."
        yield Step(kind="tune", what="Tune the model", why=why, command="tune --from-stream")


def _taught_too_alike(session: ClusterSession, receipts: list[Receipt]) -> set[str]:
    """Name those among the live labels with the fewest examples whose examples are near copies."""
    model, ledger = session.model(), session.ledger()
    live = sorted(
        (x for x in receipts if x.state == "live" and x.positives), key=lambda x: x.positives
    )
    stored = {x.label: ledger.evidence(ledger.names.of(x.label)) for x in live[:_LABELS_READ]}
    taught = {label: read_evidence(ledger, model, x)[0] for label, x in stored.items()}
    return {label for label, x in taught.items() if are_too_alike(model, x.positives)}


def _about(label: str, kind: StepKind, what: str, why: str, verb: str) -> Step:
    return Step(kind=kind, what=what, why=why, command=join(["labels", verb, label]), label=label)


def _proposing(kind: StepKind, what: str, why: str, proposal: ProposalView) -> Step:
    command = join(["labels", "discover", "--accept", proposal.name])
    return Step(
        kind=kind, what=what, why=why, command=command, label=proposal.part_of, proposal=proposal
    )


def _change(share: float, window: int, before: float) -> str:
    return f"{share:.1%} of the last {window:,} items, against {before:.1%} before."


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
