"""A broker as a managed service runs it: a listener for each kind of security, and ACLs."""

import base64
import json
import time
from contextlib import contextmanager
from dataclasses import dataclass

from kafka import KafkaAdminClient
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
    UserScramCredentialUpsertion,
)

from streamer.demo.broker.kafka import run_kafka
from streamer.kafka.cluster import wait_for
from streamer.processes import free_port
from tests.certificates import KEY_PASSWORD, Certificates
from tests.command import cli

USER, ODD_USER, PASSWORD = "app", "odd=name,1", "hush-hush-7f3a"
LISTENERS = {
    "OPEN": "PLAINTEXT",
    "TLS": "SSL",
    "MUTUAL": "SSL",
    "LOGIN": "SASL_SSL",
    "CLEAR": "SASL_PLAINTEXT",
}
_MODULES = "org.apache.kafka.common.security"


def token():
    """Make an unsigned token, as the broker's default validator takes it."""
    parts = {"alg": "none"}, {"sub": USER, "iat": time.time() - 5, "exp": time.time() + 3600}
    encoded = (base64.urlsafe_b64encode(json.dumps(x).encode()).decode().strip("=") for x in parts)
    return ".".join([*encoded, ""])


@dataclass
class Secured:
    """`USER` has only the rights it is granted. A client with no identity has them all."""

    addresses: dict
    files: Certificates
    admin: KafkaAdminClient

    def client(self, listener, **changes):
        """Return the environment that suits a listener. A change to "" unsets a variable."""
        protocol = LISTENERS[listener]
        settings = {"broker": self.addresses[listener], "security_protocol": protocol}
        if protocol.endswith("SSL"):
            settings["ssl_ca_file"] = self.files.ca
        if protocol.startswith("SASL"):
            settings |= {"sasl_username": USER, "sasl_password": PASSWORD}
        if listener == "MUTUAL":
            settings |= {"ssl_cert_file": self.files.client, "ssl_key_file": self.files.locked_key}
            settings["ssl_key_password"] = KEY_PASSWORD
        return {f"SIN_{name.upper()}": str(value) for name, value in (settings | changes).items()}

    def provide(self, environment, without=lambda acl, operation: False):
        """Do what an administrator would with `topics print`, on this one broker."""
        plan = json.loads(cli("topics", "print", "--json", "--principal", USER, **environment).out)
        topics = {
            topic["name"]: {
                "num_partitions": topic["partitions"],
                "replication_factor": 1,
                "configs": topic["configs"] | topic["advised_configs"],
            }
            for topic in plan["topics"]
        }
        self.admin.create_topics(topics, wait_for_metadata=True)
        self.grant(plan["acls"], without)

    def grant(self, acls, without=lambda acl, operation: False):
        entries = [
            ACL(
                acl["principal"],
                "*",
                ACLOperation[operation.replace("Configs", "_Configs").upper()],
                ACLPermissionType.ALLOW,
                ResourcePattern(
                    ResourceType[acl["resource"].upper()],
                    acl["name"],
                    ACLResourcePatternType[acl["pattern"].upper()],
                ),
            )
            for acl in acls
            for operation in acl["operations"]
            if not without(acl, operation)
        ]
        assert not self.admin.create_acls(entries)["failed"]
        self.synchronise()

    def synchronise(self):
        """Wait for earlier changes by creating a topic: the broker applies metadata in order."""
        name = f"marker-{len(self.admin.list_topics())}"
        self.admin.create_topics({name: {"replication_factor": 1}})
        assert wait_for(lambda: name in self.admin.list_topics(), 60)


@contextmanager
def run_secured(home, folder):
    files = Certificates(folder)
    ports = {name: free_port() for name in (*LISTENERS, "CONTROLLER")}
    addresses = {name: f"127.0.0.1:{port}" for name, port in ports.items()}
    protocols = LISTENERS | {"CONTROLLER": "PLAINTEXT"}
    plain = f'{_MODULES}.plain.PlainLoginModule required user_{USER}="{PASSWORD}";'
    scram = f"{_MODULES}.scram.ScramLoginModule required;"
    bearer = f"{_MODULES}.oauthbearer.OAuthBearerLoginModule required "
    bearer += 'unsecuredLoginStringClaim_sub="broker";'
    properties = {
        "listeners": ",".join(f"{name}://{address}" for name, address in addresses.items()),
        "advertised.listeners": ",".join(f"{name}://{addresses[name]}" for name in LISTENERS),
        "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
        "inter.broker.listener.name": "OPEN",
        "controller.quorum.voters": f"1@{addresses['CONTROLLER']}",
        "num.network.threads": "1",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": str(files.server),
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": str(files.ca),
        "ssl.principal.mapping.rules": "RULE:^.*CN=([^,]*).*$/$1/,DEFAULT",
        "listener.name.mutual.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
        "listener.name.login.oauthbearer.sasl.jaas.config": bearer,
        "listener.name.login.plain.sasl.jaas.config": plain,
        "listener.name.login.scram-sha-256.sasl.jaas.config": scram,
        "listener.name.login.scram-sha-512.sasl.jaas.config": scram,
        "listener.name.clear.sasl.enabled.mechanisms": "SCRAM-SHA-256",
        "listener.name.clear.scram-sha-256.sasl.jaas.config": scram,
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
        "default.replication.factor": "3",
    }
    with (
        run_kafka(home, folder / "kafka", ports["OPEN"], **properties) as kafka,
        KafkaAdminClient(bootstrap_servers=kafka.address) as admin,
    ):
        for bits in (256, 512):
            logins = [
                UserScramCredentialUpsertion(user, f"SCRAM-SHA-{bits}", PASSWORD)
                for user in (USER, ODD_USER)
            ]
            admin.alter_user_scram_credentials(logins)
        secured = Secured(addresses, files, admin)
        secured.synchronise()
        yield secured
