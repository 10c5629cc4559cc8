"""A first connection, step by step, that tells why it fails.

The client libraries treat a wrong password or certificate as a broker that is down: they retry
until their time is up, and then report only that.
"""

import socket
import ssl
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from kafka.errors import KafkaError, UnsupportedSaslMechanismError
from kafka.net.sasl import get_sasl_mechanism
from kafka.protocol.metadata import ApiVersionsRequest, MetadataRequest
from kafka.protocol.parser import KafkaProtocol
from kafka.protocol.sasl import SaslAuthenticateRequest, SaslHandshakeRequest

from streamer.errors import Rejected, Unreachable
from streamer.settings import Settings, oauth
from topics.admin import TopicStatus
from topics.provisioning import grants

_TLS_ALERT = b"\x15\x03"
_OTHER_HOST = (62, 64)  # OpenSSL's codes for a certificate of another name or address
_LEAST_PATIENCE = 2.0


class _Connection:
    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._protocol = KafkaProtocol(client_id="sin-streamer")
        self.heard = b""

    def ask(self, request: Any) -> Any:
        self._protocol.send_request(request)
        self._connection.sendall(self._protocol.send_bytes())
        while data := self._connection.recv(2**16):
            self.heard = self.heard or data
            for _, response in self._protocol.receive_bytes(data):
                return response
        raise ConnectionResetError


def security_options(settings: Settings) -> dict[str, Any]:
    """Return the TLS and SASL options in kafka-python's terms."""
    options = settings.security_options()
    if settings.sasl_username and settings.sasl_mechanism != "PLAIN":
        # SCRAM's escapes, which aiokafka applies itself.
        escaped = settings.sasl_username.replace("=", "=3D").replace(",", "=2C")
        options["sasl_plain_username"] = escaped
    if settings.sasl_token_provider:
        token = oauth.token_source(settings.sasl_token_provider)
        options["sasl_oauth_token_provider"] = oauth.for_kafka_python(token)
    return options


def advertised_addresses(settings: Settings, within: float) -> list[str]:
    """Return the addresses that the cluster advertises. Wait for a broker, unless it refuses us."""
    return _first_answer(settings, within)[1]


def first_answering_address(settings: Settings, within: float) -> str:
    """Return the first address of SIN_BROKER that answers. Wait as `reach` does."""
    return _first_answer(settings, within)[0]


def _first_answer(settings: Settings, within: float) -> tuple[str, list[str]]:
    deadline = time.monotonic() + within
    patience = max(within / len(settings.servers), _LEAST_PATIENCE)
    while True:
        failures = []
        for server in settings.servers:
            try:
                return server, probe(settings, server, patience)
            except Unreachable as failure:
                failures.append(failure)
        if refusals := [failure for failure in failures if isinstance(failure, Rejected)]:
            raise refusals[0]
        if time.monotonic() > deadline:
            raise failures[0]
        time.sleep(0.25)


def probe(settings: Settings, server: str, patience: float) -> list[str]:
    """Try one address once, and return the addresses that it advertises."""
    context = settings.ssl_context if settings.uses_tls else None
    try:
        with _open(server, patience, context) as link:
            _greet(link, settings, server)
            if settings.uses_sasl:
                _log_in(link, settings, server)
            return _brokers(link, settings, server, patience)
    except ssl.SSLCertVerificationError as error:
        raise Rejected(_untrusted_certificate(error, server)) from None
    except (ConnectionRefusedError, socket.gaierror):
        pass
    except (OSError, KafkaError) as error:
        if context and _speaks_plaintext(server, patience):
            protocol = "SASL_PLAINTEXT" if settings.uses_sasl else "PLAINTEXT"
            raise Rejected(
                f"Kafka at {server} does not speak TLS: name its TLS port in SIN_BROKER, or set "
                f"SIN_SECURITY_PROTOCOL={protocol}"
            ) from None
        if isinstance(error, ssl.SSLError) and "CERTIFICATE" in (error.reason or ""):
            raise Rejected(_unknown_client(settings, server)) from None
        if isinstance(error, ConnectionError | ssl.SSLError | KafkaError):
            raise Unreachable(
                f"no Kafka broker answers at {server}, where the connection breaks off: check "
                "SIN_BROKER and SIN_SECURITY_PROTOCOL"
            ) from None
    raise Unreachable(
        f"no Kafka broker answers at {settings.broker}: "
        "start one with `python cli.py broker`, or set SIN_BROKER"
    )


@contextmanager
def _open(server: str, patience: float, context: ssl.SSLContext | None) -> Iterator[_Connection]:
    host, _, port = server.rpartition(":")
    host = host.strip("[]")
    with ExitStack() as stack:
        connection = stack.enter_context(socket.create_connection((host, int(port)), patience))
        if context:
            secured = context.wrap_socket(connection, server_hostname=host.rstrip("."))
            connection = stack.enter_context(secured)
        yield _Connection(connection)


