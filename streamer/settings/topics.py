"""The settings that name our topics and shape new ones."""

from typing import Annotated

from pydantic import Field
from pydantic_settings import BaseSettings

from topics.specs import KINDS, Topics

_Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,249}$")]


class TopicSettings(BaseSettings):
    prefix: str = Field("sin", pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*$", max_length=200)
    partitions: int = Field(4, ge=1)
    replication: int | None = Field(None, ge=1, le=32767)

    topic_items: _Name | None = None
    topic_annotations: _Name | None = None
    topic_predictions: _Name | None = None
    topic_labels: _Name | None = None
    topic_dead_letters: _Name | None = None
    topic_join: _Name | None = None
    topic_evidence: _Name | None = None
    topic_jobs: _Name | None = None
    topic_heads: _Name | None = None
    topic_tasks: _Name | None = None

    @property
    def topics(self) -> Topics:
        names = {kind: name for kind in KINDS if (name := getattr(self, f"topic_{kind}"))}
        return Topics(self.prefix, names)
