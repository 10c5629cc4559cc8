"""A managed cluster: TLS, logins, ACLs, and topics that only an administrator may create."""

import asyncio
import logging
from contextlib import ExitStack
from unittest import mock

import pytest
from aiokafka import TopicPartition

from streamer.errors import UserError
from streamer.kafka.async_clients import Offsets
from streamer.kafka.cluster import prepare_topics
from streamer.kafka.publisher import Outgoing, Publisher
from streamer.settings import load_settings
from tests import world
from tests.certificates import KEY_PASSWORD
from tests.command import cli
from tests.with_broker.secured import ODD_USER, PASSWORD, USER, run_secured
from tests.with_broker.site import Site

NO_LOGIN = {"sasl_username": "", "sasl_password": ""}
BY_TOKEN = NO_LOGIN | {"sasl_token_provider": "tests.with_broker.secured:token"}
NO_CERTIFICATE = {"ssl_cert_file": "", "ssl_key_file": "", "ssl_key_password": ""}
LOGIN = {"sasl_username": USER, "sasl_password": PASSWORD}


@pytest.fixture(scope="module")
def secured(kafka_cache, tmp_path_factory):
    with run_secured(kafka_cache, tmp_path_factory.mktemp("secured")) as running:
        running.provide({})
        yield running


@pytest.fixture
def deploy(secured, tmp_path, feature_folder):
    """Gives a site that the test sees as an administrator, and its workers and commands do not."""
    with ExitStack() as stack:

        def site(environment):
            made = Site(stack, secured.addresses["OPEN"], "sin", tmp_path, feature_folder)
            made.prefix = environment["SIN_PREFIX"]
            made.environment |= environment
            return made

        yield site


def settings_of(environment):
    with mock.patch.dict("os.environ", environment):
        return load_settings()


def last_words(worker):
    assert worker.process.wait(90) == 2, worker.log.read_text()
    assert "Traceback" not in worker.log.read_text()
    return worker.log.read_text().splitlines()[-1]


def checks_of(result):
    return {check["name"]: check for check in result.rows[0]["checks"]}


@pytest.mark.parametrize(
    ("listener", "changes"),
    [
        ("TLS", {}),
        ("MUTUAL", {}),
        ("LOGIN", {"sasl_mechanism": "PLAIN"}),
        ("LOGIN", {"sasl_mechanism": "SCRAM-SHA-256"}),
        ("LOGIN", {"sasl_mechanism": "SCRAM-SHA-512"}),
        ("LOGIN", {"sasl_mechanism": "OAUTHBEARER", **BY_TOKEN}),
        ("CLEAR", {"sasl_mechanism": "SCRAM-SHA-256"}),
    ],
)
def test_both_libraries_get_in_and_log_no_secret(secured, listener, changes, caplog):
    environment = secured.client(listener, **changes)

    async def as_the_worker(settings):
        publisher, offsets = Publisher(settings), Offsets(settings)
        await asyncio.gather(publisher.start(), offsets.start())
        try:
            await publisher.publish([Outgoing("sin.predictions", None, b'{"id": "1"}')])
            await offsets.delete_before(TopicPartition("sin.join", 0), 0)
        finally:
            await asyncio.gather(publisher.stop(), offsets.stop())

    for name in ("kafka", "aiokafka.conn"):
        caplog.set_level(logging.DEBUG, name)
    prepare_topics(settings_of(environment))
    asyncio.run(as_the_worker(settings_of(environment)))
    assert PASSWORD not in caplog.text
    assert KEY_PASSWORD not in caplog.text
    assert cli("tail", "--from-start", "-n", 1, **environment).rows == [{"id": "1"}]
    assert cli("send", "-", stdin=b'{"id": 1, "text": "hello"}', **environment).status == 0


@pytest.mark.parametrize(
    ("listener", "changes", "words"),
    [
        ("LOGIN", {"sasl_password": "not-" + PASSWORD}, ["PLAIN login", "SIN_SASL_PASSWORD"]),
        ("LOGIN", {"sasl_username": "x", "sasl_mechanism": "SCRAM-SHA-512"}, ["512 login"]),
        ("LOGIN", {"security_protocol": "SSL", **NO_LOGIN}, ["wants a login", "SASL_SSL"]),
        ("CLEAR", {}, ["does not offer PLAIN", "SIN_SASL_MECHANISM", "SCRAM-SHA-256"]),
        ("TLS", {"security_protocol": "SASL_SSL", **LOGIN}, ["takes no login"]),
        ("TLS", {"ssl_ca_file": ""}, ["not trusted", "SIN_SSL_CA_FILE"]),
        ("TLS", {"security_protocol": "", "ssl_ca_file": ""}, ["expects TLS", "PROTOCOL=SSL"]),
        ("OPEN", {"security_protocol": "SSL"}, ["does not speak TLS", "PROTOCOL=PLAINTEXT"]),
        ("MUTUAL", NO_CERTIFICATE, ["wants a client certificate", "SIN_SSL_CERT_FILE"]),
        ("LOGIN", {"prefix": "theirs"}, ["ACLs", "theirs.items", "topics print"]),
        (
            "LOGIN",
            {"sasl_username": ODD_USER, "sasl_mechanism": "SCRAM-SHA-256"},
            ["ACLs", "sin.items"],
        ),
    ],
)
def test_a_refusal_names_its_cause_and_remedy(secured, listener, changes, words):
    environment = secured.client(listener, **changes)
    result = cli("labels", "list", **environment)
    assert result.refused(*words)
    assert len(result.err.splitlines()) == 1
    assert PASSWORD not in result.out + result.err
    with pytest.raises(UserError, match=words[0]):
        prepare_topics(settings_of(environment))


