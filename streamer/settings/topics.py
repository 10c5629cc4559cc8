"""The settings that name our topics and shape new ones."""

from typing import Annotated

from pydantic import Field
from pydantic_settings import BaseSettings

from topics.specs import KINDS, Topics

_Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,249}$")]


class TopicSettings(BaseSettings):
    prefix: str = Field(
        "sin",
        pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*$",
        max_length=200,
        description="What the names of topics and consumer groups begin with.",
    )
    partitions: int = Field(
        4,
        ge=1,
        description="The partitions of new topics, and so the most workers that can tag at once.",
    )
    replication: int | None = Field(
        None,
        ge=1,
        le=32767,
        description="The replicas of new topics; by default the broker's own number.",
    )

    topic_items: _Name | None = Field(
        None, description="The items topic's name; by default `<prefix>.items`."
    )
    topic_annotations: _Name | None = Field(
        None, description="The annotations topic's name; by default `<prefix>.annotations`."
    )
    topic_predictions: _Name | None = Field(
        None, description="The predictions topic's name; by default `<prefix>.predictions`."
    )
    topic_labels: _Name | None = Field(
        None, description="The labels topic's name; by default `<prefix>.labels`."
    )
    topic_dead_letters: _Name | None = Field(
        None, description="The dead letters topic's name; by default `<prefix>.dead-letters`."
    )
    topic_join: _Name | None = Field(
        None, description="The join topic's name; by default `<prefix>.join`."
    )
    topic_evidence: _Name | None = Field(
        None, description="The evidence topic's name; by default `<prefix>.evidence`."
    )
    topic_jobs: _Name | None = Field(
        None, description="The jobs topic's name; by default `<prefix>.jobs`."
    )
    topic_heads: _Name | None = Field(
        None, description="The heads topic's name; by default `<prefix>.heads`."
    )
    topic_tasks: _Name | None = Field(
        None, description="The tasks topic's name; by default `<prefix>.tasks`."
    )

    @property
    def topics(self) -> Topics:
        names = {kind: name for kind in KINDS if (name := getattr(self, f"topic_{kind}"))}
        return Topics(self.prefix, names)
