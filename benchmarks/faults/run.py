"""One seed: send the waves, inject a fault during each, then call the checker."""

import json
import random
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.checker.reading import latest, read_topic
from benchmarks.checker.verdict import COMPACTED, TakenBack, Verdict, check
from benchmarks.faults.schedule import ADAPTER, INTERRUPTED, Fault, Scenario, schedule, worker_name
from benchmarks.faults.workload import ORPHAN, VANDAL, Wave, Workload, encoded
from benchmarks.rig.compaction import compact
from benchmarks.rig.deployment import ROUTES, TOPICS, Deployment, Exit, Setup, deploy
from benchmarks.rig.toy import WIDTH
from benchmarks.rig.worker import ROOT
from streamer import LiveTagger
from streamer.clock import now_ms
from streamer.processes import child, last_line
from topics.records import Definition
from topics.specs import CLIENT_ID

_ROLES = "tagger,joiner,collector"
_SHOTS = 5
_AFTER_AT_MOST = 2  # seconds, from a wave's items to the annotations behind them
_SKEWS = (0, 600_000, -600_000)  # of the producers' clocks, in milliseconds
_ODD_KEY, _ODD_HEADERS = b"\x00\x80\xff", [(b"\xff\xfe", b"\xff"), ("empty", None)]


@dataclass(frozen=True)
class InjectedFault:
    """A fault as it happened.

    `in_flight` counts the wave's untagged items, or the adapter's uncommitted jobs. For a change
    that is interrupted, it is 1 if that had not ended.
    """

    kind: str
    victim: str | None
    second: float
    in_flight: int


@dataclass
class Outcome:
    """What happened in one seed's run. There is no `verdict` if it hung."""

    seed: int
    faults: list[InjectedFault] = field(default_factory=list)
    exits: list[Exit] = field(default_factory=list)
    verdict: Verdict | None = None
    hang: str | None = None
    seconds: float = 0

    @property
    def problems(self) -> list[str]:
        return self.verdict.problems if self.verdict else [f"hang: {self.hang}"]


def run(setup: Setup, scenario: Scenario, seed: int, folder: Path) -> Outcome:
    """Start a cluster in `folder`, take it through one seed's faults, and check the result."""
    faults = schedule(scenario, seed)
    varied = next((n for n, x in enumerate(faults, 1) if x.kind == "a self-calibration"), None)
    text = bool(scenario.text_model)
    workload = Workload(seed, scenario.items, scenario.labels, len(faults) + 1, text, varied)
    if setup.root == ROOT:  # an earlier release's workers may know no routes
        workload.route(ROUTES)
    outcome, start = Outcome(seed), time.monotonic()
    settings = {"SIN_JOIN_WINDOW": scenario.join_window, "SIN_SHOTS": str(_SHOTS)}
    with deploy(setup, folder, scenario.nodes, **settings) as deployment, ExitStack() as commands:
        try:
            driver = _Driver(deployment, workload, scenario, seed, commands)
            for wave, fault in zip(workload.waves, [None, *faults], strict=True):
                in_flight = driver.send_wave(wave, fault)
                if fault:
                    second = round(driver.struck - start, 1)
                    outcome.faults.append(
                        InjectedFault(fault.kind, fault.victim, second, in_flight)
                    )
            driver.settle()
            probed = driver.probe(workload.probes())
            outcome.verdict = check(
                deployment.address,
                TOPICS.prefix,
                model=_save_served_model(deployment),
                width=None if text else WIDTH,
                shots=_SHOTS,
                sent=deployment.kafka.sent,
                commands=[command for wave in workload.waves for command in wave.commands],
                probed=probed,
                taken_back=driver.taken_back,
            )
        except TimeoutError as error:
            outcome.hang = str(error)
        outcome.exits = deployment.exits
    outcome.seconds = round(time.monotonic() - start, 1)
    return outcome


def run_in_scratch_folder(
    setup: Setup, scenario: Scenario, keep: Path | None, seed: int
) -> Outcome:
    """Run in a temporary folder, which is copied into `keep` if anything went wrong."""
    with tempfile.TemporaryDirectory(prefix="sin-faults-") as folder:
        outcome = run(setup, scenario, seed, Path(folder))
        if keep and (outcome.problems or outcome.exits):
            indexes = shutil.ignore_patterns("*index")  # large, sparse, and rebuilt by Kafka
            shutil.copytree(folder, keep / f"seed-{seed}", ignore=indexes, dirs_exist_ok=True)
    return outcome


