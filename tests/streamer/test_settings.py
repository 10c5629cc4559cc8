from datetime import timedelta

import pytest

from streamer.errors import UserError
from streamer.settings import load_settings
from streamer.settings.security import SecuritySettings
from streamer.settings.topics import FeedSettings, TopicSettings
from tests.certificates import KEY_PASSWORD, Certificates
from topics.specs import KINDS


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_defaults_and_the_choice_of_model(tmp_path):
    settings = load_settings()
    assert (settings.broker, settings.topics.items) == ("localhost:9092", "sin.items")
    assert (settings.shots, settings.join_window) == (5, timedelta(days=7))
    assert (settings.web_host, settings.model_source) == ("127.0.0.1", "builtin")
    (tmp_path / "models/default").mkdir(parents=True)
    assert load_settings().model_source == "models/default"


def test_a_flag_beats_the_environment_which_beats_dotenv(tmp_path, monkeypatch):
    (tmp_path / ".env").write_text("SIN_MODEL=a\nSIN_SHOTS=3\nOTHER=1\n")
    monkeypatch.setenv("SIN_MODEL", "b")
    assert (load_settings().model, load_settings().shots) == ("b", 3)
    assert load_settings(model="c").model == "c"


@pytest.mark.parametrize("text", ["172800", "2d", "2 days", "48h", "2880 min", "P2D"])
def test_durations(monkeypatch, text):
    monkeypatch.setenv("SIN_JOIN_WINDOW", text)
    assert load_settings().join_window == timedelta(days=2)


@pytest.mark.parametrize(
    "setting",
    [
        "BROKER=localhost",
        "PREFIX=a b",
        "SHOTS=0",
        "START=now",
        "DEVICE=tpu",
        "ROLES=tagger,cook",
        "JOIN_WINDOW=soon",
        "EXCLUSIVE=perhaps",
        "SECURITY_PROTOCOL=TLS",
        "SASL_MECHANISM=GSSAPI",
        "TOPIC_ITEMS=a b",
        "REPLICATION=0",
    ],
)
def test_a_bad_setting_is_named(monkeypatch, setting):
    name, value = setting.split("=")
    monkeypatch.setenv(f"SIN_{name}", value)
    with pytest.raises(UserError, match=f"^SIN_{name}: "):
        load_settings()


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"ssl_ca_file": "ca.pem"}, "SIN_SSL_CA_FILE needs SIN_SECURITY_PROTOCOL"),
        ({"sasl_password": "hush"}, "SIN_SASL_PASSWORD needs SIN_SECURITY_PROTOCOL"),
        ({"security_protocol": "sasl_ssl", "sasl_password": "hush"}, "needs SIN_SASL_USERNAME"),
        ({"security_protocol": "SSL", "ssl_key_password": "hush"}, "set SIN_SSL_CERT_FILE"),
        ({"topic_jobs": "sin.heads"}, "SIN_TOPIC_JOBS and SIN_TOPIC_HEADS both"),
        ({"topic_items": "a.b", "topic_tasks": "a_b"}, "SIN_TOPIC_ITEMS and SIN_TOPIC_TASKS"),
        ({"items_from": "sin.predictions"}, "SIN_ITEMS_FROM names sin.predictions"),
        ({"topic_join": "a", "annotations_from": "b,a"}, "SIN_ANNOTATIONS_FROM names a"),
    ],
)
def test_settings_that_do_not_fit_together(settings, words):
    with pytest.raises(UserError, match=words) as raised:
        load_settings(**settings)
    assert "hush" not in str(raised.value)


def test_certificate_files_that_cannot_be_used(tmp_path):
    files = Certificates(tmp_path)
    locked = {"ssl_cert_file": files.client, "ssl_key_file": files.locked_key}
    for settings, words in (
        ({"ssl_ca_file": "absent.pem"}, "SIN_SSL_CA_FILE: cannot read absent.pem"),
        ({"ssl_ca_file": files.locked_key}, "holds no certificate"),
        ({"ssl_cert_file": files.client}, "SIN_SSL_KEY_FILE must be"),
        (locked, "set SIN_SSL_KEY_PASSWORD"),
        (locked | {"ssl_key_password": "hush"}, "SIN_SSL_KEY_PASSWORD must unlock"),
        (locked | {"ssl_key_file": files.stranger}, "another certificate's"),
        (locked | {"ssl_key_file": files.stranger.read_text()}, "^SIN_SSL_KEY_FILE holds PEM text"),
    ):
        loaded = load_settings(security_protocol="SSL", **settings)
        with pytest.raises(UserError, match=words):
            loaded.security_options()
    good = load_settings(security_protocol="SSL", ssl_key_password=KEY_PASSWORD, **locked)
    assert good.security_options()["ssl_context"] is good.security_options()["ssl_context"]
    assert KEY_PASSWORD not in repr(good) + good.model_dump_json()


def test_every_topic_can_be_named(monkeypatch):
    for kind in KINDS:
        monkeypatch.setenv(f"SIN_TOPIC_{kind.upper()}", f"my-{kind}")
    settings = load_settings(replication=3)
    assert [getattr(settings.topics, kind) for kind in KINDS] == [f"my-{kind}" for kind in KINDS]
    shapes = [(spec.name, spec.replication) for spec in settings.topic_specs()]
    assert shapes == [(f"my-{kind}", 3) for kind in KINDS]


def test_saved_settings_stand_in_for_the_environment_and_dotenv(tmp_path, monkeypatch):
    settings = load_settings(roles="tagger, adapter", join_window="90s", standin=True)
    (tmp_path / ".env").write_text("SIN_ITEMS_FROM=a\nSIN_IGNORE_LABELS=b\nSIN_LOG_FORMAT=json\n")
    for name in ("SASL_PASSWORD", "WEB_TOKEN", "TOPIC_ITEMS", "REPLICATION"):
        monkeypatch.setenv(f"SIN_{name}", "mine")
    for name, value in settings.save(tmp_path / "saved").items():
        monkeypatch.setenv(name, value)
    assert load_settings().model_dump() == settings.model_dump()
    (tmp_path / "saved").unlink()
    with pytest.raises(UserError, match="SIN_SETTINGS_FILE"):
        load_settings()


def test_ignored_settings_are_not_even_validated(monkeypatch):
    for name in ("SECURITY_PROTOCOL", "REPLICATION", "ITEMS_ID", "MODEL"):
        monkeypatch.setenv(f"SIN_{name}", "mine")
    settings = load_settings(FeedSettings, SecuritySettings, TopicSettings)
    assert (settings.security_protocol, settings.model) == ("PLAINTEXT", "mine")
