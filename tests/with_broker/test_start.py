"""What happens before the first message: topics, settings, and where reading begins."""

import pytest
from kafka.admin import ConfigResource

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
    site.worker(start="latest")
    site.settle()
    assert [prediction["id"] for prediction in site.read("predictions")] == ["while down"]


def test_teach_without_a_worker_says_that_the_examples_are_kept(site, tmp_path):
    examples = world.write_jsonl(tmp_path / "e", world.examples("comet"))
    assert site.cli("teach", examples, "--timeout", 0.2).refused("will be kept", "no worker")
    assert len(site.records("annotations")) == 5
