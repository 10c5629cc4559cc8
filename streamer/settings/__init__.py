"""Settings, from the environment or `.env`."""

import json
import os
import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

import platformdirs
from pydantic import Field, SecretStr, ValidationError, field_validator, model_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from sin.datasets.downloads import DataStore
from sin.labels import MAX_POSITIVES
from streamer.clock import seconds_in
from streamer.errors import UserError
from streamer.settings.feeds import FeedSettings
from streamer.settings.security import SecuritySettings
from streamer.settings.topics import TopicSettings
from topics.codec import explain
from topics.limits import MAX_TAGS
from topics.specs import KINDS, TopicSpec

Role = Literal["tagger", "joiner", "collector", "adapter"]
DEFAULT_MODEL = Path("models/default")
# Names a file from `Settings.save`, which then stands in for the environment and `.env`.
SETTINGS_FILE = "SIN_SETTINGS_FILE"


class Settings(FeedSettings, SecuritySettings, TopicSettings):
    model_config = SettingsConfigDict(
        env_prefix="SIN_",
        env_file=".env",
        env_ignore_empty=True,
        extra="ignore",
        hide_input_in_errors=True,
    )

    broker: str = "localhost:9092"
    model: str | None = None
    start: Literal["earliest", "latest"] = "earliest"
    shots: int = Field(5, ge=1, le=MAX_POSITIVES)
    device: Literal["auto", "cpu", "cuda"] = "auto"
    roles: Annotated[frozenset[Role], NoDecode] = Field(frozenset(get_args(Role)), min_length=1)
    join_window: timedelta = timedelta(days=7)  # zero switches it off
    join_bytes: int = Field(2**30, ge=1)
    max_labels: int = Field(20_000, ge=1)
    max_tags: int = Field(MAX_TAGS, ge=1, le=MAX_TAGS)
    max_pending: int = Field(1_000_000, ge=1)
    watch_every: float = Field(20, ge=0, allow_inf_nan=False)  # seconds
    log_format: Literal["text", "json"] = "text"
    standin: bool = False  # set by the demo when its broker is the in-memory stand-in
    exclusive: bool = False
    data: Path | None = None
    home: Path = Field(default_factory=lambda: platformdirs.user_cache_path("sin-streamer"))
    web_host: str = "127.0.0.1"
    web_port: int = Field(6066, ge=1, le=65535)
    web_token: SecretStr | None = Field(None, min_length=16)

    @field_validator("broker")
    @classmethod
    def _addresses(cls, broker: str) -> str:
        servers = [server.strip().removeprefix("kafka://") for server in broker.split(",")]
        for server in servers:
            match = re.fullmatch(r"(?:[\w.-]+|\[[\da-fA-F:]+\]):(\d{1,5})", server)
            if not match or not 0 < int(match[1]) < 65536:
                raise ValueError("expected host:port, or several separated by commas")
        return ",".join(servers)

    @field_validator("roles", mode="before")
    @classmethod
    def _split(cls, roles: Any) -> Any:
        return roles.replace(",", " ").split() if isinstance(roles, str) else roles

    @field_validator("join_window", mode="before")
    @classmethod
    def _duration(cls, window: Any) -> Any:
        if isinstance(window, str) and (seconds := seconds_in(window)) is not None:
            return seconds
        return window

    @field_validator("join_window")
    @classmethod
    def _off_or_a_second(cls, window: timedelta) -> timedelta:
        if window and window < timedelta(seconds=1):
            raise ValueError("must be 1 second or more, or 0 to switch it off")
        return window

    @field_validator("data", "home")
    @classmethod
    def _expand(cls, path: Path | None) -> Path | None:
        return path and path.expanduser()

    @model_validator(mode="after")
    def _distinct_topics(self) -> Self:
        named = [(f"SIN_TOPIC_{kind.upper()}", self.topics.name(kind)) for kind in KINDS]
        taken: dict[str, str] = {}
        for setting, name in named:
            # Kafka refuses names that differ only in these two characters.
            if (other := taken.setdefault(name.replace("_", "."), setting)) != setting:
                raise ValueError(
                    f"{other} and {setting} both name {name}: give each its own topic. One of "
                    "yours can be in both SIN_ITEMS_FROM and SIN_ANNOTATIONS_FROM"
                )
        for side in ("items", "annotations"):
            for name in getattr(self, f"{side}_from"):
                if name in dict(named).values():
                    raise ValueError(
                        f"SIN_{side.upper()}_FROM names {name}, one of sin-streamer's own topics: "
                        "list only topics of yours there"
                    )
        return self

    @property
    def servers(self) -> list[str]:
        return self.broker.split(",")

    @property
    def foreign_topics(self) -> list[str]:
        """The user's own input topics."""
        return list(dict.fromkeys([*self.items_from, *self.annotations_from]))

    def topic_specs(self, *, foreign: bool = True) -> list[TopicSpec]:
        # Twice the window leaves the joiner as long again to fall behind.
        window_ms = int(self.join_window.total_seconds() * 1000)
        retention = {"retention.ms": 2 * window_ms, "retention.bytes": 2 * self.join_bytes}
        specs = self.topics.specs(self.partitions, self.replication, retention)
        return specs + [TopicSpec(name, foreign=True) for name in self.foreign_topics if foreign]

    @property
    def inputs(self) -> dict[str, list[str]]:
        """The topics that each agent reads."""
        topics = self.topics
        return {
            "tagger": [topics.items, *self.items_from],
            "intake": [topics.annotations, *self.annotations_from],
            "joiner": [topics.join],
            "collector": [topics.evidence],
            "backfiller": [topics.tasks],
            "adapter": [topics.jobs],
        }

    @property
    def data_store(self) -> DataStore:
        return DataStore(self.data, self.home)

    @property
    def model_source(self) -> str:
        return self.model or (str(DEFAULT_MODEL) if DEFAULT_MODEL.exists() else "builtin")

    def save(self, path: Path) -> dict[str, str]:
        """Returns the variable that gives another process exactly these settings.

        Secrets are left out.
        """
        secrets = {name: None for name, value in self if isinstance(value, SecretStr)}
        path.write_text(json.dumps(self.model_dump(mode="json") | secrets))
        return {SETTINGS_FILE: str(path)}


def load_settings(*ignored: type[BaseSettings], **flags: Any) -> Settings:
    """Flags that were given, and so are not None, beat the environment.

    The settings of the `ignored` classes keep their defaults.
    """
    given = {name: value for name, value in flags.items() if value is not None}
    defaults = {name: f.default for each in ignored for name, f in each.model_fields.items()}
    try:
        return Settings(**(_saved() | defaults | given))
    except ValidationError as error:
        if not error.errors()[0]["loc"]:  # about several settings, which it names itself
            raise UserError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None
        name = str(error.errors()[0]["loc"][0])
        shown = (
            f"--{name.replace('max_tags', 'max-tags')}" if name in given else f"SIN_{name.upper()}"
        )
        raise UserError(f"{shown}: {explain(error).split(': ', 1)[1]}") from None


def _saved() -> dict[str, Any]:
    if not (path := os.environ.get(SETTINGS_FILE)):
        return {}
    try:
        return dict(json.loads(Path(path).read_bytes()))
    except (OSError, TypeError, ValueError):
        raise UserError(
            f"{SETTINGS_FILE}: cannot read {path}; unset it if its demo has ended"
        ) from None