def _greet(link: _Connection, settings: Settings, server: str) -> None:
    try:
        link.ask(ApiVersionsRequest(version=0))
    except (ConnectionError, ssl.SSLError, KafkaError) as error:
        if link.heard.startswith(_TLS_ALERT):
            raise Rejected(
                f"Kafka at {server} expects TLS: set SIN_SECURITY_PROTOCOL=SSL, or SASL_SSL if it "
                "also wants a login"
            ) from None
        if settings.uses_tls and isinstance(error, OSError):
            # In TLS 1.3 the server judges our certificate after our side of the handshake is done.
            raise Rejected(_unknown_client(settings, server)) from None
        raise


def _log_in(link: _Connection, settings: Settings, server: str) -> None:
    name = settings.sasl_mechanism
    offer = link.ask(SaslHandshakeRequest(mechanism=name, version=1))
    if offer.error_code == UnsupportedSaslMechanismError.errno:
        raise Rejected(
            f"Kafka at {server} does not offer {name}: set SIN_SASL_MECHANISM to one that it "
            f"does ({', '.join(offer.mechanisms)})"
        )
    if offer.error_code:
        protocol = "SSL" if settings.uses_tls else "PLAINTEXT"
        raise Rejected(
            f"Kafka at {server} takes no login: name its SASL port in SIN_BROKER, or set "
            f"SIN_SECURITY_PROTOCOL={protocol} and unset SIN_SASL_*"
        )
    mechanism = get_sasl_mechanism(name)(**security_options(settings))
    while not mechanism.is_done():
        answer = link.ask(SaslAuthenticateRequest(auth_bytes=mechanism.auth_bytes(), version=0))
        if answer.error_code:
            given = "SIN_SASL_USERNAME and SIN_SASL_PASSWORD"
            given = "SIN_SASL_TOKEN_PROVIDER" if settings.sasl_token_provider else given
            raise Rejected(f"Kafka at {server} refused the {name} login: check {given}")
        try:
            mechanism.receive(answer.auth_bytes)
        except (KeyError, ValueError):
            raise Rejected(
                f"the server at {server} failed its side of the {name} login: check SIN_BROKER"
            ) from None


def _brokers(link: _Connection, settings: Settings, server: str, patience: float) -> list[str]:
    try:
        metadata = link.ask(MetadataRequest(topics=[], allow_auto_topic_creation=False, version=4))
    except (ConnectionError, ssl.SSLError):
        if settings.uses_sasl:
            raise
        with _open(server, patience, settings.ssl_context if settings.uses_tls else None) as again:
            offered = again.ask(SaslHandshakeRequest(mechanism="PLAIN", version=1)).mechanisms
        if not offered:
            raise
        protocol = "SASL_SSL" if settings.uses_tls else "SASL_PLAINTEXT"
        raise Rejected(
            f"Kafka at {server} wants a login: set SIN_SECURITY_PROTOCOL={protocol}, "
            f"SIN_SASL_USERNAME, SIN_SASL_PASSWORD and SIN_SASL_MECHANISM ({', '.join(offered)})"
        ) from None
    return [f"{broker.host}:{broker.port}" for broker in metadata.brokers]


def _speaks_plaintext(server: str, patience: float) -> bool:
    """Tell whether the server answers without TLS. The request holds no secret."""
    with suppress(OSError, KafkaError), _open(server, patience, None) as link:
        link.ask(ApiVersionsRequest(version=0))
        return True
    return False


def _untrusted_certificate(error: ssl.SSLCertVerificationError, server: str) -> str:
    if error.verify_code in _OTHER_HOST:
        return (
            f"the certificate of Kafka at {server} is for another host: use the name on it in "
            "SIN_BROKER, or set SIN_SSL_CHECK_HOSTNAME=false"
        )
    remedy = "set SIN_SSL_CA_FILE to the certificate of the CA that signed it"
    if "expired" in error.verify_message or "not yet valid" in error.verify_message:
        remedy = "have it renewed, or correct this machine's clock"
    return f"the certificate of Kafka at {server} is not trusted ({error.verify_message}): {remedy}"


def _unknown_client(settings: Settings, server: str) -> str:
    hung_up = f"Kafka at {server} hangs up after the TLS handshake, as when it"
    if settings.ssl_cert_file:
        return (
            f"{hung_up} has refused the client certificate: set SIN_SSL_CERT_FILE to a valid one "
            "from a CA that the broker trusts"
        )
    return f"{hung_up} wants a client certificate: set SIN_SSL_CERT_FILE and SIN_SSL_KEY_FILE"


def missing_acls(
    settings: Settings, found: Iterable[TopicStatus], *, needed: bool
) -> dict[str, list[str]]:
    """Return the operations that this client may not do, by topic.

    With `needed`, check those of a worker, and otherwise those that only commands use.
    """
    granted = grants(settings.topics, settings.foreign_topics, settings.flat_topic)
    wanted = {g.name: g.needed if needed else g.further for g in granted if g.resource == "topic"}
    lacks = {
        each.spec.name: [
            operation
            for operation in wanted[each.spec.name]
            if operation != "DescribeConfigs" and operation.upper() not in each.allowed
        ]
        for each in found
        if each.allowed is not None
    }
    return {name: operations for name, operations in lacks.items() if operations}
