"""Having the teacher answer the cluster's review questions."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from sin.content import Content
from sin.labels import MAX_ANSWERS, TeacherAnswer, content_key
from sin.progress import Track, untracked
from sin.teachers import asking
from sin.teachers.chat import source_of
from streamer.actions.files.asking import claims_of, lessons_to_ask_about, teacher_of
from streamer.actions.files.reading import ExampleRow
from streamer.actions.labels.scorer import current_heads, readable_inputs
from streamer.actions.labels.teaching import teach
from streamer.actions.session import ClusterSession
from streamer.actions.views import AskedLabel, AskResult, TeacherView
from streamer.errors import UserError
from streamer.inputs.decoding import model_input
from streamer.inputs.feeds import Feeds
from streamer.settings import Settings
from topics.messages import Annotation, Label


def teacher(settings: Settings) -> TeacherView:
    """Name the teacher, if one is set."""
    model = settings.teacher_url and settings.teacher_model
    return TeacherView(model=model, source=model and source_of(model))


def ask(
    session: ClusterSession,
    label: Label | None = None,
    count: Annotated[int, Field(ge=1, le=MAX_ANSWERS)] = 100,
    *,
    track: Track = untracked,
) -> AskResult:
    """Have the teacher answer up to `count` questions on recent items, for one label or for each.

    A teacher that fails a label's exam is refused for it. Answers are stored as they come.
    """
    chat = teacher_of(session.cluster.settings)
    if Feeds(session.cluster.settings).ignores_source(chat.source):
        raise UserError(f"SIN_IGNORE_SOURCES would drop the answers of {chat.source}")
    model, ledger = session.model(), session.ledger()
    labels = [session.label(label)] if label else ledger.label_ids()
    if not (lessons := list(lessons_to_ask_about(model, ledger, labels))):
        raise UserError("there is nothing to ask: give a label in use a description or examples")
    asked = [ledger.names.of(lesson.shown) for lesson in lessons]
    sample = [x for x in session.recent.sample() if set(asked) - ledger.said(x.id, asked).keys()]
    inputs = readable_inputs(model, sample)
    versions = {
        content_key(inputs[x.id]): (x.id, x.content_digest) for x in sample if x.id in inputs
    }
    for stored in map(ledger.evidence, asked):
        for said in ledger.sources([*stored.positives, *stored.negatives, *stored.passed_over]):
            if seen := said.snapshot:
                key = content_key(model_input(seen.content, model))
                versions[key] = said.item_id, seen.content_digest

    def keep(name: str, answers: Sequence[TeacherAnswer[Content]]) -> None:
        # By id and digest, since a content of its own would bring back an item forgotten meanwhile.
        ids = (versions[content_key(answer.item)] for answer in answers)
        said = (
            Annotation(item_id=item_id, sin_shown=digest, **claims_of(name, answer))
            for (item_id, digest), answer in zip(ids, answers, strict=True)
        )
        teach(session, [ExampleRow(*row) for row in enumerate(said)])

    others = [x for key, x in current_heads(session, model).heads().items() if key not in asked]
    items = list(inputs.values())
    report = asking.ask(model, lessons, others, items, chat, chat.source, count, keep, track)
    return AskResult(
        source=chat.source,
        labels=list(map(_view, report.labels)),
        requests=report.requests,
        tokens=report.tokens,
        failure=str(report.failure) if report.failure else None,
    )


def _view(report: asking.LabelReport) -> AskedLabel:
    exam = report.exam
    weight = exam.weight(True) if exam and exam.passed else 0
    words = {"exam": exam and str(exam), "summary": str(report)}
    return AskedLabel.model_validate(vars(report) | words | {"weight": weight})
