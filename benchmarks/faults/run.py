"""One seed: send the waves, inject a fault during each, then call the checker."""

import json
import random
import shutil
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from subprocess import Popen
from typing import Any

from benchmarks.checker.reading import latest, read_topic
from benchmarks.checker.verdict import COMPACTED, Verdict, check
from benchmarks.faults.schedule import ADAPTER, Fault, Scenario, schedule, worker_name
from benchmarks.faults.workload import ORPHAN, Wave, Workload, encoded
from benchmarks.rig.compaction import compact
from benchmarks.rig.deployment import TOPICS, Deployment, Exit, Setup, deploy
from benchmarks.rig.toy import WIDTH
from benchmarks.rig.worker import ROOT
from streamer.clock import now_ms
from streamer.processes import child
from topics.records import Definition

_ROLES = "tagger,joiner,collector"
_SHOTS = 5
_AFTER_AT_MOST = 2  # seconds, from a wave's items to the annotations behind them
_SKEWS = (0, 600_000, -600_000)  # of the producers' clocks, in milliseconds
_ODD_KEY, _ODD_HEADERS = b"\x00\x80\xff", [(b"\xff\xfe", b"\xff"), ("empty", None)]


@dataclass(frozen=True)
class InjectedFault:
    """A fault as it happened.

    `in_flight` counts the wave's untagged items, or the adapter's uncommitted jobs.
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
    workload = Workload(seed, scenario.items, scenario.labels, len(faults) + 1, scenario.text)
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
                model=driver.calibrated or setup.model,
                width=None if scenario.text else WIDTH,
                shots=_SHOTS,
                sent=deployment.kafka.sent,
                commands=[command for wave in workload.waves for command in wave.commands],
                probed=probed,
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
        self._calibrating: Popen[bytes] | None = None
        self.calibrated: Path | None = None
        self._rng = random.Random(f"partitions {seed}")
        self.struck = 0.0  # when the last fault was injected
        for number in range(scenario.workers):
            deployment.add(worker_name(number), _ROLES)
        deployment.add(ADAPTER, "adapter")
        deployment.until("the workers to start", deployment.all_ready)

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

        for command in wave.commands:  # as `labels rename` and the like write them
            record = Definition(**command, ts=now_ms())
            kafka.send(TOPICS.evidence, [(0, record.key, record.encode())])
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
        if fault:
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
        deployment.until("all input to be committed", lambda: deployment.finished(self._adapters))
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
        elif fault.kind == "a calibration":
            self._calibrate()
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

    def _audit(self) -> bool:
        """Answer an audit through a random worker's API, and say whether that worked."""
        worker = self._rng.choice(list(self._deployment.workers.values()))
        label, subjects = self._workload.audited, self._workload.subjects
        asked = worker.ready() and worker.ask(f"audit?label={label}&limit=20")
        answers = {x["id"]: subjects[x["id"]] == label for x in asked["items"]} if asked else {}
        return bool(answers and worker.ask("audit", {"label": label, "answers": answers}))

    def _calibrate(self) -> None:
        """Start `calibrate --from-stream`, which goes on through the next faults."""
        deployment = self._deployment
        self.calibrated = deployment.folder / f"calibrated-{now_ms()}"
        command = [sys.executable, str(ROOT / "cli.py"), "calibrate", "--from-stream"]
        environment = deployment.environment | {"SIN_HOME": str(deployment.folder / "person")}
        command, log = (
            [*command, "--out", str(self.calibrated)],
            self.calibrated.with_suffix(".log"),
        )
        self._calibrating = self._commands.enter_context(child(command, log, environment))

    def _is_calibrated(self) -> bool:
        """Say whether no calibration is pending. Restart one that a fault made fail."""
        status = self._calibrating.poll() if self._calibrating else 0
        if status:
            self._calibrate()
        return status == 0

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
