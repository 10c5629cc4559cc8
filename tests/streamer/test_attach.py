"""`streamer.attach`, as far as it needs no broker."""

import asyncio
import subprocess
import sys

import faust
import pytest
from faust.transport.drivers.aiokafka import credentials_to_aiokafka_auth

import streamer
from sin import SinError
from streamer.console.server import WebServer
from streamer.settings import load_settings
from streamer.worker.faust_overrides import App, SteadyChannel

UNTOUCHED = """
import gc, logging, sys, aiokafka.admin, faust, kafka, prometheus_client

def state():
    libraries = ("aiokafka", "kafka", "faust", "mode", "prometheus_client")
    modules = [x for name, x in [*sys.modules.items()] if name.split(".")[0] in libraries]
    owners = modules + [x for module in modules for x in vars(module).values() if type(x) is type]
    found = {(repr(owner), k): id(v) for owner in owners for k, v in [*vars(owner).items()]}
    levels = {name: logging.getLogger(name).level for name in ("", *libraries)}
    return found | levels | {"gc": gc.get_threshold()}

app = faust.App("helpdesk")
app.agent(app.channel())(lambda stream: None)
before = state()
import streamer.app
streamer.attach(app), streamer.LiveTagger
after = state()
print([name for name in before if after.get(name) != before[name]])
"""


def test_importing_and_attaching_patch_no_library():
    done = subprocess.run([sys.executable, "-c", UNTOUCHED], capture_output=True, text=True)
    assert done.stdout == "[]\n", done.stderr


def test_the_apps_broker_is_used_unless_the_settings_name_one(monkeypatch):
    def broker():
        app = faust.App("helpdesk", broker=["kafka://a:1", "kafka://b", "kafka://[::1]:3"])
        return streamer.attach(app)._settings.broker

    assert broker() == "a:1,b:9092,[::1]:3"
    monkeypatch.setenv("SIN_BROKER", "localhost:9092")
    assert broker() == "localhost:9092"


def test_it_attaches_once_and_leaves_the_apps_agents_their_names(monkeypatch):
    monkeypatch.setenv("SIN_ROLES", "tagger")
    app = faust.App("helpdesk")
    streamer.attach(app)
    app.agent(name="tagger")(lambda stream: None)
    assert list(app.agents) == ["streamer.tagger", "tagger"]
    with pytest.raises(SinError, match="already attached"):
        streamer.attach(app)


@pytest.mark.parametrize(
    ("apps", "ours", "expected"),
    [
        (6066, None, 7066),
        (6067, None, 7067),
        (80, 6066, 6066),
        (80, 80, 1080),
        (65000, None, 64000),
    ],
)
def test_the_console_stays_on_loopback_and_off_the_apps_port(apps, ours, expected):
    app, settings = faust.App("helpdesk", web_port=apps), load_settings(web_port=ours)
    assert WebServer(app, settings, streamer.attach(app, settings))._address() == (
        "127.0.0.1",
        expected,
    )


@pytest.mark.parametrize(("kind", "left"), [(SteadyChannel, 1), (faust.Channel, 0)])
def test_a_rebalance_of_the_app_drops_no_batch_of_ours(kind, left):
    async def rebalance():
        app = faust.App("helpdesk")
        app.flow_control.resume()
        channel = kind(app)
        reading = aiter(channel)
        await channel.put("batch")
        app.flow_control.suspend()
        app.flow_control.resume()
        return reading.queue.qsize()

    assert asyncio.run(rebalance()) == left


@pytest.mark.parametrize(("attach", "left"), [(streamer.attach, 1), (lambda app: None, 0)])
def test_the_end_of_table_recovery_drops_no_record_of_the_apps(attach, left):
    async def recover():
        attach(app := faust.App("helpdesk"))
        app.flow_control.resume()
        reading = aiter(channel := app.channel())
        await channel.put("record")
        app.flow_control.resume()
        assert reading.queue.qsize() == left
        app.flow_control.suspend()  # a rebalance, after which Faust's consumer reads it again
        app.flow_control.resume()
        assert reading.queue.empty()

    asyncio.run(recover())


@pytest.mark.parametrize(
    ("add", "needs_kafka"),
    [
        (lambda app: None, False),
        (lambda app: app.timer(1)(asyncio.sleep), False),
        (lambda app: app.agent(app.channel())(lambda stream: None), False),
        (lambda app: app.agent(name="mine")(lambda stream: None), True),
        (lambda app: app.topic("mine"), True),
        (lambda app: app.Table("mine"), True),
    ],
)
def test_our_app_starts_fausts_clients_only_for_what_needs_them(add, needs_kafka):
    app = App.of(settings := load_settings())
    streamer.attach(app, settings)
    add(app)
    assert app.uses_kafka == needs_kafka


@pytest.mark.parametrize("protocol", ["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"])
def test_agents_that_are_added_to_our_app_log_in_as_we_do(protocol):
    login = {"sasl_mechanism": "SCRAM-SHA-512", "sasl_username": "a", "sasl_password": "b"}
    settings = load_settings(security_protocol=protocol, **login if "SASL" in protocol else {})
    theirs = credentials_to_aiokafka_auth(App.of(settings).conf.broker_credentials, None)
    assert {k: v for k, v in theirs.items() if v is not None} == settings.security_options()
