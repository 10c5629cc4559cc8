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

    items_from: TopicNames = ()
    items_id: Path = "id"
    items_text: Paths = ("text",)
    items_features: Path | None = None
    items_meta: Paths = ("meta",)
    items_time: Path | None = None

    annotations_from: TopicNames = ()
    annotations_id: Path = "item_id"
    annotations_labels: Paths = ("labels",)
    annotations_not_labels: Paths = ("not_labels",)
    annotations_separator: str | None = None
    annotations_text: Paths = ()
    annotations_features: Path | None = None
    annotations_time: Path | None = None
    annotations_source: Path = "source"
    annotations_replace: bool = False
    annotations_complete: bool = False

    ignore_labels: Patterns = ()
    ignore_sources: Patterns = ()

    schema_registry: str | None = Field(None, pattern=r"^https?://[^@\s]+$")
    schema_registry_auth: SecretStr | None = None  # user:password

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
