"""A user's function that gives OAUTHBEARER tokens, as each Kafka client wants it."""

import asyncio
from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any, TypeAlias

from streamer.errors import Rejected, UserError

Login: TypeAlias = tuple[str, dict[str, str]]  # a token, and the SASL extensions to send with it


def token_source(name: str) -> Callable[[], Login]:
    """Import the user's `module:function`, and wrap it so that it returns a `Login`.

    The function returns the token, or a tuple that begins with it, as Amazon MSK's signer and
    confluent-kafka's `oauth_cb` do. A dict in the tuple holds the extensions.
    """
    try:
        provide = resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(
            f"SIN_SASL_TOKEN_PROVIDER: cannot find {name} ({error}): give module:function, with "
            "the module on PYTHONPATH"
        ) from None

    def login() -> Login:
        try:
            found = provide()
        except Exception as error:  # its message might hold a secret
            raise Rejected(f"the token provider {name} raised {type(error).__name__}") from error
        token, *rest = found if found and isinstance(found, tuple) else [found]
        if not isinstance(token, str):
            raise Rejected(f"the token provider {name} must return the token as a string")
        return token, next((each for each in rest if isinstance(each, dict)), {})

    return login


class _Extensions:
    """Gives the extensions of the latest token. Both clients ask just after they get one."""

    _extensions: dict[str, str]

    def extensions(self) -> dict[str, str]:
        return self._extensions


def for_kafka_python(login: Callable[[], Login]) -> Any:
    """Wrap a token source as kafka-python's token provider."""
    from kafka.net.sasl.oauth import AbstractTokenProvider

    class Provider(_Extensions, AbstractTokenProvider):
        def token(self) -> str:
            token, self._extensions = login()
            return token

    return Provider()


def for_aiokafka(login: Callable[[], Login]) -> Any:
    """Wrap a token source as aiokafka's token provider, which calls it in a thread."""
    from aiokafka.abc import AbstractTokenProvider
    from aiokafka.errors import KafkaConnectionError

    class Provider(_Extensions, AbstractTokenProvider):
        async def token(self) -> str:
            try:
                token, self._extensions = await asyncio.to_thread(login)
            except Rejected as error:  # to a running worker, that is an outage
                raise KafkaConnectionError(str(error)) from None
            return token

    return Provider()
