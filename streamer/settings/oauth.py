"""A user's function that gives OAUTHBEARER tokens, as each Kafka client wants it."""

import asyncio
from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

from streamer.errors import Rejected, UserError


def token_source(name: str) -> Callable[[], str]:
    """Import the user's `module:function`, and wrap it so that it returns just the token.

    The function may also return the token with its expiry, as Amazon MSK's signer does.
    """
    try:
        provide = resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(
            f"SIN_SASL_TOKEN_PROVIDER: cannot find {name} ({error}): give module:function, with "
            "the module on PYTHONPATH"
        ) from None

    def token() -> str:
        try:
            found = provide()
        except Exception as error:  # its message might hold a secret
            raise Rejected(f"the token provider {name} raised {type(error).__name__}") from error
        if not isinstance(found := found[0] if isinstance(found, tuple) else found, str):
            raise Rejected(f"the token provider {name} must return the token as a string")
        return found

    return token


def for_kafka_python(token: Callable[[], str]) -> Any:
    """Wrap a token function as kafka-python's token provider."""
    from kafka.net.sasl.oauth import AbstractTokenProvider

    class Provider(AbstractTokenProvider):
        def token(self) -> str:
            return token()

    return Provider()


def for_aiokafka(token: Callable[[], str]) -> Any:
    """Wrap a token function as aiokafka's token provider, which calls it in a thread."""
    from aiokafka.abc import AbstractTokenProvider
    from aiokafka.errors import KafkaConnectionError

    class Provider(AbstractTokenProvider):
        async def token(self) -> str:
            try:
                return await asyncio.to_thread(token)
            except Rejected as error:  # to a running worker, that is an outage
                raise KafkaConnectionError(str(error)) from None

    return Provider()
