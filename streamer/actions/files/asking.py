"""The teacher that the settings name, and its answers as annotations: for a file or a cluster."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from sin.content import Content
from sin.labels import TeacherAnswer, content_key, distinct
from sin.lessons import Taught
from sin.model import Model
from sin.progress import Track
from sin.teachers.asking import MOST_ITEMS, ask
from sin.teachers.chat import ChatTeacher
from streamer.agents.adapter.adapting import read_evidence
from streamer.clock import now_ms
from streamer.errors import UserError
from streamer.ledger.ledger import Ledger
from streamer.settings import Settings
from topics import messages
from topics.records import Snapshot, Statement

log = logging.getLogger(__name__)


def teacher_of(settings: Settings) -> ChatTeacher:
    """Make the teacher of the `SIN_TEACHER_*` settings. This sends nothing yet."""
    if not (settings.teacher_url and settings.teacher_model):
        raise UserError(
            "there is no teacher: set SIN_TEACHER_URL and SIN_TEACHER_MODEL to a server that "
            "speaks OpenAI's chat API"
        )
    return ChatTeacher(
        settings.teacher_url,
        settings.teacher_model,
        settings.teacher_key.get_secret_value() if settings.teacher_key else None,
        timeout=settings.teacher_timeout,
        options=settings.teacher_options,
    )


def lessons_to_ask_about(model: Model, ledger: Ledger, labels: Iterable[str]) -> Iterator[Taught]:
    """Read these labels, but for those that are out of use or that only rules give."""
    if model.config.features:
        raise UserError("a language model reads texts, and this model reads features")
    for stored in map(ledger.evidence, labels):
        evidence, _ = read_evidence(ledger, model, stored)
        by_rules = not evidence.positives and stored.rules.replace_name(evidence.description)
        if not (stored.withdrawn or by_rules or stored.rules.fallback):
            yield Taught(stored.name, evidence, stored.settings.threshold)


def claims_of(label: str, answer: TeacherAnswer[Content]) -> dict[str, Any]:
    """Give the fields of the annotation that holds a teacher's answer."""
    said = "labels" if answer.yes else "not_labels"
    return {said: [label], "source": answer.source, "sin_weight": answer.weight}


def ask_about_file(
    model: Model,
    ledger: Ledger,
    items: Iterable[messages.Item],
    teacher: ChatTeacher,
    count: int,
    saved: Path | None,
    track: Track,
) -> None:
    """Have the teacher answer about a sample of the items, into the ledger and the file `saved`."""

    def keep(label: str, answers: Sequence[TeacherAnswer[Content]]) -> None:
        lines = []
        for answer in answers:
            content, said = messages.Content(text=str(answer.item)), claims_of(label, answer)
            said |= {"item_id": content_key(answer.item).hex()[:32], "ts": now_ms()}
            snapshot = Snapshot(content=content, ts=said["ts"], offset=0)
            ledger.add(Statement(**said, offset=0, snapshot=snapshot))
            lines.append(messages.Annotation(**said, item=content).encode() + b"\n")
        _append(saved, lines)

    _append(saved, [])
    if not (lessons := list(lessons_to_ask_about(model, ledger, ledger.label_ids()))):
        raise UserError("no label is learnt from examples or a description: leave out --ask")
    texts, unread = list[Content](), (item.text or "" for item in items)
    while more := list(islice(unread, MOST_ITEMS)):
        texts = distinct([*texts, *more])[:MOST_ITEMS]
    cached = model.with_text_cache(5 * MOST_ITEMS)
    report = ask(cached, lessons, [], texts, teacher, teacher.source, count, keep, track)
    if report.failure and not any(x.exam for x in report.labels):
        raise UserError(str(report.failure))
    for each in report.labels:
        log.log(logging.WARNING if each.stopped in ("refused", "failed") else logging.INFO, each)
    if report.failure:
        log.warning("%s", report.failure)
    log.info("The teacher took %d requests and %d tokens", report.requests, report.tokens)


def _append(path: Path | None, lines: Sequence[bytes]) -> None:
    """Add lines to a file that only its owner can read, if one is named."""
    try:
        if path:
            with os.fdopen(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "ab") as f:
                f.write(b"".join(lines))
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None
