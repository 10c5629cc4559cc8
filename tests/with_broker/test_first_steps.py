"""What a new user runs: the README's script, `broker` and `demo`."""

import json
import os
import re
import signal
import subprocess
import sys

import psutil

from sin.serving.loading import load_model
from streamer.client.cluster import wait_for
from streamer.processes import child, free_port
from tests.command import ROOT, cli


def test_the_readme_script_reads_its_new_tag(site):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    (script,) = (block for block in blocks if "KafkaProducer" in block)
    assert len(script.strip().splitlines()) <= 10
    script = script.replace("localhost:9092", site.broker).replace('"sin.', f'"{site.prefix}.')
    site.worker(model="builtin")
    for _ in range(2):
        done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
        assert done.returncode == 0, done.stderr
        assert [tag["label"] for tag in json.loads(done.stdout)["tags"]] == ["sourdough"]


def run_demo(tmp_path, **environment):
    """Its result and its progress, once no process of its own is left."""
    command = [sys.executable, ROOT / "cli.py", "demo", "--json"]
    marked = os.environ | environment | {"DEMO_UNDER_TEST": str(tmp_path)}
    done = subprocess.run(command, cwd=tmp_path, env=marked, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    environments = (process.info["environ"] or {} for process in psutil.process_iter(["environ"]))
    assert not any(each.get("DEMO_UNDER_TEST") == str(tmp_path) for each in environments)

    story = json.loads(done.stdout)
    assert not any(prediction["tags"] for prediction in story["before"])
    assert [receipt["state"] for receipt in story["receipts"]] == (
        ["collecting"] * 4 + ["live"]
    ) * 2
    tags = [tag["label"] for prediction in story["after"] for tag in prediction["tags"]]
    assert set(tags) == {receipt["label"] for receipt in story["receipts"]}
    assert len(tags) < len(story["after"]) / 2
    served = load_model("builtin", "cpu", exclusive="SIN_EXCLUSIVE" in environment)
    assert {prediction["model"] for prediction in story["after"]} == {served.fingerprint}
    return done.stderr


def test_the_demo_on_real_kafka_ignores_the_users_cluster(kafka_cache, tmp_path):
    theirs = "SHOTS=2 MODEL=nowhere ROLES=adapter SECURITY_PROTOCOL=SASL_SSL ITEMS_FROM=tickets"
    (tmp_path / ".env").write_text("".join(f"SIN_{each}\n" for each in theirs.split()))
    exported = {"SIN_REPLICATION": "3", "SIN_TOPIC_ITEMS": "mine", "SIN_IGNORE_LABELS": "*"}
    assert "stand-in" not in run_demo(tmp_path, **exported)


def test_the_demo_without_java_says_so_and_uses_the_stand_in(tmp_path):
    progress = run_demo(tmp_path, PATH=str(tmp_path), JAVA_HOME="", SIN_EXCLUSIVE="true")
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
