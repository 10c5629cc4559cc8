"""Today's worker takes over the topics and the consumer groups that a released one left."""

import json
from contextlib import ExitStack, closing
from types import SimpleNamespace

import confluent_kafka
import pytest

from streamer import LiveTagger
from tests.released.stored import FIRST, SECOND, STREAMS, assert_holds, content
from tests.with_broker.site import Site, scores_of

# However long ago the records were written, no item expires and no audit is weighed again.
TIMELESS = {"join_window": "36500d", "watch_every": 0}


def restore(site, records, committed):
    for x in records:
        (stored,) = site.send(x.topic, x.value, key=x.key, partition=x.partition)
        assert stored.offset == x.offset
    for group, offsets in committed.items():
        options = {"bootstrap.servers": site.broker, "group.id": group}
        with closing(confluent_kafka.Consumer(options)) as consumer:
            places = [confluent_kafka.TopicPartition(*each) for each in offsets]
            consumer.commit(offsets=places, asynchronous=False)


def without(names, answer):
    """Return a JSON value without these fields, at any depth."""

    def kept(fields):
        return {name: value for name, value in fields.items() if name not in names}

    return json.loads(json.dumps(answer), object_hook=kept)


def exported(text):
    """Return an export's rows in an order that does not depend on the topics' partitions."""

    def order(row):
        return (
            row.get("ts", 0),
            row.get("item_id", ""),
            row.get("sin_settings", {}).get("label", ""),
        )

    return sorted(map(json.loads, text.splitlines()), key=order)


def start(stack, site):
    worker = site.worker(**TIMELESS)
    stack.callback(worker.kill)
    site.until(lambda: worker.get("/ready")[0] == 200)
    return worker


@pytest.fixture(scope="module")
def take_over(broker, tmp_path_factory):
    """Restore a recorded cluster, once, and note what a new worker says before any test acts."""
    clusters = {}

    def restored(release, stream):
        seen, folder = release.read(f"{stream}/seen.json"), tmp_path_factory.mktemp("released")
        model = release.model(seen.get("model", stream), folder)
        site = Site(stack, broker, f"{release}-{stream}", folder, model)
        restore(site, release.records(stream), seen["committed"])
        found = SimpleNamespace(site=site, seen=seen, followed={})
        # A migrated model has no heads until a worker has learnt the labels again.
        migrating = start(stack, site) if release is SECOND else None
        for name in seen["tags"]:  # the models that served the cluster in turn
            source = model if name == stream else release.model(name, folder)
            settings = {"broker": broker, "prefix": site.prefix, "exclusive": "exclusive" in name}
            with LiveTagger(model=str(source), device="cpu", **settings) as tagger:
                results = tagger.tag(map(content, seen["probes"]))
            found.followed[name] = [dict(x.tags) for x in results]

        found.worker = worker = migrating or start(stack, site)
        found.answers = {path: json.loads(worker.get(path)[1]) for path in seen["answers"]}
        found.receipts, found.export = worker.ask("labels"), worker.get("/api/export")[1]
        # Under ids of their own, since the released worker has answered its probes.
        probes = [probe | {"id": f"today {probe['id']}"} for probe in seen["probes"]]
        site.send("items", probes)
        found.tags = [*map(scores_of, site.predictions([probe["id"] for probe in probes]))]
        found.predictions = len(site.records("predictions"))
        return found

    def cluster(*key):
        if key not in clusters:
            clusters[key] = restored(*key)
        return clusters[key]

    with ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
        patch.setenv("SIN_ARITHMETIC", "float32")  # as the releases computed
        yield cluster


@pytest.mark.parametrize(("release", "stream"), STREAMS, ids=str)
def test_the_topics_open_whole(release, stream, take_over):
    """Labels, examples, settings, groups, audits, the background, backfills and dead letters."""
    found = take_over(release, stream)
    # A receipt may be written again, a model may be replaced, and restoring dates a record anew.
    changing = "version", "model", "deployed", "written"
    receipts, answers = found.seen["receipts"], found.seen["answers"]
    if release is SECOND:  # thresholds are carried to the migrated model, which is measured anew
        for name in "threshold", "target":
            assert [name in x for x in found.receipts] == [name in x for x in receipts]
        changing += "threshold", "target", "accuracy"
    assert_holds(found.receipts, without(changing, receipts))
    answers = without(changing, answers)
    # A message that was sent again and failed again had two rows, and now has the later one.
    letters = answers["/api/dead-letters"]
    for earlier in [x for x in letters if x.get("failed")]:
        letters.remove(earlier)
        assert (earlier["payload"], earlier["ts"]) in [(x["payload"], x["ts"]) for x in letters]
    assert_holds(found.answers, answers)
    export = (release.folder / stream / "export.jsonl").read_text("utf-8")
    carried = ["threshold"] if release is SECOND else []
    assert_holds(exported(found.export), without(carried, exported(export)))


