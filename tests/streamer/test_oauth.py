"""A user's token provider, as the two Kafka clients see it."""

import asyncio

import pytest
from aiokafka.conn import OAuthAuthenticator
from kafka.net.sasl.oauth import SaslMechanismOAuth

from streamer.settings import oauth


@pytest.mark.parametrize(
    ("returned", "extensions"),
    [
        ("abc", b""),
        (("abc", 1767225600), b""),
        (("abc", 1767225600, "", {"logicalCluster": "lkc-1"}), b"\x01logicalCluster=lkc-1"),
    ],
)
def test_both_clients_send_the_token_with_its_extensions(monkeypatch, returned, extensions):
    monkeypatch.setattr(oauth, "resolve_name", lambda name: lambda: returned)
    source = oauth.token_source("module:function")
    blocking = SaslMechanismOAuth(sasl_oauth_token_provider=oauth.for_kafka_python(source))
    awaited = OAuthAuthenticator(sasl_oauth_token_provider=oauth.for_aiokafka(source))
    sent = blocking.auth_bytes(), asyncio.run(awaited.step(None))[0]
    assert set(sent) == {b"n,,\x01auth=Bearer abc%b\x01\x01" % extensions}
