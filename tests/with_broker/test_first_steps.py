"""What a new user runs: the README's script, `broker` and `demo`."""

import json
import os
import re
import signal
import subprocess
import sys

import psutil
import pytest

from sin.models.loading import load_model
from streamer.kafka.cluster import wait_for
from streamer.processes import child, free_port
from tests.command import ROOT, cli
from tests.with_broker.site import Worker


def test_the_readme_script_reads_its_new_tag(site):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    (script,) = (block for block in blocks if "KafkaProducer" in block)
    assert len(script.strip().splitlines()) <= 10
    script = script.replace("localhost:9092", site.broker).replace('"sin.', f'"{site.prefix}.')
    site.worker(model="builtin")
    taught = site.cli("teach", ROOT / "docs/tutorial/sorted.csv")
    assert taught.status == 0, taught.err
    for _ in range(2):
        done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
        assert done.returncode == 0, done.stderr
        assert [tag["label"] for tag in json.loads(done.stdout)["tags"]] == ["refund"]


def run_demo(tmp_path, visit=None, **environment):
    """Run the demo, check its story, and return its progress. It stays up for a `visit`."""
    command = [sys.executable, ROOT / "cli.py", "demo", "--json", *["--stay"] * bool(visit)]
    marked = os.environ | environment | {"DEMO_UNDER_TEST": str(tmp_path)}
    out, err = tmp_path / "out", tmp_path / "err"
    with out.open("w") as stdout, err.open("w") as stderr:
        demo = subprocess.Popen(command, cwd=tmp_path, env=marked, stdout=stdout, stderr=stderr)
    try:
        if visit:
            wait_for(lambda: "Ctrl-C" in err.read_text() or demo.poll() is not None, 240)
            port = re.search(r"console is at http://127.0.0.1:(\d+)/", err.read_text())
            assert port, err.read_text()
            visit(Worker(demo, err, int(port[1])))
            demo.send_signal(signal.SIGINT)
        assert demo.wait(240) == 0, err.read_text()
    finally:
        demo.kill()
    environments = (process.info["environ"] or {} for process in psutil.process_iter(["environ"]))
    assert not any(each.get("DEMO_UNDER_TEST") == str(tmp_path) for each in environments)

    story = json.loads(out.read_text())
    assert not any(prediction["tags"] for prediction in story["before"])
    assert [receipt["state"] for receipt in story["receipts"]] == (
        ["collecting"] * 4 + ["live"]
    ) * 2
    tags = [tag["label"] for prediction in story["after"] for tag in prediction["tags"]]
    assert set(tags) == {receipt["label"] for receipt in story["receipts"]}
    assert len(tags) < len(story["after"]) / 2
    assert story["audited"]["label"] not in tags
    assert story["audited"]["accuracy"]["answers"] > 20
    served = load_model("builtin", "cpu", exclusive="SIN_EXCLUSIVE" in environment)
    assert {prediction["model"] for prediction in story["after"]} == {served.fingerprint}
    return err.read_text()


def test_the_demo_on_real_kafka_ignores_the_users_cluster(kafka_cache, tmp_path):
    theirs = "SHOTS=2 MODEL=nowhere ROLES=adapter SECURITY_PROTOCOL=SASL_SSL ITEMS_FROM=tickets"
    (tmp_path / ".env").write_text("".join(f"SIN_{each}\n" for each in theirs.split()))
    exported = {"SIN_REPLICATION": "3", "SIN_TOPIC_ITEMS": "mine", "SIN_IGNORE_LABELS": "*"}
    assert "stand-in" not in run_demo(tmp_path, **exported)


def test_the_demo_without_java_uses_the_stand_in_and_can_stay_up_with_its_console(tmp_path):
    def visit(worker):
        assert "<title>" in worker.get("/")[1]

        def flowing():
            tagged = (x for x in worker.ask("stream") if x["tags"] and x["id"].startswith("s"))
            # A ticket that is sent again word for word scores 1 if it was answered with a yes.
            return [x for x in tagged if x["tags"][0]["score"] < 1]

        assert wait_for(flowing, 60)
        item = flowing()[0]
        label = item["tags"][0]["label"]
        others = {receipt["label"] for receipt in worker.ask("labels")} - {label}
        why = worker.ask("explain", {"label": label, "item_id": item["id"]})
        score = why["factors"]["choice"] * why["factors"]["scope"]
        assert score == pytest.approx(item["tags"][0]["score"], abs=1e-4)
        assert worker.ask("label/mute", {"label": label})["state"] == "muted"
        tried = worker.ask("try", {"text": item["text"]})
        assert (tried["tags"], {x["label"] for x in tried["near"]}) == ([], others)

    without_java = {"PATH": str(tmp_path), "JAVA_HOME": "", "SIN_WEB_PORT": str(free_port())}
    progress = run_demo(tmp_path, visit, SIN_EXCLUSIVE="true", **without_java)
    assert "needs Java" in progress
    assert "stand-in" in progress


def test_broker_listens_on_loopback_and_stops_on_ctrl_c(kafka_cache, tmp_path):
    port, log = free_port(), tmp_path / "log"
    arguments = ["broker", "--port", str(port), "--dir", str(tmp_path / "dätä folder")]
    with child([sys.executable, str(ROOT / "cli.py"), *arguments], log) as process:
        assert wait_for(lambda: "is ready" in log.read_text(), 120), log.read_text()
        (java,) = psutil.Process(process.pid).children()
        assert {s.laddr.ip for s in java.net_connections() if s.status == "LISTEN"} == {"127.0.0.1"}
        assert cli(*arguments).refused(f"port {port} is in use")
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
    assert not java.is_running()