def test_a_forgotten_item_stays_forgotten(take_over):
    found = take_over(SECOND, "text")
    verdicts = found.seen["verdicts"]
    assert "forgotten" in verdicts["comet-5"]
    assert_holds(found.worker.ask("verdicts", {"item_ids": list(verdicts)}), verdicts)
    assert found.worker.api("item", id="comet-5")[0] == 404


def test_a_migrated_model_gives_each_item_its_label(take_over):
    found = take_over(SECOND, "text")
    best = [max(tags, key=tags.get) for tags in found.seen["tags"]["text"][:8]]
    assert [max(tags, key=tags.get, default=None) for tags in found.tags[:8]] == best
    assert found.followed["text"] == [pytest.approx(tags, abs=1e-4) for tags in found.tags]


@pytest.mark.parametrize("stream", FIRST.streams)
def test_the_topics_give_the_same_scores(stream, take_over):
    found = take_over(FIRST, stream)
    released = {
        name: [pytest.approx(x, abs=1e-4) for x in tags]
        for name, tags in found.seen["tags"].items()
    }
    for probe, now, then in zip(
        found.seen["probes"], found.tags, found.seen["tags"][stream], strict=True
    ):
        if content(probe) in FIRST.examples(stream):  # a yes now scores 1, and a no gives no tag
            assert_holds(then, {label: score for label, score in now.items() if score < 1})
        else:
            assert now == pytest.approx(then, abs=1e-4)
    assert found.followed == released
    assert found.answers["/api/status"]["model"] == found.seen["answers"]["/api/status"]["model"]


@pytest.mark.parametrize(("release", "stream"), STREAMS, ids=str)
def test_a_worker_goes_on_where_the_released_one_stopped(release, stream, take_over):
    found = take_over(release, stream)
    site, earlier = found.site, len(release.records(stream, "predictions"))
    assert found.predictions == earlier + len(found.seen["probes"])  # nothing was tagged again

    # The join window still holds an annotation without its item, and an item without one.
    comet = found.worker.ask("label", label="Comet")["receipt"]
    site.send("items", found.seen["awaited"])
    site.send("annotations", {"item_id": "comet-7", "labels": ["comit"]})
    site.expect("Comet", "live", comet["positives"] + 2, comet["negatives"])


@pytest.mark.parametrize("export", ["export.jsonl", "export.csv"])
def test_an_export_opens_whole_in_an_empty_cluster(export, broker, tmp_path):
    folder = SECOND.folder / "text"
    with ExitStack() as stack:
        site = Site(stack, broker, f"{SECOND}-{export[7:]}", tmp_path, "builtin-fast")
        worker = start(stack, site)
        taught = site.cli("teach", folder / export)
        assert taught.status == 0, taught.err
        again = exported(worker.get("/api/export")[1])
    assert_holds(again, exported((folder / "export.jsonl").read_text("utf-8")))


def test_the_documented_routes_metrics_and_consumer_groups_remain(take_over):
    found, documented = take_over(SECOND, "text"), SECOND.read("documented.toml")
    worker, site = found.worker, found.site
    assert {worker.get(path)[0] for path in documented["monitoring"].split()} == {200}
    assert set(documented["metrics"].split()) <= set(worker.get("/metrics")[1].split())
    for agent in documented["groups"].split():
        assert site.until(lambda agent=agent: site.assignments(agent))
    for route, fields, answered in documented["routes"]:
        method, path = route.split()
        answer = worker.ask(path, fields) if method == "POST" else worker.ask(path, **fields)
        if answered:
            first = answer[0] if isinstance(answer, list) else answer
            assert set(answered.split()) <= first.keys(), route
