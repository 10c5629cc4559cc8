"""`streamer.LiveTagger`, and the example programs that use it."""

import http.client
import json
import os
import sys
from contextlib import closing
from pathlib import Path

import pytest

from sin import SinError
from streamer import LiveTagger
from tests import world
from tests.with_broker.programs import example, script

TICKETS = [
    {"id": "a", "text": "Can I freeze a sourdough starter?"},
    {"id": "b", "text": world.UNRELATED[0]},
]
QUIX = Path(sys.prefix, "quix")  # it needs older clients than ours, so `make test` keeps it apart


@pytest.fixture(scope="module")
def bakery(served):
    """A cluster on the text model, with one label."""
    site = served.another()
    site.environment["SIN_MODEL"] = "builtin"
    site.admin.create_topics([f"{site.prefix}.tickets"], wait_for_metadata=True)
    site.send("tickets", *TICKETS)
    worker = site.worker()
    notes = ({"item_id": x, "labels": ["sourdough"], "item": {"text": x}} for x in world.SOURDOUGH)
    site.send("annotations", *notes)
    site.expect("sourdough", "live", 5)
    site.expected = site.tags(*TICKETS)
    assert [list(tags) for tags in site.expected] == [["sourdough"], []]
    worker.kill()  # the labels are in Kafka
    yield site
    for program in site.workers:
        program.kill()


def live(site, **settings):
    model = site.environment["SIN_MODEL"]
    return LiveTagger(**{"broker": site.broker, "prefix": site.prefix, "model": model} | settings)


def refusal(tagger):
    try:
        tagger.tag([])
    except SinError as error:
        return str(error)


def test_it_follows_the_labels_and_scores_as_the_worker_does(served):
    items = [world.item("x", "comet"), world.item("y", "river")]
    vectors, groups = [item["features"] for item in items], served.cluster.groups()
    with live(served) as tagger:
        assert tagger.labels == sorted(world.PAST)
        served.send("annotations", *world.examples("comet"))
        served.until(lambda: "comet" in tagger.labels)
        served.expect("comet", "live", 5)
        for command in (("rename", "comet", "Halley"), ("mute", "Halley"), ("retire", "river")):
            assert served.cli("labels", *command).status == 0
            tagger.catch_up()
            found = [dict(result.tags) for result in tagger.tag(vectors)]
            assert found == [pytest.approx(tags, abs=1e-4) for tags in served.tags(*items)]
            assert ("Halley" in found[0]) == (command[0] == "rename")
        assert {"Halley", "river"}.isdisjoint(tagger.labels)
        assert "apple" in tagger.tag(vectors, scores=True)[0].scores
        with pytest.raises(SinError, match=r"items\[1\]: text: this model reads"):
            tagger.tag([vectors[0], "a text"])
        assert served.cluster.groups() == groups
    with pytest.raises(SinError, match="is closed"):
        tagger.tag(vectors)


def test_another_model_than_the_clusters_is_refused(bakery, served):
    with pytest.raises(SinError, match=r"1 of the cluster's labels are not learnt.*SIN_MODEL"):
        live(bakery, exclusive=True, patience=0)
    prefix = f"{served.prefix}-empty"  # whose topics do not exist yet
    with live(bakery, prefix=prefix, exclusive=True, patience=0) as tagger:
        assert tagger.labels == []
        (head,) = bakery.records("heads")
        served.producer.send(f"{prefix}.heads", head.value, head.key).get(30)
        tagger.catch_up()
        assert "are not learnt with model" in served.until(lambda: refusal(tagger))

        served.producer.send(f"{prefix}.heads", b'{"v": 2}', b"new").get(30)
        for ask in (tagger.catch_up, lambda: tagger.tag([])):
            with pytest.raises(SinError, match="upgrade sin-streamer"):
                ask()


def test_it_raises_once_the_heads_topic_is_made_again(bakery, served):
    prefix = f"{served.prefix}-again"
    with live(bakery, prefix=prefix) as tagger:
        (head,) = bakery.records("heads")
        served.producer.send(f"{prefix}.heads", head.value, head.key).get(30)
        served.until(lambda: tagger.labels == ["sourdough"])
        served.admin.delete_topics([f"{prefix}.heads"])
        served.until(lambda: f"{prefix}.heads" not in served.admin.list_topics())
        with live(bakery, prefix=prefix) as another:
            assert another.labels == []
        assert "heads was made again" in served.until(lambda: refusal(tagger))


def test_a_misspelt_or_bad_setting_is_named():
    with pytest.raises(TypeError, match="no setting 'modle'"):
        LiveTagger(modle="builtin")
    with pytest.raises(SinError, match=r"^broker: expected host:port"):
        LiveTagger(broker="localhost")


def test_the_plain_consumer(bakery):
    program = script(bakery, example(bakery, "plain_consumer"))

    def printed():
        lines = [x for x in program.log.read_text().splitlines(True) if x.endswith("}\n")]
        return len(lines) == len(TICKETS) and [json.loads(line)["tags"] for line in lines]

    assert bakery.until(printed) == [pytest.approx(tags, abs=1e-4) for tags in bakery.expected]
    program.kill()


def test_the_web_service(bakery):
    program = script(bakery, example(bakery, "web_service"), PYTHONUNBUFFERED=1)
    bakery.until(lambda: "Running on" in program.log.read_text())
    with closing(http.client.HTTPConnection("127.0.0.1", program.port, timeout=90)) as web:
        web.request("POST", "/tag", TICKETS[0]["text"])
        assert json.load(web.getresponse()) == pytest.approx(bakery.expected[0], abs=1e-4)
    program.stop()


@pytest.mark.skipif(not (QUIX.exists() or "CI" in os.environ), reason="`make test` installs Quix")
def test_the_quix_job(bakery):
    bakery.admin.create_topics([f"{bakery.prefix}.tagged-tickets"], wait_for_metadata=True)
    program = script(bakery, example(bakery, "quix_job"), PYTHONPATH=QUIX)
    bakery.until(lambda: len(bakery.read("tagged-tickets")) == len(TICKETS))
    assert [ticket["labels"] for ticket in bakery.read("tagged-tickets")] == [["sourdough"], []]
    program.stop()