def _save_served_model(deployment: Deployment) -> Path:
    """Write the model that the heads topic calls for, as last calibrated, into a folder."""
    broker, model = deployment.address, deployment.environment["SIN_MODEL"]
    with LiveTagger(model=model, broker=broker, prefix=TOPICS.prefix, device="cpu") as tagger:
        tagger.model.save(folder := deployment.folder / "served")
    return folder


class _Command:
    """A person's command, as a process. It is started again whenever it fails.

    Its first word is also the name of its user, which marks what it writes.
    """

    def __init__(self, deployment: Deployment, stack: ExitStack, *words: str | Path) -> None:
        self._deployment, self._stack, self._words = deployment, stack, list(map(str, words))
        self._start()

    def is_done(self) -> bool:
        if status := self._process.poll():
            if status != -signal.SIGKILL:
                self._deployment.exits.append(Exit(self._words[0], status, last_line(self._log)))
            self._start()
        return status == 0

    def wait(self) -> None:
        self._deployment.until(" ".join(self._words[:2]), self.is_done)

    def kill(self) -> bool:
        """Kill the command, and say whether it was still running."""
        self._process.kill()
        return self._process.wait() == -signal.SIGKILL

    def _start(self) -> None:
        folder, command = self._deployment.folder, [sys.executable, str(ROOT / "cli.py")]
        own = {"SIN_HOME": str(folder / "person"), "LOGNAME": self._words[0]}
        environment = self._deployment.environment | own
        self._log = folder / f"{self._words[0]}.{now_ms()}.log"
        process = child([*command, *self._words], self._log, environment)
        self._process = self._stack.enter_context(process)


