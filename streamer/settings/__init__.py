"""The `SIN_*` settings, from the environment or `.env`.

Start at `load_settings` and `Settings`, which inherits further fields from `topics` and `security`.
"""

import json
import os
import re
from dataclasses import replace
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
from streamer.settings.security import SecuritySettings
from streamer.settings.topics import FeedSettings, TopicSettings
from topics.codec import explain
from topics.limits import MAX_TAGS
from topics.specs import DAY_MS, KINDS, TopicSpec

Role = Literal["tagger", "joiner", "collector", "adapter"]
DEFAULT_MODEL = Path("models/default")
# Names a file from `Settings.save`, which then stands in for the environment and `.env`.
SETTINGS_FILE = "SIN_SETTINGS_FILE"


class Settings(FeedSettings, SecuritySettings, TopicSettings):
    """Every setting of a worker or a command."""

    model_config = SettingsConfigDict(
        env_prefix="SIN_",
        env_file=".env",
        env_ignore_empty=True,
        extra="ignore",
        hide_input_in_errors=True,
    )

    broker: str = Field(
        "localhost:9092",
        description="The Kafka brokers, as `host:port` or several separated by commas.",
    )
    model: str | None = Field(
        None,
        description="A model folder, or `builtin`, `builtin-fast` or `builtin-multilingual`; by "
        "default `models/default` if it exists, else `builtin`.",
    )
    start: Literal["earliest", "latest"] = Field(
        "earliest",
        description="Where a new consumer group starts in items and annotations: `earliest` or "
        "`latest`.",
    )
    shots: int = Field(
        5,
        ge=1,
        le=MAX_POSITIVES,
        description="The number of positives that make a label live, from 1 to 128.",
    )
    device: Literal["auto", "cpu", "cuda"] = Field(
        "auto", description="Where the model runs: `auto`, `cpu` or `cuda`."
    )
    arithmetic: Literal["int8", "float32"] = Field(
        "int8",
        description="How a BERT encoder computes on a CPU: `int8`, or the slower `float32`. The "
        "Python API reads this too.",
    )
    roles: Annotated[frozenset[Role], NoDecode] = Field(
        frozenset(get_args(Role)),
        min_length=1,
        description="The worker's roles, any of `tagger,joiner,collector,adapter`; by default all "
        "of them.",
    )
    join_window: timedelta = Field(
        timedelta(days=7),
        description="How long items are kept for annotations, review, audits, discovery and "
        "drift, in seconds or as `90m`, `12h`, `7d` (the default) or ISO 8601; `0` "
        "keeps none, so annotations must carry their content.",
    )
    join_bytes: int = Field(
        2**30, ge=1, description="The size of the join window in bytes, over all partitions."
    )
    forget_within: timedelta | None = Field(
        None,
        ge=timedelta(seconds=6),
        description="How soon a forgotten item leaves the brokers' disks, written like "
        "`SIN_JOIN_WINDOW`; by default two days more than that. With less, `forget` also ends "
        "the window early for the items before it.",
    )
    history: timedelta = Field(
        timedelta(days=30),
        ge=timedelta(seconds=1),
        description="How long overruled annotations are kept, and so how far back `labels revert` "
        "reaches, written like `SIN_JOIN_WINDOW`; by default `30d`.",
    )
    max_labels: int = Field(20_000, ge=1, description="The most taught labels that have a head.")
    max_tags: int = Field(
        MAX_TAGS,
        ge=1,
        le=MAX_TAGS,
        description="The most tags that an item gets; the best are kept.",
    )
    max_pending: int = Field(
        1_000_000, ge=1, description="The most annotations that can wait for their items."
    )
    watch_every: float = Field(
        20,
        ge=0,
        allow_inf_nan=False,
        description="The seconds between checks for drift and for outdated audits; 0 switches "
        "them off.",
    )
    calibrate: Literal["auto", "manual"] = Field(
        "auto",
        description="Whether a cluster on a built-in model fits itself to its stream: `auto` or "
        "`manual`.",
    )
    teacher_url: str | None = Field(
        None,
        description="The base address of a server that speaks OpenAI's chat API, such as "
        "`http://localhost:8000/v1`. Only `labels ask` and `tag --ask` send it items.",
    )
    teacher_model: str | None = Field(None, description="The model that this server is to use.")
    teacher_key: SecretStr | None = Field(None, description="This server's API key, if any.")
    teacher_timeout: float = Field(
        30, gt=0, le=3600, description="The seconds to wait for one of the teacher's answers."
    )
    teacher_options: dict[str, Any] | None = Field(
        None,
        description="Further fields of each request to the teacher, as a JSON object. `null` "
        "removes one of the two that are sent: `temperature` 0 and `max_tokens` 16.",
    )
    log_format: Literal["text", "json"] = Field(
        "text", description="The format of the worker's log: `text` or `json`."
    )
    standin: bool = Field(
        False,
        description="Whether the broker is the in-memory stand-in; the demo sets this itself.",
    )
    exclusive: bool = Field(False, description="Whether an item gets at most one tag.")
    data: Path | None = Field(
        None, description="A folder of benchmark files, laid out as in `delicious/delicious.xml`."
    )
    home: Path = Field(
        default_factory=lambda: platformdirs.user_cache_path("sin-streamer"),
        description="The folder for Kafka's jars, the local broker's topics, downloads, the "
        "models that `evaluate` trains, checkpoints and scratch files; by default in "
        "the user's cache folder.",
    )
    web_host: str = Field(
        "127.0.0.1", description="The address on which the console and the API listen."
    )
    web_port: int = Field(
        6066, ge=1, le=65535, description="The port on which the console and the API listen."
    )
    web_token: SecretStr | None = Field(
        None,
        min_length=16,
        description="An admin's token for the API, of 16 characters or more. Any address but "
        "loopback needs this or `SIN_WEB_USERS`.",
    )
    web_users: Path | None = Field(
        None, description="The file of named users and their roles, which `users add` writes."
    )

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

    @field_validator("join_window", "forget_within", "history", mode="before")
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

    @field_validator("data", "home", "web_users")
    @classmethod
    def _expand(cls, path: Path | None) -> Path | None:
        return path and path.expanduser()

    @model_validator(mode="after")
    def _distinct_topics(self) -> Self:
        named = [(f"SIN_TOPIC_{kind.upper()}", self.topics.name(kind)) for kind in KINDS]
        named += [("SIN_FLAT_TOPIC", self.flat_topic)] if self.flat_topic else []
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

    @property
    def erasure_deadline(self) -> timedelta:
        """The time within which a forgotten item leaves the brokers' disks."""
        return self.forget_within or self.join_window + timedelta(days=2)

    @property
    def segment_ms(self) -> int:
        """How long a segment of an internal topic stays open. Erasing takes several such steps."""
        return min(self.erasure_deadline // timedelta(milliseconds=6), DAY_MS)

    def topic_specs(self, *, foreign: bool = True) -> list[TopicSpec]:
        """List how our topics are to be set up and, with `foreign`, the user's input topics."""
        # Twice the window leaves the joiner as long again to fall behind.
        window_ms = int(self.join_window.total_seconds() * 1000)
        retention = {"retention.ms": 2 * window_ms, "retention.bytes": 2 * self.join_bytes}
        specs = self.topics.specs(self.partitions, self.replication, retention, self.segment_ms)
        if self.flat_topic:
            (like,) = (spec for spec in specs if spec.name == self.topics.predictions)
            specs.append(replace(like, name=self.flat_topic))
        return specs + [TopicSpec(name, foreign=True) for name in self.foreign_topics if foreign]

    def route_refusal(self, topic: str) -> str | None:
        """Say what keeps a label from being routed to this topic, as in "is one that ..."."""
        if topic in self.foreign_topics:
            return "is one that the workers read"
        if topic in (*map(self.topics.name, KINDS), self.flat_topic):
            return "is one of sin-streamer's own"
        return "is one of Kafka's own" if topic.startswith("__") else None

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
        """The model to load: `model`, or else the default folder, or else `builtin`."""
        return self.model or (str(DEFAULT_MODEL) if DEFAULT_MODEL.exists() else "builtin")

    def save(self, path: Path) -> dict[str, str]:
        """Save the settings, without secrets, for another process.

        Return the environment variable that makes that process read them.
        """
        secrets = {name: None for name, value in self if isinstance(value, SecretStr)}
        path.write_text(json.dumps(self.model_dump(mode="json") | secrets))
        return {SETTINGS_FILE: str(path)}


def load_settings(*ignored: type[BaseSettings], **flags: Any) -> Settings:
    """Read the settings. Flags that are not None overrule the environment.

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
