"""The settings for our own topics, and for input topics in the user's own format."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator
from pydantic_settings import BaseSettings, NoDecode

from topics.paths import checked_path
from topics.specs import KINDS, Topics

_TopicName = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,249}$")]


def _split_at_commas(value: Any) -> Any:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return value


JsonPath = Annotated[str, AfterValidator(checked_path)]
JsonPaths = Annotated[tuple[JsonPath, ...], NoDecode, BeforeValidator(_split_at_commas)]
TopicNames = Annotated[tuple[_TopicName, ...], NoDecode, BeforeValidator(_split_at_commas)]
Patterns = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_split_at_commas)]
KeyFormat = Literal["text", "integer"]
_KEY_FORMATS = (
    "The format of these topics' keys: `text`, which includes JSON and a registry's formats, or "
    "`integer`, for Java's Integer and Long."
)


class TopicSettings(BaseSettings):
    """The names of our topics, and the shape of new ones."""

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
    flat_topic: _TopicName | None = Field(
        None,
        description="A topic that also gets each prediction as a flat record with a schema, for a "
        "database's sink connector; in Avro if `SIN_SCHEMA_REGISTRY` is set.",
    )

    topic_items: _TopicName | None = Field(
        None, description="The items topic's name; by default `<prefix>.items`."
    )
    topic_annotations: _TopicName | None = Field(
        None, description="The annotations topic's name; by default `<prefix>.annotations`."
    )
    topic_predictions: _TopicName | None = Field(
        None, description="The predictions topic's name; by default `<prefix>.predictions`."
    )
    topic_labels: _TopicName | None = Field(
        None, description="The labels topic's name; by default `<prefix>.labels`."
    )
    topic_dead_letters: _TopicName | None = Field(
        None, description="The dead letters topic's name; by default `<prefix>.dead-letters`."
    )
    topic_join: _TopicName | None = Field(
        None, description="The join topic's name; by default `<prefix>.join`."
    )
    topic_evidence: _TopicName | None = Field(
        None, description="The evidence topic's name; by default `<prefix>.evidence`."
    )
    topic_jobs: _TopicName | None = Field(
        None, description="The jobs topic's name; by default `<prefix>.jobs`."
    )
    topic_heads: _TopicName | None = Field(
        None, description="The heads topic's name; by default `<prefix>.heads`."
    )
    topic_tasks: _TopicName | None = Field(
        None, description="The tasks topic's name; by default `<prefix>.tasks`."
    )

    @property
    def topics(self) -> Topics:
        names = {kind: name for kind in KINDS if (name := getattr(self, f"topic_{kind}"))}
        return Topics(self.prefix, names)


class FeedSettings(BaseSettings):
    """The user's topics, which are only read, and where their messages hold each field."""

    items_from: TopicNames = Field((), description="Your topics of items, separated by commas.")
    items_key: KeyFormat = Field("text", description=_KEY_FORMATS)
    items_id: JsonPath = Field("id", description="The path of an item's id.")
    items_text: JsonPaths = Field(
        ("text",),
        description="The paths of an item's texts, which are joined by line breaks; absent ones "
        "are left out.",
    )
    items_features: JsonPath | None = Field(
        None, description="The path of an item's vector, dense or sparse."
    )
    items_meta: JsonPaths = Field(
        ("meta",),
        description="The paths of values to copy into the prediction; several become an object, "
        "keyed by path.",
    )
    items_time: JsonPath | None = Field(
        None,
        description="The path of an item's time, in ISO 8601 or as an epoch time in seconds, "
        "milliseconds or finer; by default the record's timestamp is used.",
    )

    annotations_from: TopicNames = Field(
        (), description="Your topics of annotations, separated by commas."
    )
    annotations_key: KeyFormat = Field("text", description=_KEY_FORMATS)
    annotations_id: JsonPath = Field("item_id", description="The path of the annotated item's id.")
    annotations_labels: JsonPaths = Field(
        ("labels",),
        description="The paths of the labels that apply, each a name or a list of names.",
    )
    annotations_not_labels: JsonPaths = Field(
        ("not_labels",),
        description="The paths of the labels that do not apply, each a name or a list of names.",
    )
    annotations_separator: str | None = Field(
        None, description="What splits one string into several labels."
    )
    annotations_text: JsonPaths = Field(
        (), description="The paths of inline texts, for annotations whose item does not come."
    )
    annotations_features: JsonPath | None = Field(
        None, description="The path of an inline vector, for annotations whose item does not come."
    )
    annotations_time: JsonPath | None = Field(
        None,
        description="The path of an annotation's time, written like an item's; by default the "
        "record's timestamp is used.",
    )
    annotations_source: JsonPath = Field(
        "source",
        description="The path of who gave the labels; without it, the source is the topic.",
    )
    annotations_replace: bool = Field(
        False,
        description="Whether an annotation's labels are the item's current list, which replaces "
        "those that the same topic gave earlier.",
    )
    annotations_complete: bool = Field(
        False,
        description="Whether these are complete annotations, which name every label that applies.",
    )

    ignore_labels: Patterns = Field(
        (),
        description="Patterns with `*` and `?`, in any letter case, for labels that must not "
        "teach, also in `sin.annotations`.",
    )
    ignore_sources: Patterns = Field(
        (),
        description="Patterns with `*` and `?`, in any letter case, for sources that must not "
        "teach, also in `sin.annotations`.",
    )

    schema_registry: str | None = Field(
        None,
        pattern=r"^https?://[^@\s]+$",
        description="The URL of a schema registry, for messages in a registered schema.",
    )
    schema_registry_auth: SecretStr | None = Field(
        None, description="The schema registry's login, as `user:password`."
    )

    @model_validator(mode="after")
    def _paths_need_their_topics(self) -> Self:
        for side in ("items", "annotations"):
            given = (name for name in sorted(self.model_fields_set) if name.startswith(f"{side}_"))
            own = [x for x in given if getattr(self, x) != type(self).model_fields[x].default]
            if own and not getattr(self, f"{side}_from"):
                raise ValueError(
                    f"SIN_{own[0].upper()} describes a topic of yours: "
                    f"name that topic in SIN_{side.upper()}_FROM"
                )
        return self
