"""`streamer.attach` in a user's Faust app, and a user's agents in `streamer.app`."""

import asyncio
import json

import faust
import psutil
from aiokafka import AIOKafkaProducer

import streamer
from streamer.kafka.publisher import Publisher
from streamer.settings import load_settings
from tests import world
from tests.with_broker.programs import example, faust_worker

ADDED = """
from streamer.app import app, settings

states = app.Table("states", partitions=1)

@app.agent(app.topic(settings.topics.labels))
async def watch(receipts):
    async for receipt in receipts:
        if receipt:
            states[receipt["label"]] = receipt["state"]

@app.page("/state/{label}")
async def state(view, request, label):
    return view.json(states.get(label))
"""


def page(program, path):
    try:
        return json.loads(program.get(path)[1])
    except OSError:
        assert program.process.poll() is None, program.log.read_text()
        return None


def test_a_users_app_teaches_receives_its_predictions_and_survives_a_kill(site):
    site.admin.create_topics(
        {f"{site.prefix}.tickets": {"num_partitions": 2}}, wait_for_metadata=True
    )
    path = example(site, "faust_app")
    # The app names the broker, and SIN_BROKER does not.
    environment = {"SIN_MODEL": "builtin", "KAFKA": site.broker, "SIN_BROKER": ""}
    app, console = faust_worker(site, path, **environment)
    sorted_ = [{"id": x, "text": x, "sorted_as": "sourdough"} for x in world.SOURDOUGH]
    site.send("tickets", *sorted_)
    site.expect("sourdough", "live", 5)
    site.until(console.health)
    assert [receipt["label"] for receipt in console.ask("labels")] == ["sourdough"]
    assert all(news in app.log.read_text() for news in (f":{console.port}/", "Model builtin"))

    texts = ["Can I freeze a sourdough starter?", world.UNRELATED[0]]
    tickets = [{"id": f"t{n}", "text": texts[n % 2]} for n in range(1200)]
    site.send("tickets", *tickets[:1000])
    site.until(lambda: len(site.records("predictions")) > 5)
    app.kill()
    site.send("tickets", *tickets[1000:])
    app, _ = faust_worker(site, path, **environment)
    site.until(lambda: sum((page(app, "/queues") or {}).values()) == len(sorted_ + tickets), 180)
    assert min(page(app, "/queues")[queue] for queue in ("sourdough", "inbox")) >= 600
    app.stop()
    assert "Traceback" not in app.log.read_text()


def test_what_is_added_to_our_app_runs_and_finds_our_topics_made_right(site):
    (path := site.folder / "added.py").write_text(ADDED)
    worker, _ = faust_worker(
        site, path, SIN_PREFIX=f"{site.prefix}b", SIN_HOME=site.folder / "home"
    )
    site.until(worker.health)  # it would refuse a labels topic that Faust had created
    site.another().send("annotations", *world.examples("comet"))
    site.until(lambda: page(worker, "/state/comet") == "live")
    assert worker.get("/table/")[0] == 404
    sockets = psutil.Process(worker.process.pid).net_connections()
    assert [tuple(s.laddr) for s in sockets if s.status == "LISTEN"] == [("127.0.0.1", worker.port)]
    worker.stop()


def test_only_our_clients_refrain_from_creating_topics(site):
    settings = load_settings(broker=site.broker, prefix=site.prefix)
    streamer.attach(faust.App("helpdesk"), settings)
    ours, theirs = f"{site.prefix}-ours", f"{site.prefix}-theirs"

    async def ask_for_absent_topics():
        await (publisher := Publisher(settings)).start()
        await publisher._producer.client.add_topic(ours)
        await publisher.stop()
        async with AIOKafkaProducer(bootstrap_servers=site.broker) as producer:
            await producer.send_and_wait(theirs, b"")

    asyncio.run(ask_for_absent_topics())
    assert {ours, theirs} & set(site.admin.list_topics()) == {theirs}
