"""What a `Tagger` was taught, and how a folder holds that beside its model."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from sin.content import Content, Sparse
from sin.errors import SinError
from sin.labels import Evidence

_FILE = "taught.json"
_FORMAT, _WITH_ANSWERS = 1, 2  # a release that knows no teachers must refuse their answers
_EXAMPLES = ("positives", "negatives", "passed_over")


@dataclass(frozen=True)
class Taught:
    """One label's shown name and evidence. Only a cluster's export sets `muted`."""

    shown: str
    evidence: Evidence[Content]
    threshold: float | None = None
    muted: bool = False
    parent: str | None = None  # its name


class _Sparse(BaseModel):
    indices: list[int]
    values: list[float]


class _Label(BaseModel):
    shown: str
    evidence: Evidence[str | list[float] | _Sparse]
    threshold: float | None
    muted: bool
    parent: str | None = None


class Lessons(BaseModel):
    """The contents of `taught.json`.

    `past_labels` are those of the model's that are served as they were trained.
    """

    format: int = _FORMAT
    exclusive: bool
    past_labels: list[str]
    labels: list[_Label]

    @classmethod
    def of(cls, exclusive: bool, past_labels: list[str], taught: list[Taught]) -> "Lessons":
        labels = [vars(x) | {"evidence": asdict(_mapped(x.evidence, _stored))} for x in taught]
        form = _WITH_ANSWERS if any(x.evidence.answers for x in taught) else _FORMAT
        return cls.model_validate(
            {"format": form, "exclusive": exclusive, "past_labels": past_labels, "labels": labels}
        )

    @classmethod
    def read(cls, folder: str | Path) -> "Lessons | None":
        """Read a saved tagger's lessons, or None if the folder holds only a model."""
        if not (path := Path(folder, _FILE)).is_file():
            return None
        try:
            lessons = cls.model_validate_json(path.read_bytes())
        except (OSError, ValidationError) as error:
            raise SinError(f"cannot read {path}: save it again, or upgrade sin-streamer") from error
        if lessons.format not in (_FORMAT, _WITH_ANSWERS):
            raise SinError(f"{path} has format {lessons.format}: upgrade sin-streamer")
        return lessons

    def as_files(self) -> dict[str, bytes]:
        """Give the name and the bytes of the file that holds the lessons."""
        return {_FILE: self.model_dump_json().encode()}

    @property
    def taught(self) -> list[Taught]:
        return [
            Taught(x.shown, _mapped(x.evidence, _content), x.threshold, x.muted, x.parent)
            for x in self.labels
        ]


def _mapped(evidence: Evidence[Any], change: Any) -> Evidence[Any]:
    groups: dict[str, Any] = {x: list(map(change, getattr(evidence, x))) for x in _EXAMPLES}
    answers = [replace(x, item=change(x.item)) for x in evidence.answers]
    return replace(evidence, **groups, answers=answers)


def _stored(content: Content) -> Any:
    return content._asdict() if isinstance(content, Sparse) else content


def _content(stored: Any) -> Content:
    return Sparse(stored.indices, stored.values) if isinstance(stored, _Sparse) else stored
