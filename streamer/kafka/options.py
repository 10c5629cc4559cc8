"""The options that all of kafka-python's clients share."""

from typing import Any

from kafka.net.compat import KafkaNetClient

from streamer.settings import Settings, oauth


class _NeverCreating(KafkaNetClient):
    """kafka-python takes `allow_auto_create_topics`, but does not pass it on."""

    def __init__(self, **configs: Any) -> None:
        super().__init__(**configs)
        self.cluster.config["allow_auto_create_topics"] = False


def client_options(settings: Settings) -> dict[str, Any]:
    return {
        "bootstrap_servers": settings.servers,
        "bootstrap_timeout_ms": 5_000,
        # kafka-python cannot read the stand-in's answer when it negotiates a version.
        "api_version": (2, 3) if settings.standin else None,
        "kafka_client": _NeverCreating,
        **security_options(settings),
    }


def security_options(settings: Settings) -> dict[str, Any]:
    options = settings.security_options()
    if settings.sasl_username and settings.sasl_mechanism != "PLAIN":
        # SCRAM's escapes, which aiokafka applies itself.
        escaped = settings.sasl_username.replace("=", "=3D").replace(",", "=2C")
        options["sasl_plain_username"] = escaped
    if settings.sasl_token_provider:
        token = oauth.token_source(settings.sasl_token_provider)
        options["sasl_oauth_token_provider"] = oauth.for_kafka_python(token)
    return options
