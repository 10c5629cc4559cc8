"""Tickets with known topics, and a stand-in for a language model's server."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.command import ROOT

ROWS = [*map(json.loads, (ROOT / "streamer/demo/later.jsonl").read_text().splitlines())]
TOPICS = {row["text"]: row["topic"] for row in ROWS}
TEXTS = [*TOPICS]


def about(topic):
    return [text for text in TEXTS if TOPICS[text] == topic]


def truthful(question):
    return TOPICS[question.text] == question.label


def completion(text):
    message = {"role": "assistant", "content": text}
    return 200, {"choices": [{"message": message}], "usage": {"total_tokens": 10}}, {}


class StandIn(ThreadingHTTPServer):
    """Answers from the true topics. `fault(number)` can give another reply, or False for none."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.seen, self.lock = [], threading.Lock()  # each request's headers and body
        self.fault = lambda number: None

    @property
    def asked(self):
        """The label and the text of each request."""
        return [_question(body) for _, body in self.seen]

    @property
    def settings(self):
        return {"SIN_TEACHER_URL": self.url, "SIN_TEACHER_MODEL": "stand-in"}


def _question(body):
    task, *_, item = (message["content"] for message in body["messages"])
    return json.loads(task.splitlines()[1].removeprefix("Label: ")), json.loads(item)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with self.server.lock:
            self.server.seen.append((self.headers, body))
            number = len(self.server.seen)
        if (reply := self.server.fault(number)) is False:
            return
        label, text = _question(body)
        status, answer, headers = reply or completion("Yes." if TOPICS.get(text) == label else "no")
        self.send_response(status)
        for name, value in ({"Content-Type": "application/json"} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer if isinstance(answer, bytes) else json.dumps(answer).encode())

    def log_message(self, *_):
        pass


@contextmanager
def stand_in():
    with StandIn() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
