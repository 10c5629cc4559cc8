"""The table of the API's routes. Each one's request and answer come from its action."""

import io
import re
import tempfile
from pathlib import Path
from typing import Annotated, Any

from pydantic import Base64Bytes, Field

from sin.data.layout import Layout
from sin.errors import SinError
from sin.evaluation.gold import GoldScores
from streamer.actions.cluster import calibrating, forgetting
from streamer.actions.files import export
from streamer.actions.labels import audits, examples, gold, lifecycle, review, teaching
from streamer.actions.session import ClusterSession
from streamer.actions.stream import activity, backfills, dead_letters, discovery, drift
from streamer.console.schemas import Download, Route, openapi


def download_export(session: ClusterSession, format: export.Form = "jsonl") -> Download:
    """Download all examples and settings as a file."""
    file = io.TextIOWrapper(tempfile.TemporaryFile(), "utf-8", newline="")  # noqa: SIM115
    export.write(session.ledger(), file, format)
    file.seek(0)
    return Download(file.detach(), f"labels.{format}")


def score_upload(
    session: ClusterSession, name: Annotated[str, Field(max_length=255)], data: Base64Bytes
) -> GoldScores:
    """Score every label against a labelled file, sent in base64."""
    with tempfile.TemporaryDirectory() as folder:
        # Only the name's ending is used, to tell the format.
        path = Path(folder, "upload" + "".join(re.findall(r"\.\w{1,8}(?=(?:\.gz)?$)", name)))
        path.write_bytes(data)
        try:
            return gold.of_cluster(session, str(path), Layout())
        except SinError as error:
            raise type(error)(str(error).replace(str(path), name)) from None


def describe_api(session: ClusterSession) -> dict[str, Any]:
    """Describe this API as an OpenAPI document."""
    return openapi(ROUTES)


ROUTES = [
    Route("GET", "labels", "watching", lifecycle.list_labels),
    Route("GET", "label", "studying", examples.show),
    Route("POST", "label/set", "changing", audits.set_label),
    Route("POST", "label/rename", "changing", lifecycle.rename),
    Route("POST", "label/merge", "changing", lifecycle.merge),
    Route("GET", "label/merge", "watching", lifecycle.merge_warnings),
    Route("POST", "label/mute", "changing", lifecycle.mute),
    Route("POST", "label/unmute", "changing", lifecycle.unmute),
    Route("POST", "label/retire", "changing", lifecycle.retire),
    Route("POST", "label/restore", "changing", lifecycle.restore),
    Route("POST", "label/approve", "changing", lifecycle.approve),
    Route("GET", "approval", "watching", lifecycle.approval),
    Route("POST", "approval", "changing", lifecycle.require_approval),
    Route("POST", "annotations", "answering", teaching.annotate),
    Route("POST", "answers", "answering", examples.answer),
    Route("POST", "answers/undo", "answering", audits.undo),
    Route("POST", "verdicts", "answering", examples.verdicts_on),
    Route("GET", "item", "answering", examples.full_item),
    Route("GET", "export", "studying", download_export),
    Route("GET", "preview", "studying", review.preview),
    Route("GET", "review", "studying", review.review),
    Route("POST", "try", "studying", review.try_item),
    Route("POST", "explain", "studying", review.explain),
    Route("GET", "audit", "studying", audits.questions),
    Route("POST", "audit", "studying", audits.answer),
    Route("POST", "score", "studying", score_upload),
    Route("GET", "discover", "studying", discovery.proposals),
    Route("POST", "discover/accept", "answering", discovery.accept),
    Route("POST", "discover/dismiss", "studying", discovery.dismiss),
    Route("POST", "discover/restore", "studying", discovery.restore),
    Route("GET", "search", "studying", discovery.search),
    Route("GET", "drift", "monitoring", drift.detect),
    Route("GET", "stream", "watching", activity.stream),
    Route("GET", "rates", "watching", activity.rates),
    Route("GET", "backfills", "watching", backfills.list_backfills),
    Route("POST", "backfills", "changing", backfills.start),
    Route("GET", "backfills/tagged", "answering", backfills.tagged_items),
    Route("POST", "backfills/cancel", "changing", backfills.cancel),
    Route("GET", "dead-letters", "watching", dead_letters.newest),
    Route("POST", "dead-letters/dismiss", "changing", dead_letters.dismiss),
    Route("POST", "dead-letters/resend", "changing", dead_letters.resend),
    Route("GET", "calibrate", "studying", calibrating.state),
    Route("POST", "calibrate", "calibrating", calibrating.calibrate),
    Route("POST", "forget", "studying", forgetting.forget),
    Route("GET", "openapi.json", "watching", describe_api),
]
