import os
import signal
import uuid
from contextlib import ExitStack

import pytest
from kafka import KafkaAdminClient

from streamer.demo.broker.kafka import NoKafka, java_command, run_kafka
from streamer.settings import load_settings
from tests.with_broker.site import Site


@pytest.fixture(scope="session", autouse=True)
def _children_take_ctrl_c():
    """A background job ignores SIGINT, and its children inherit that. Not so a handler."""
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        signal.signal(signal.SIGINT, lambda *_: None)


@pytest.fixture(scope="session")
def kafka_cache():
    """The folder that holds Kafka's jars."""
    home = load_settings().home
    try:
        java_command(home)
    except NoKafka as reason:
        if os.environ.get("CI"):
            raise
        pytest.skip(f"real Kafka cannot run here: {reason}")
    return home


@pytest.fixture(scope="session")
def kafka_data(tmp_path_factory):
    return tmp_path_factory.mktemp("kafka")


@pytest.fixture(scope="session")
def broker(kafka_cache, kafka_data):
    eager_cleaner = {"log.cleaner.backoff.ms": "200"}
    with run_kafka(kafka_cache, kafka_data, **eager_cleaner) as running:
        yield running.address


def _site(broker, folder, model):
    prefix = f"t{uuid.uuid4().hex[:8]}"
    with KafkaAdminClient(bootstrap_servers=broker) as admin:
        # As a user may have it: unordered, and not partitioned like the items.
        admin.create_topics({f"{prefix}.annotations": {"num_partitions": 3}})
    with ExitStack() as stack:
        site = Site(stack, broker, prefix, folder, model)
        yield site
        for worker in site.workers:  # an orderly stop takes seconds, and has its own tests
            worker.kill()


@pytest.fixture
def site(broker, tmp_path, feature_folder):
    """Topics of its own, and no worker yet."""
    yield from _site(broker, tmp_path, feature_folder)


@pytest.fixture(scope="module")
def served(broker, tmp_path_factory, feature_folder):
    """One worker for a whole module, whose tests use different ids and labels."""
    for site in _site(broker, tmp_path_factory.mktemp("site"), feature_folder):
        site.worker()
        yield site
