"""The settings that feed the worker from topics in the user's own format."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator
from pydantic_settings import BaseSettings, NoDecode

from topics.paths import checked_path


def _split(value: Any) -> Any:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return value


Path = Annotated[str, AfterValidator(checked_path)]
_Topic = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,249}$")]
Paths = Annotated[tuple[Path, ...], NoDecode, BeforeValidator(_split)]
TopicNames = Annotated[tuple[_Topic, ...], NoDecode, BeforeValidator(_split)]
Patterns = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_split)]


class FeedSettings(BaseSettings):
    """Those topics are read beside our own, and never written to."""

    items_from: TopicNames = Field((), description="Your topics of items, separated by commas.")
    items_id: Path = Field("id", description="The path of an item's id.")
    items_text: Paths = Field(
        ("text",),
        description="The paths of an item's texts, which are joined by line breaks; absent ones "
        "are left out.",
    )
    items_features: Path | None = Field(
        None, description="The path of an item's vector, dense or sparse."
    )
    items_meta: Paths = Field(
        ("meta",),
        description="The paths of values to copy into the prediction; several become an object, "
        "keyed by path.",
    )
    items_time: Path | None = Field(
        None,
        description="The path of an item's time, in ISO 8601 or as an epoch time in seconds, "
        "milliseconds or finer; by default the record's timestamp is used.",
    )

    annotations_from: TopicNames = Field(
        (), description="Your topics of annotations, separated by commas."
    )
    annotations_id: Path = Field("item_id", description="The path of the annotated item's id.")
    annotations_labels: Paths = Field(
        ("labels",),
        description="The paths of the labels that apply, each a name or a list of names.",
    )
    annotations_not_labels: Paths = Field(
        ("not_labels",),
        description="The paths of the labels that do not apply, each a name or a list of names.",
    )
    annotations_separator: str | None = Field(
        None, description="What splits one string into several labels."
    )
    annotations_text: Paths = Field(
        (), description="The paths of inline texts, for annotations whose item does not come."
    )
    annotations_features: Path | None = Field(
        None, description="The path of an inline vector, for annotations whose item does not come."
    )
    annotations_time: Path | None = Field(
        None,
        description="The path of an annotation's time, written like an item's; by default the "
        "record's timestamp is used.",
    )
    annotations_source: Path = Field("source", description="The path of who gave the labels.")
    annotations_replace: bool = Field(
        False,
        description="Whether an annotation's labels are the item's current list, which replaces "
        "earlier ones.",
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
