"""Settings, from the environment or `.env`."""

import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import platformdirs
from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import NoDecode, SettingsConfigDict

from sin.data.sources import DataStore
from sin.labels import MAX_POSITIVES
from streamer.clock import seconds_in
from streamer.errors import UserError
from streamer.feed_settings import FeedSettings
from topics.codec import explain
from topics.specs import Topics

Role = Literal["tagger", "joiner", "collector", "adapter"]
DEFAULT_MODEL = Path("models/default")


class Settings(FeedSettings):
    model_config = SettingsConfigDict(
        env_prefix="SIN_", env_file=".env", env_ignore_empty=True, extra="ignore"
    )

    broker: str = "localhost:9092"
    prefix: str = Field("sin", pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*$", max_length=200)
    model: str | None = None
    start: Literal["earliest", "latest"] = "earliest"
    shots: int = Field(5, ge=1, le=MAX_POSITIVES)
    device: Literal["auto", "cpu", "cuda"] = "auto"
    roles: Annotated[frozenset[Role], NoDecode] = Field(frozenset(get_args(Role)), min_length=1)
    partitions: int = Field(4, ge=1)
    join_window: timedelta = Field(timedelta(days=7), ge=timedelta(seconds=1))
    join_bytes: int = Field(2**30, ge=1)
    max_labels: int = Field(20_000, ge=1)
    max_pending: int = Field(1_000_000, ge=1)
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

    @field_validator("data", "home")
    @classmethod
    def _expand(cls, path: Path | None) -> Path | None:
        return path and path.expanduser()

    @property
    def servers(self) -> list[str]:
        return self.broker.split(",")

    @property
    def topics(self) -> Topics:
        return Topics(self.prefix)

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

    def as_environment(self) -> dict[str, str]:
        """Variables that give another process these settings."""
        values = self.model_dump(mode="json", exclude_none=True)
        for name, value in self:
            if isinstance(value, SecretStr):
                values[name] = value.get_secret_value()
            elif isinstance(value, frozenset | tuple):
                values[name] = ",".join(value)
        return {f"SIN_{name.upper()}": str(value) for name, value in values.items()}


def load_settings(**flags: Any) -> Settings:
    """Flags that were given, and so are not None, beat the environment."""
    given = {name: value for name, value in flags.items() if value is not None}
    try:
        return Settings(**given)
    except ValidationError as error:
        if not error.errors()[0]["loc"]:  # about several settings, which it names itself
            raise UserError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None
        name = str(error.errors()[0]["loc"][0])
        shown = f"--{name}" if name in given else f"SIN_{name.upper()}"
        raise UserError(f"{shown}: {explain(error).split(': ', 1)[1]}") from None