def test_certificates_of_other_hosts_and_other_authorities(secured):
    def check(listener, **changes):
        return cli("topics", "check", **secured.client(listener, **changes))

    by_name = secured.addresses["TLS"].replace("127.0.0.1", "localhost")
    assert check("TLS", broker=by_name).refused("another host", "SIN_SSL_CHECK_HOSTNAME")
    unchecked = {"broker": by_name, "ssl_check_hostname": False}
    assert check("TLS", **unchecked).status == 0
    assert check("TLS", **unchecked, ssl_ca_file=secured.files.other_ca).refused("not trusted")
    stranger = NO_CERTIFICATE | {"ssl_cert_file": secured.files.stranger}
    assert check("MUTUAL", **stranger).refused("refused the client certificate")


def test_a_worker_with_the_wrong_password_stops_with_one_line(secured, deploy):
    site = deploy(secured.client("LOGIN", prefix="sin", sasl_password="not-" + PASSWORD))
    worker = site.worker(ready=False)
    assert "SIN_SASL_PASSWORD" in last_words(worker)
    assert PASSWORD not in worker.log.read_text()


def test_missing_rights_are_named(secured, deploy):
    environment = secured.client("LOGIN", prefix="few")
    withheld = {("few.items", "Write"), ("few.join", "Delete"), ("few.predictions", "Read")}
    secured.provide(
        environment,
        lambda acl, operation: (
            (acl["name"], operation) in withheld
            or operation == "DescribeConfigs"
            or acl["resource"] == "group"
        ),
    )
    site = deploy(environment)
    assert site.cli("send", "-", stdin=b'{"id": 1, "text": "a"}').refused("Write on few.items")
    site.send("predictions", {"id": "1"})
    assert site.cli("tail", "--from-start", "-n", 1).refused("Read on few.predictions")
    note = b'{"id": 1, "text": "a", "labels": ["a"]}'
    assert site.cli("teach", "-", stdin=note).refused("Read on the groups few.*")
    with pytest.raises(UserError, match=r"ACL Delete on few\.join: "):
        prepare_topics(settings_of(environment))

    checks = checks_of(site.cli("doctor", "--json"))
    assert {name for name in checks if checks[name]["status"] == "fix"} == {"few.join", "workers"}
    assert "Write" in checks["few.items"]["detail"]
    assert "make sure that it has cleanup.policy=compact" in checks["few.evidence"]["detail"]

    join = {"principal": f"User:{USER}", "resource": "topic", "name": "few.join"}
    secured.grant([join | {"pattern": "literal", "operations": ["Delete"]}])
    worker = site.worker(ready=False)
    assert "ACL Read on the group few." in last_words(worker)
    assert "few.evidence does not show its configs" in worker.log.read_text()


def test_a_cluster_that_forbids_creation_and_needs_three_replicas(secured, deploy, tmp_path):
    """The worker lists what is missing, and then runs with exactly the documented ACLs."""
    names = {"prefix": "shop", "topic_evidence": "kept.v1", "items_from": "tickets"}
    environment = secured.client("LOGIN", sasl_mechanism="SCRAM-SHA-512", replication=3, **names)
    as_admin = secured.client("OPEN", **names)
    assert cli("topics", "create", **as_admin).refused("replication", "SIN_REPLICATION")
    secured.admin.create_topics({"tickets": {"replication_factor": 1}})
    secured.provide(environment)
    secured.admin.delete_topics(["kept.v1", "shop.jobs"])
    secured.synchronise()

    site = deploy(environment)
    said = last_words(site.worker(ready=False))
    assert "topics print" in said
    assert said.partition("Missing: ")[2].split("; ") == [
        "kept.v1 partitions=1 replication=3 cleanup.policy=compact",
        "shop.jobs partitions=4 replication=3 cleanup.policy=compact",
    ]
    assert site.cli("topics", "check").refused("kept.v1: is missing", "also fix shop.jobs")
    assert site.cli("doctor").refused("may not", "kept.v1", "shop.jobs")
    assert cli("topics", "create", "--replication", 1, **as_admin).status == 0

    worker = site.worker(join_window="1s")
    examples = world.write_jsonl(tmp_path / "examples", world.examples("comet"))
    assert site.cli("teach", examples, "--json").rows[0][0]["state"] == "live"
    site.producer.send("tickets", b'{"id": "bad"}').get(30)
    assert "comet" in site.tags(world.item("x", "comet"))[0]
    items = world.write_jsonl(tmp_path / "items", [world.item("sent", "comet")])
    site.until(lambda: site.read("dead-letters"))
    for command in (
        ("send", items),
        ("tail", "--from-start", "-n", 1),
        ("labels", "rename", "comet", "meteor"),
        ("backfill", "start", "--since", "1h"),
        ("dead-letters", "list"),
        ("forget", world.examples("comet")[0]["item_id"]),
    ):
        result = site.cli(*command)
        assert result.status == 0, result
    assert worker.api("labels")[0] == 200
    site.until(lambda: any(x.start for x in site.cluster.scanner.bounds("shop.join").values()))

    healthy = site.cli("doctor", "--json")
    assert healthy.status == 0, healthy
    checks = checks_of(healthy)
    assert "below SIN_REPLICATION=3" in checks["kept.v1"]["detail"]
    for agent in settings_of(environment).inputs:
        assert (checks[agent]["workers"], checks[agent]["models"]) == (1, checks["model"]["models"])
    assert site.cli("doctor", SIN_EXCLUSIVE=True).refused("tagger", "same SIN_MODEL")
    assert PASSWORD not in worker.log.read_text() + healthy.out
    worker.kill()
