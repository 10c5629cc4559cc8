"""A test's view of one deployment: workers as real processes, topics through plain clients."""

import gzip
import http.client
import itertools
import json
import signal
import sys
import time
import urllib.parse
import urllib.request
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from subprocess import Popen

from kafka import KafkaAdminClient, KafkaProducer
from kafka.admin import ConfigResource

from streamer.actions.labels.teaching import wait_for_agent, wait_for_annotations
from streamer.kafka.cluster import connect
from streamer.processes import child, free_port
from streamer.settings import load_settings
from tests.command import cli

FAUST = str(Path(sys.executable).with_name("faust"))


@dataclass
class Worker:
    process: Popen
    log: Path
    port: int

    def health(self):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            return json.load(direct.open(f"http://127.0.0.1:{self.port}/health", timeout=5))
        except OSError:
            assert self.process.poll() is None, self.log.read_text()
            return None

    def get(self, path):
        """Request a page, and return the status and the text."""
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=90)) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()

    def api(self, path, body=None, /, *, headers=(), **query):
        """Call the API, by POST if there is a body, and return the status and the answer."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        sent = {"Content-Type": "application/json"} | dict(headers)
        target = f"/api/{path}?{urllib.parse.urlencode(query)}"
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=90)) as connection:
            connection.request("GET" if body is None else "POST", target, data, sent)
            response = connection.getresponse()
            kind, data = response.headers.get_content_type(), response.read()
        data = gzip.decompress(data) if kind == "application/gzip" else data
        return response.status, json.loads(data) if kind == "application/json" else data.decode()

    def ask(self, path, body=None, /, **query):
        status, answer = self.api(path, body, **query)
        assert status == 200, (answer, self.log.read_text()[-3000:])
        return answer

    @contextmanager
    def frozen(self):
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def stop(self):
        self.process.terminate()
        assert self.process.wait(40) == 0, self.log.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()


class Site:
    def __init__(self, stack, broker, prefix, folder, model):
        self.stack, self.broker, self.prefix, self.folder = stack, broker, prefix, folder
        self.environment = {"SIN_BROKER": broker, "SIN_PREFIX": prefix, "SIN_MODEL": str(model)}
        self.cluster = stack.enter_context(connect(load_settings(broker=broker, prefix=prefix)))
        self.producer = stack.enter_context(KafkaProducer(bootstrap_servers=broker))
        self.admin = stack.enter_context(KafkaAdminClient(bootstrap_servers=broker))
        self.workers = []
        self._readers, self._records, self._ids = {}, {}, itertools.count()

    def worker(self, ready=True, **settings):
        """Start a worker with an empty disk of its own."""
        name, port = f"worker-{len(self.workers)}", free_port()
        settings = {"home": self.folder / name, "web_port": port} | settings
        environment = self.environment | {f"SIN_{k.upper()}": str(v) for k, v in settings.items()}
        log = self.folder / f"{name}.log"
        command = [FAUST, "-A", "streamer.app", "worker"]
        worker = Worker(self.stack.enter_context(child(command, log, environment)), log, port)
        self.workers.append(worker)
        if ready:
            self.until(worker.health)
        return worker

    def stop(self, *workers):
        """Stop workers all at once, so that none takes over from another."""
        for worker in workers:
            worker.process.terminate()
        for worker in workers:
            assert worker.process.wait(40) == 0, worker.log.read_text()

    def another(self):
        """Make an empty deployment on the same broker."""
        folder, model = self.folder / "another", self.environment["SIN_MODEL"]
        folder.mkdir()
        return Site(self.stack, self.broker, f"{self.prefix}b", folder, model)

    def configure(self, topic, configs):
        self.admin.alter_configs([ConfigResource("TOPIC", f"{self.prefix}.{topic}", configs)])

    def cli(self, *arguments, **options):
        return cli(*arguments, **(self.environment | options))

    def until(self, condition, seconds=90):
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            logs = "\n".join(worker.log.read_text()[-3000:] for worker in self.workers)
            assert time.monotonic() < deadline, f"timed out; the workers said:\n{logs}"
            time.sleep(0.05)
        return result

    def send(self, topic, *values, **options):
        raw = (v if v is None or isinstance(v, bytes) else json.dumps(v).encode() for v in values)
        sends = [self.producer.send(f"{self.prefix}.{topic}", value, **options) for value in raw]
        return [send.get(30) for send in sends]

    def records(self, topic):
        """Return everything that the topic has held so far."""
        if topic not in self._readers:
            self._readers[topic] = self.cluster.reader(f"{self.prefix}.{topic}", from_start=True)
        self._records.setdefault(topic, []).extend(self._readers[topic].to_end())
        return self._records[topic]

    def read(self, topic):
        return [json.loads(record.value) for record in self.records(topic) if record.value]

    def receipt(self, label):
        latest = {record.key: record.value for record in self.records("labels")}
        receipts = (json.loads(value) for value in latest.values() if value)
        return {receipt["label"]: receipt for receipt in receipts}.get(label, {})

    def expect(self, label, state, positives, negatives=0):
        wanted = {"state": state, "positives": positives, "negatives": negatives, "adapting": None}
        self.until(lambda: all(self.receipt(label).get(k) == v for k, v in wanted.items()))

    def settle(self):
        wait_for_agent(self.cluster, "tagger", self.cluster.topics.items, 90)
        wait_for_annotations(self.cluster, 90)

    def predictions(self, ids):
        def found():
            by_id = {prediction["id"]: prediction for prediction in self.read("predictions")}
            return by_id.keys() >= set(ids) and [by_id[item_id] for item_id in ids]

        return self.until(found)

    def tags(self, *items, **options):
        """Send the items under fresh ids, and return a {label: score} for each."""
        items = [item | {"id": f"probe-{next(self._ids)}"} for item in items]
        self.send("items", *items, **options)
        return [scores_of(p) for p in self.predictions([item["id"] for item in items])]

    def assignments(self, agent):
        """Return the partitions of each member of an agent's group, once it is stable."""
        name = f"{self.prefix}.{agent}"
        group = self.admin.describe_groups([name])[name]
        if group["group_state"] != "Stable":
            return []
        held = (member["member_assignment"]["assigned_partitions"] for member in group["members"])
        return [[n for topic in topics for n in topic["partitions"]] for topics in held]


def scores_of(prediction):
    return {tag["label"]: tag["score"] for tag in prediction["tags"]}