class _Driver:
    """Sends the input and injects the faults."""

    def __init__(
        self,
        deployment: Deployment,
        workload: Workload,
        scenario: Scenario,
        seed: int,
        commands: ExitStack,
    ) -> None:
        self._deployment, self._kafka, self._workload, self._commands = (
            deployment,
            deployment.kafka,
            workload,
            commands,
        )
        self._calibrating: _Command | None = None
        self.taken_back = TakenBack([VANDAL])
        self._rng = random.Random(f"partitions {seed}")
        self.struck = 0.0  # when the last fault was injected
        for number in range(scenario.workers):
            deployment.add(worker_name(number), _ROLES)
        deployment.add(ADAPTER, "adapter")
        deployment.until("the workers to start", deployment.all_ready)
        self._deployed = deployment.fingerprint(deployment.workers[ADAPTER])

    @property
    def _adapters(self) -> str:
        return TOPICS.group(
            f"adapter.{self._deployment.fingerprint(self._deployment.workers[ADAPTER])}"
        )

    def send_wave(self, wave: Wave, fault: Fault | None) -> int:
        """Send a wave, inject its fault, and return how much work was then in flight.

        Only the victim need have recovered from the previous fault.
        """
        deployment, kafka = self._deployment, self._kafka
        if fault and fault.victim:
            if fault.kind == "add":  # it joins while the wave comes in
                deployment.fingerprint(deployment.add(fault.victim, _ROLES))
            else:
                deployment.until(
                    f"{fault.victim} to be ready", deployment.workers[fault.victim].ready
                )
        elif fault:  # or a majority of the nodes could be away
            deployment.until(
                "the nodes to be in sync", lambda: deployment.nodes.all_run() and kafka.in_sync()
            )
        watched, due = TOPICS.predictions, wave.good_items * (fault.share if fault else 0.9)
        if fault and fault.victim == ADAPTER:
            watched, due = TOPICS.jobs, 1
        earlier = kafka.written(watched)

        def is_due() -> bool:
            return kafka.written(watched) - earlier >= due

        def is_over() -> bool:
            """What is lost never comes, and is for the checker to report."""
            tagger = TOPICS.group("tagger")
            return watched == TOPICS.predictions and not kafka.uncommitted(tagger, TOPICS.items)

        self._define(wave.commands)
        self._send_skewed(TOPICS.annotations, wave.before)
        self._send_skewed(TOPICS.items, wave.items)
        late = time.monotonic() + _AFTER_AT_MOST
        deployment.until("the wave", lambda: time.monotonic() > late or is_due(), 0.02)
        self._send_skewed(TOPICS.annotations, wave.after)
        deployment.until(f"the wave to reach {watched}", lambda: is_due() or is_over(), 0.02)

        if watched == TOPICS.jobs:
            in_flight = kafka.uncommitted(self._adapters, watched)
        else:
            in_flight = max(wave.good_items - (kafka.written(watched) - earlier), 0)
        if fault and fault.kind in INTERRUPTED:
            in_flight = int(self._interrupt(fault, wave))
        elif fault:
            self._inject(fault)
        self._is_calibrated()
        return in_flight

    def settle(self) -> None:
        """Wait until all has recovered, all input is processed and the topics are compacted."""
        deployment = self._deployment
        deployment.until("the calibration", self._is_calibrated)
        deployment.until(
            "the nodes to recover",
            lambda: deployment.nodes.all_run() and deployment.kafka.in_sync(),
        )
        deployment.until("the workers to recover", deployment.all_ready)
        deployment.until("the erasure", self._is_erased, 1)
        self._await_quiet()
        deployment.until("the join window to pass the orphans", self._orphans_are_gone, 1)
        deployment.until("the receipts to be final", self._receipts_are_final)
        checks = {name: compact(deployment, TOPICS.name(name)) for name in COMPACTED}
        for name, done in checks.items():
            deployment.until(f"the compaction of {name}", done)

    def probe(self, probes: list[dict[str, Any]]) -> list[list[str]]:
        """Send the probes to every partition, and return the ids that each worker tagged."""
        deployment, kafka, group = self._deployment, self._kafka, TOPICS.group("tagger")

        partitions = len(kafka.partitions[TOPICS.items])

        def shared_by_all() -> dict[str, list[int]]:
            owners = kafka.owners(group)
            return owners if len(owners) == len(deployment.workers) - 1 else {}

        def attempt() -> list[list[str]]:
            owners, serial = (
                deployment.until("all workers to share the items", shared_by_all),
                now_ms(),
            )
            ids = [
                [f"probe-{serial}-{p}-{n}" for n in range(len(probes))] for p in range(partitions)
            ]
            arrays = ([x | {"id": i} for x, i in zip(probes, row, strict=True)] for row in ids)
            due = kafka.written(TOPICS.predictions) + len(probes) * partitions
            kafka.send(TOPICS.items, ((p, None, encoded(x)) for p, x in enumerate(arrays)))
            deployment.until("the probes' tags", lambda: kafka.written(TOPICS.predictions) >= due)
            deployment.until(
                "the probes' commit", lambda: not kafka.uncommitted(group, TOPICS.items)
            )
            if shared_by_all() != owners:
                return []
            return [[x for partition in held for x in ids[partition]] for held in owners.values()]

        return deployment.until("the partitions to stay put", attempt)

    def _inject(self, fault: Fault) -> None:
        deployment, self.struck = self._deployment, time.monotonic()
        if fault.kind == "more partitions":
            for topic in (TOPICS.items, TOPICS.annotations, TOPICS.predictions):
                self._kafka.add_partitions(topic, 2)
        elif fault.kind == "an audit":
            deployment.until("the audit", self._audit, 1)
        elif fault.kind == "a calibration":  # it goes on through the next faults
            self._calibrating = self._command("calibrate", "--from-stream")
        elif fault.victim is None:
            topic = self._rng.choice([TOPICS.evidence, TOPICS.heads, TOPICS.join])
            node, away = self._kafka.leader(topic), fault.seconds * (deployment.nodes.count > 1)
            if fault.kind == "freeze leader":
                deployment.nodes.freeze(node, fault.seconds)
            else:
                deployment.nodes.restart(node, kill=fault.kind == "kill leader", after=away)
        elif fault.kind.startswith("freeze"):
            deployment.workers[fault.victim].freeze(fault.seconds)
        elif fault.kind.startswith("upgrade"):
            (worker := deployment.workers[fault.victim]).stop()
            worker.root = ROOT
            worker.start()
        elif fault.kind != "add":
            worker = deployment.workers[fault.victim]
            worker.kill()
            if fault.kind == "wipe":
                shutil.rmtree(worker.disk)
            worker.start()

    def _interrupt(self, fault: Fault, wave: Wave) -> bool:
        """Begin a change, and strike once it is in the log. Return whether it had not ended."""
        if fault.kind == "a self-calibration":
            mark = f'"source":"{CLIENT_ID}"'.encode()
            self._deployment.until("a self-calibration", self._holds(TOPICS.heads, mark), 0.05)
            models = {x.health().get("model") for x in self._deployment.workers.values()}
            self._kill_workers(fault)
            return self._deployed in models
        self._await_quiet()
        if fault.kind == "a forget":
            self.taken_back = TakenBack([VANDAL], self._workload.secrets)
            command = self._command("forget", *self._workload.secrets)
            return self._strike(fault, command, self._holds(TOPICS.evidence, b'"forget":'))
        if fault.kind == "a load":
            return self._interrupt_load(fault, wave)
        self._vandalise(wave)
        is_written = self._holds(TOPICS.evidence, b'"source":"labels"')
        command = self._command("labels", "revert", "--source", VANDAL, "--yes")
        return self._strike(fault, command, is_written)

    def _interrupt_load(self, fault: Fault, wave: Wave) -> bool:
        """Save, spoil the labels and change the model, and load. A load has to be run again."""
        folder = self._deployment.folder / "backup"
        self._command("backup", "save", folder).wait()
        saved = self._ask("calibrate")["calibrated"]
        self._vandalise(wave)
        self._ask("calibrate", {"undo": saved})
        command = self._command("backup", "load", folder, "--yes")
        was_running = self._strike(fault, command, self._holds(TOPICS.heads, b'"loaded"'))
        command.wait()

        def is_as_saved() -> bool:
            state = self._ask("calibrate")
            return state["calibrated"] == saved and state["automatic"]

        self._deployment.until("the backup's model", is_as_saved, 1)
        return was_running

    def _strike(self, fault: Fault, command: _Command, is_written: Callable[[], bool]) -> bool:
        self._deployment.until(fault.kind, lambda: is_written() or command.is_done(), 0.02)
        was_running = command.kill()
        self._kill_workers(fault)
        return was_running

    def _kill_workers(self, fault: Fault) -> None:
        self.struck = time.monotonic()
        for name, worker in self._deployment.workers.items():
            if name == fault.victim or (name == ADAPTER and self._rng.random() < 0.5):
                worker.kill()
                worker.start()

    def _holds(self, topic: str, mark: bytes) -> Callable[[], bool]:
        """Make a check for a record with these bytes, which reads the topic only if it grew."""
        seen = 0

        def holds() -> bool:
            nonlocal seen
            before, seen = seen, self._kafka.written(topic)
            records = read_topic(self._deployment.address, topic).records if seen > before else []
            return any(mark in (record.value or b"") for record in records)

        return holds

    def _vandalise(self, wave: Wave) -> None:
        annotations, commands = self._workload.vandalism(self._workload.waves.index(wave))
        self._define(commands)
        self._send_skewed(TOPICS.annotations, annotations)
        self._await_quiet()

    def _define(self, commands: list[dict[str, Any]]) -> None:
        """Write commands as `labels rename` and the like do."""
        for command in commands:
            record = Definition(**command, ts=now_ms())
            self._kafka.send(TOPICS.evidence, [(0, record.key, record.encode())])

    def _await_quiet(self) -> None:
        deployment = self._deployment
        deployment.until("all input to be committed", lambda: deployment.finished(self._adapters))

    def _ask(self, route: str, body: Any = None) -> Any:
        """Call the API of random workers, until one answers."""
        workers = list(self._deployment.workers.values())
        return self._deployment.until(route, lambda: self._rng.choice(workers).ask(route, body), 1)

    def _audit(self) -> bool:
        """Answer an audit through a random worker's API, and say whether that worked."""
        worker = self._rng.choice(list(self._deployment.workers.values()))
        label, subjects = self._workload.audited, self._workload.subjects
        asked = worker.ready() and worker.ask(f"audit?label={label}&limit=20")
        answers = {x["id"]: subjects[x["id"]] == label for x in asked["items"]} if asked else {}
        return bool(answers and worker.ask("audit", {"label": label, "answers": answers}))

    def _command(self, *words: str | Path) -> _Command:
        return _Command(self._deployment, self._commands, *words)

    def _is_calibrated(self) -> bool:
        return not self._calibrating or self._calibrating.is_done()

    def _is_erased(self) -> bool:
        logs = (read_topic(self._deployment.address, TOPICS.name(x)) for x in COMPACTED)
        return not (self.taken_back.ids and any(map(self.taken_back.traces, logs)))

    def _send_skewed(self, topic: str, values: list[bytes]) -> None:
        """Send as three producers: two with wrong clocks, one also with odd keys and headers."""
        partitions = len(self._kafka.partitions[topic])
        for turn, skew in enumerate(_SKEWS):
            key = _ODD_KEY if skew < 0 and topic == TOPICS.items else None
            own = ((self._rng.randrange(partitions), key, x) for x in values[turn :: len(_SKEWS)])
            self._kafka.send(topic, own, now_ms() + skew, _ODD_HEADERS if skew < 0 else None)

    def _orphans_are_gone(self) -> bool:
        window = read_topic(self._deployment.address, TOPICS.join).records
        return not any(ORPHAN.encode() in (record.value or b"") for record in window)

    def _receipts_are_final(self) -> bool:
        receipts = latest(read_topic(self._deployment.address, TOPICS.labels).records).values()
        return not any(json.loads(receipt).get("adapting") for receipt in receipts)
