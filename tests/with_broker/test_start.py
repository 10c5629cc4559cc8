"""What happens before the first message: topics, settings, and where reading begins."""

import asyncio

import confluent_kafka
import pytest
from kafka import KafkaConsumer
from kafka.admin import ConfigResource

from streamer.errors import UserError
from streamer.kafka.async_clients import new_consumer
from streamer.kafka.cluster import client_options, prepare_topics
from streamer.settings import load_settings
from tests import world
from topics.admin import TopicError, ensure_topics
from topics.specs import Topics, TopicSpec


def test_topics_are_created_with_their_policies(site):
    names = [f"{site.prefix}.{name}" for name in ("evidence", "heads", "jobs", "labels", "join")]
    resources = [ConfigResource("TOPIC", name) for name in names]
    configs = site.admin.describe_configs(resources, config_filter="all")["topic"]
    assert [configs[n]["cleanup.policy"]["value"] for n in names] == ["compact"] * 4 + ["delete"]
    assert configs[names[-1]]["retention.ms"]["value"] == "-1"


def test_topics_that_would_lose_data_are_all_named(site):
    topics = Topics(f"{site.prefix}-wrong")
    site.admin.create_topics({topics.evidence: {"num_partitions": 2}}, wait_for_metadata=True)
    with pytest.raises(TopicError, match=r"2 partitions and needs 1.*cleanup\.policy=delete"):
        ensure_topics(site.admin, topics.specs(1))

    worker = site.worker(ready=False, prefix=topics.prefix)
    assert worker.process.wait(60) == 2
    assert worker.log.read_text().splitlines()[-1].startswith(f"error: {topics.evidence} has")


def test_a_topic_that_the_broker_refuses_is_listed_with_what_it_needs(site):
    spec = TopicSpec(f"{site.prefix}.refused", 3, {"cleanup.policy": "nonsense"})
    with pytest.raises(TopicError, match=r"refused partitions=3 cleanup\.policy=nonsense"):
        ensure_topics(site.admin, [spec])


def test_a_topic_is_made_without_advised_configs_that_the_broker_refuses(site):
    required, advised = {"cleanup.policy": "compact"}, {"max.compaction.lag.ms": "0"}
    spec = TopicSpec(f"{site.prefix}.plain", configs=required, advised=advised)
    (found,) = ensure_topics(site.admin, [spec])
    assert "lacks max.compaction.lag.ms" in found.notes[0]


def test_where_retention_cannot_be_endless_twice_the_join_window_will_do(site):
    site.configure("join", {"retention.ms": str(14 * 86_400_000)})
    site.until(lambda: "workers that lag" in site.cli("topics", "check").out)
    assert site.cli("topics", "check").status == 0
    assert site.cli("topics", "check", SIN_JOIN_WINDOW="8d").refused("retention.ms=-1 (or at least")


def test_no_client_creates_a_topic_by_asking_for_it(site):
    absent = f"{site.prefix}-tickets"
    settings = load_settings(broker=site.broker, prefix=site.prefix, annotations_from=absent)
    with pytest.raises(UserError, match=f"no topic {absent}.*SIN_ANNOTATIONS_FROM"):
        prepare_topics(settings)
    assert site.cli("topics", "create", SIN_ITEMS_FROM=absent).status == 0
    assert site.cli("topics", "check", SIN_ITEMS_FROM=absent).refused(absent, "never created")

    async def as_the_worker():
        async with new_consumer(settings) as consumer:
            await consumer._client.add_topic(absent)

    asyncio.run(as_the_worker())
    with KafkaConsumer(absent, **client_options(settings)) as as_a_command:
        assert not as_a_command.poll(timeout_ms=500)
    site.admin.create_topics([f"{absent}-later"], wait_for_metadata=True)
    assert absent not in site.admin.list_topics()


def test_doctor_changes_nothing_and_a_new_cluster_needs_no_fixing(site):
    result = site.cli("doctor", "--json", SIN_PREFIX=f"{site.prefix}-new")
    statuses = {check["name"]: check["status"] for check in result.rows[0]["checks"]}
    good = dict.fromkeys(["home", "device", "model", "broker", "abilities"], "ok")
    assert (result.status, statuses) == (0, good | {"topics": "note", "workers": "note"})
    assert not [name for name in site.admin.list_topics() if f"{site.prefix}-new" in name]


def test_doctor_names_the_agents_that_nobody_runs_and_the_lag_of_the_others(site):
    site.send("annotations", *world.examples("comet", 3))
    options = {"group.id": site.cluster.topics.group("intake"), "client.id": "sin-streamer-0ld"}
    idle = confluent_kafka.Consumer({"bootstrap.servers": site.broker, **options})
    site.stack.callback(idle.close)
    idle.subscribe([site.cluster.topics.annotations])  # never polled, so it commits nothing
    site.until(lambda: site.cluster.is_running("intake"))
    result = site.cli("doctor", "--json")
    assert result.refused("tagger", "SIN_ROLES", "also fix intake, joiner, collector")
    (intake,) = (check for check in result.rows[0]["checks"] if check["name"] == "intake")
    assert (intake["workers"], intake["lag"], intake["models"]) == (1, 3, ["0ld"])


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"shots": "many"}, "SIN_SHOTS"),
        ({"model": "nowhere"}, "no model"),
        ({"web_host": "192.0.2.1"}, "set SIN_WEB_TOKEN"),
    ],
)
def test_a_worker_that_cannot_start_says_why(site, settings, words):
    worker = site.worker(ready=False, **settings)
    assert worker.process.wait(60) == 2
    assert words in worker.log.read_text().splitlines()[-1]
    assert "Traceback" not in worker.log.read_text()


def test_a_record_from_a_newer_release_stops_the_worker_and_junk_does_not(site):
    site.send("evidence", b"junk", key=b"junk")
    worker = site.worker()
    site.send("evidence", {"v": 2}, key=b"new")
    assert worker.process.wait(60) == 2
    assert "upgrade sin-streamer" in worker.log.read_text()


def test_latest_skips_the_backlog_of_a_new_group_only(site):
    site.send("items", world.item("old"))
    site.worker(start="latest").stop()
    site.send("items", world.item("while down"))
    feed = f"{site.prefix}.theirs"  # new to the group, so its backlog is skipped too
    site.admin.create_topics({feed: {"num_partitions": 1}}, wait_for_metadata=True)
    site.send("theirs", world.item("old too"))
    site.worker(start="latest", items_from=feed, items_features="features")
    site.settle()
    site.until(lambda: not site.cluster.backlog("tagger", feed)())
    assert [prediction["id"] for prediction in site.read("predictions")] == ["while down"]


def test_teach_without_a_worker_says_that_the_examples_are_kept(site, tmp_path):
    examples = world.write_jsonl(tmp_path / "e", world.examples("comet"))
    assert site.cli("teach", examples, "--timeout", 0.2).refused("will be kept", "no worker")
    assert len(site.records("annotations")) == 5


def test_without_a_join_window_only_annotations_with_content_teach(site):
    site.worker(join_window=0)
    site.send("annotations", *world.examples("comet"))
    site.expect("comet", "live", 5)
    assert list(site.tags(world.item("", "comet"))[0]) == ["comet"]
    site.send("annotations", {"item_id": "probe-0", "labels": ["comet"]})
    (letter,) = site.until(lambda: site.read("dead-letters"))
    assert "inline" in letter["reason"]
