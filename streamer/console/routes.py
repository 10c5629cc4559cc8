"""The table of the API's routes, and of who may call each.

A route's request and answer come from its action. A viewer reads, a reviewer also answers and
audits, and an admin does all the rest.
"""

import io
import tempfile
from typing import Any

from pydantic import Base64Bytes, StrictBool

from streamer.actions import advice
from streamer.actions.cluster import backup, calibrating, forgetting, history, tuning, users
from streamer.actions.files import export
from streamer.actions.labels import (
    asking,
    audits,
    examples,
    gold,
    lifecycle,
    review,
    suspects,
    teaching,
)
from streamer.actions.session import ClusterSession
from streamer.actions.stream import (
    activity,
    backfills,
    dead_letters,
    discovery,
    dismissals,
    drift,
    search,
    sending,
)
from streamer.actions.views import LoadResult
from streamer.console.schemas import Download, Route, openapi
from streamer.settings import Settings


def download_export(session: ClusterSession, format: export.Form = "jsonl") -> Download:
    """Download all examples and settings as a file."""
    export.check_not_empty(session.ledger())
    file = io.TextIOWrapper(tempfile.TemporaryFile(), "utf-8", newline="")  # noqa: SIM115
    export.write(session.ledger(), file, format, history.exported_model(session))
    file.seek(0)
    return Download(file.detach(), f"labels.{format}")


def download_backup(session: ClusterSession) -> Download:
    """Download all that decides the tags."""
    backup.write(session, file := tempfile.TemporaryFile())  # noqa: SIM115
    file.seek(0)
    return Download(file, backup.FILE_NAME)


def upload_backup(
    session: ClusterSession, data: Base64Bytes, dry_run: StrictBool = False
) -> LoadResult:
    """Load a backup's file, sent in base64."""
    return backup.load(session, io.BytesIO(data), dry_run)


def describe_api(settings: Settings) -> dict[str, Any]:
    """Describe this API as an OpenAPI document."""
    return openapi(ROUTES)


ROUTES = [
    Route("GET", "advice", "viewer", "advising", advice.advise),
    Route("GET", "labels", "viewer", "watching", lifecycle.list_labels),
    Route("GET", "label", "viewer", "studying", examples.show),
    Route("POST", "label/set", "admin", "changing", audits.set_label),
    Route("POST", "label/rename", "admin", "changing", lifecycle.rename),
    Route("POST", "label/merge", "admin", "changing", lifecycle.merge),
    Route("GET", "label/merge", "viewer", "watching", lifecycle.merge_warnings),
    Route("POST", "label/mute", "admin", "changing", lifecycle.mute),
    Route("POST", "label/unmute", "admin", "changing", lifecycle.unmute),
    Route("POST", "label/retire", "admin", "changing", lifecycle.retire),
    Route("POST", "label/restore", "admin", "changing", lifecycle.restore),
    Route("POST", "label/approve", "admin", "changing", lifecycle.approve),
    Route("GET", "approval", "viewer", "watching", lifecycle.approval),
    Route("POST", "approval", "admin", "changing", lifecycle.require_approval),
    Route("POST", "annotations", "admin", "answering", teaching.annotate),
    Route("POST", "answers", "reviewer", "answering", examples.answer),
    Route("POST", "answers/undo", "reviewer", "answering", history.undo),
    Route("POST", "verdicts", "viewer", "answering", examples.verdicts_on),
    Route("GET", "item", "viewer", "answering", examples.full_item),
    Route("GET", "export", "admin", "studying", download_export),
    Route("GET", "history", "viewer", "studying", history.list_changes),
    Route("POST", "revert", "admin", "studying", history.revert),
    Route("GET", "backup", "admin", "calibrating", download_backup),
    Route("POST", "backup", "admin", "calibrating", upload_backup),
    Route("GET", "preview", "viewer", "studying", review.preview),
    Route("GET", "review", "viewer", "studying", review.review),
    Route("GET", "suspects", "viewer", "studying", suspects.list_suspects),
    Route("GET", "teacher", "viewer", None, asking.teacher),
    Route("POST", "ask", "admin", "asking", asking.ask),
    Route("POST", "try", "viewer", "studying", review.try_item),
    Route("POST", "explain", "viewer", "studying", review.explain),
    Route("GET", "audit", "viewer", "studying", audits.questions),
    Route("POST", "audit", "reviewer", "studying", audits.answer),
    Route("POST", "score", "viewer", "scoring", gold.of_upload),
    Route("GET", "discover", "viewer", "advising", discovery.proposals),
    Route("POST", "discover/accept", "admin", "answering", discovery.accept),
    Route("POST", "discover/dismiss", "admin", "studying", dismissals.dismiss),
    Route("POST", "discover/restore", "admin", "studying", dismissals.restore),
    Route("GET", "search", "viewer", "searching", search.search),
    Route("GET", "drift", "viewer", "monitoring", drift.detect),
    Route("GET", "stream", "viewer", "watching", activity.stream),
    Route("POST", "items", "admin", "changing", sending.send),
    Route("GET", "rates", "viewer", "watching", activity.rates),
    Route("GET", "backfills", "viewer", "watching", backfills.list_backfills),
    Route("POST", "backfills", "admin", "changing", backfills.start),
    Route("GET", "backfills/tagged", "viewer", "answering", backfills.tagged_items),
    Route("POST", "backfills/cancel", "admin", "changing", backfills.cancel),
    Route("GET", "dead-letters", "viewer", "watching", dead_letters.newest),
    Route("POST", "dead-letters/dismiss", "admin", "changing", dead_letters.dismiss),
    Route("POST", "dead-letters/resend", "admin", "changing", dead_letters.resend),
    Route("GET", "calibrate", "viewer", "studying", calibrating.state),
    Route("POST", "calibrate", "admin", "calibrating", calibrating.calibrate),
    Route("GET", "tune", "viewer", "studying", tuning.state),
    Route("POST", "tune", "admin", "calibrating", tuning.tune),
    Route("POST", "tune/cancel", "admin", "changing", tuning.cancel),
    Route("POST", "forget", "admin", "studying", forgetting.forget),
    Route("GET", "users", "admin", None, users.list_users),
    Route("POST", "users", "admin", None, users.add),
    Route("POST", "users/remove", "admin", None, users.remove),
    Route("GET", "openapi.json", "viewer", None, describe_api),
]
