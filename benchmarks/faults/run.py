"""One seed: send the waves, strike while each is being worked on, then call the checker."""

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
from benchmarks.faults.schedule import ADAPTER, Fault, Form, schedule, worker_name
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
class Landed:
    """`in_flight` counts the wave's untagged items, or the adapter's uncommitted jobs."""

    kind: str
    victim: str | None
    second: float
    in_flight: int


@dataclass
class Outcome:
    """There is no `verdict` if the run hung."""

    seed: int
    faults: list[Landed] = field(default_factory=list)
    exits: list[Exit] = field(default_factory=list)
    verdict: Verdict | None = None
    hang: str | None = None
    seconds: float = 0

    @property
    def problems(self) -> list[str]:
        return self.verdict.problems if self.verdict else [f"hang: {self.hang}"]


def run(setup: Setup, form: Form, seed: int, folder: Path) -> Outcome:
    faults = schedule(form, seed)
    workload = Workload(seed, form.items, form.labels, len(faults) + 1, form.text)
    if form.as_released:
        workload.waves[0].commands.clear()  # those make a group
    outcome, start = Outcome(seed), time.monotonic()
    settings = {"SIN_JOIN_WINDOW": form.join_window, "SIN_SHOTS": str(_SHOTS)}
    with deploy(setup, folder, form.nodes, **settings) as site, ExitStack() as commands:
        try:
            driver = _Driver(site, workload, form, seed, commands)
            for wave, fault in zip(workload.waves, [None, *faults], strict=True):
                in_flight = driver.play(wave, fault)
                if fault:
                    second = round(driver.struck - start, 1)
                    outcome.faults.append(Landed(fault.kind, fault.victim, second, in_flight))
            driver.settle()
            probed = driver.probe(workload.probes())
            outcome.verdict = check(
                site.address,
                TOPICS.prefix,
                model=driver.calibrated or setup.model,
                width=None if form.text else WIDTH,
                shots=_SHOTS,
                sent=site.wire.sent,
                commands=[command for wave in workload.waves for command in wave.commands],
                probed=probed,
            )
        except TimeoutError as error:
            outcome.hang = str(error)
        outcome.exits = site.exits
    outcome.seconds = round(time.monotonic() - start, 1)
    return outcome


def run_apart(setup: Setup, form: Form, keep: Path | None, seed: int) -> Outcome:
    """In a temporary folder, which is copied into `keep` if anything went wrong."""
    with tempfile.TemporaryDirectory(prefix="sin-faults-") as folder:
        outcome = run(setup, form, seed, Path(folder))
        if keep and (outcome.problems or outcome.exits):
            indexes = shutil.ignore_patterns("*index")  # large, sparse, and rebuilt by Kafka
            shutil.copytree(folder, keep / f"seed-{seed}", ignore=indexes, dirs_exist_ok=True)
    return outcome


class _Driver:
    def __init__(
        self, site: Deployment, workload: Workload, form: Form, seed: int, commands: ExitStack
    ) -> None:
        self._site, self._wire, self._workload, self._commands = site, site.wire, workload, commands
        self._calibrating: Popen[bytes] | None = None
        self.calibrated: Path | None = None
        self._rng = random.Random(f"partitions {seed}")
        self.struck, self._headers = 0.0, None if form.as_released else _ODD_HEADERS
        for number in range(form.workers):
            site.add(worker_name(number), _ROLES)
        site.add(ADAPTER, "adapter")
        site.until("the workers to start", site.all_ready)

    @property
    def _adapters(self) -> str:
        return TOPICS.group(f"adapter.{self._site.fingerprint(self._site.workers[ADAPTER])}")

    def play(self, wave: Wave, fault: Fault | None) -> int:
        """Returns the work in flight at the fault. Only its victim need be over the last one."""
        site, wire = self._site, self._wire
        if fault and fault.victim:
            if fault.kind == "add":  # it joins while the wave comes in
                site.fingerprint(site.add(fault.victim, _ROLES))
            else:
                site.until(f"{fault.victim} to be ready", site.workers[fault.victim].ready)
        elif fault:  # or a majority of the nodes could be away
            site.until("the nodes to be in sync", lambda: site.nodes.all_run() and wire.in_sync())
        watched, due = TOPICS.predictions, wave.good_items * (fault.share if fault else 0.9)
        if fault and fault.victim == ADAPTER:
            watched, due = TOPICS.jobs, 1
        earlier = wire.written(watched)

        def is_due() -> bool:
            return wire.written(watched) - earlier >= due

        def is_over() -> bool:
            """What is lost never comes, and is for the checker to report."""
            tagger = TOPICS.group("tagger")
            return watched == TOPICS.predictions and not wire.uncommitted(tagger, TOPICS.items)

        for command in wave.commands:  # as `labels rename` and the like write them
            record = Definition(**command, ts=now_ms())
            wire.send(TOPICS.evidence, [(0, record.key, record.encode())])
        self._scatter(TOPICS.annotations, wave.before)
        self._scatter(TOPICS.items, wave.items)
        late = time.monotonic() + _AFTER_AT_MOST
        site.until("the wave", lambda: time.monotonic() > late or is_due(), 0.02)
        self._scatter(TOPICS.annotations, wave.after)
        site.until(f"the wave to reach {watched}", lambda: is_due() or is_over(), 0.02)

        if watched == TOPICS.jobs:
            in_flight = wire.uncommitted(self._adapters, watched)
        else:
            in_flight = max(wave.good_items - (wire.written(watched) - earlier), 0)
        if fault:
            self._strike(fault)
        self._is_calibrated()
        return in_flight

    def settle(self) -> None:
        site = self._site
        site.until("the calibration", self._is_calibrated)
        site.until("the nodes to recover", lambda: site.nodes.all_run() and site.wire.in_sync())
        site.until("the workers to recover", site.all_ready)
        site.until("all input to be committed", lambda: site.finished(self._adapters))
        site.until("the join window to pass the orphans", self._orphans_are_gone, 1)
        site.until("the receipts to be final", self._receipts_are_final)
        checks = {name: compact(site, TOPICS.name(name)) for name in COMPACTED}
        for name, done in checks.items():
            site.until(f"the compaction of {name}", done)

    def probe(self, probes: list[dict[str, Any]]) -> list[list[str]]:
        """Sends them to every partition. Returns the ids of those that each worker tagged."""
        site, wire, group = self._site, self._wire, TOPICS.group("tagger")

        partitions = len(wire.partitions[TOPICS.items])

        def shared_by_all() -> dict[str, list[int]]:
            owners = wire.owners(group)
            return owners if len(owners) == len(site.workers) - 1 else {}

        def attempt() -> list[list[str]]:
            owners, serial = site.until("all workers to share the items", shared_by_all), now_ms()
            ids = [
                [f"probe-{serial}-{p}-{n}" for n in range(len(probes))] for p in range(partitions)
            ]
            arrays = ([x | {"id": i} for x, i in zip(probes, row, strict=True)] for row in ids)
            due = wire.written(TOPICS.predictions) + len(probes) * partitions
            wire.send(TOPICS.items, ((p, None, encoded(x)) for p, x in enumerate(arrays)))
            site.until("the probes' tags", lambda: wire.written(TOPICS.predictions) >= due)
            site.until("the probes' commit", lambda: not wire.uncommitted(group, TOPICS.items))
            if shared_by_all() != owners:
                return []
            return [[x for partition in held for x in ids[partition]] for held in owners.values()]

        return site.until("the partitions to stay put", attempt)

    def _strike(self, fault: Fault) -> None:
        site, self.struck = self._site, time.monotonic()
        if fault.kind == "more partitions":
            for topic in (TOPICS.items, TOPICS.annotations, TOPICS.predictions):
                self._wire.add_partitions(topic, 2)
        elif fault.kind == "an audit":
            site.until("the audit", self._audit, 1)
        elif fault.kind == "a calibration":
            self._calibrate()
        elif fault.victim is None:
            topic = self._rng.choice([TOPICS.evidence, TOPICS.heads, TOPICS.join])
            node, away = self._wire.leader(topic), fault.seconds * (site.nodes.count > 1)
            if fault.kind == "freeze leader":
                site.nodes.freeze(node, fault.seconds)
            else:
                site.nodes.restart(node, kill=fault.kind == "kill leader", after=away)
        elif fault.kind.startswith("freeze"):
            site.workers[fault.victim].freeze(fault.seconds)
        elif fault.kind.startswith("upgrade"):
            (worker := site.workers[fault.victim]).stop()
            worker.root = ROOT
            worker.start()
        elif fault.kind != "add":
            worker = site.workers[fault.victim]
            worker.kill()
            if fault.kind == "wipe":
                shutil.rmtree(worker.disk)
            worker.start()

    def _audit(self) -> bool:
        """Through the API of any worker that answers."""
        worker = self._rng.choice(list(self._site.workers.values()))
        label, subjects = self._workload.audited, self._workload.subjects
        asked = worker.ready() and worker.ask(f"audit?label={label}&limit=20")
        answers = {x["id"]: subjects[x["id"]] == label for x in asked["items"]} if asked else {}
        return bool(answers and worker.ask("audit", {"label": label, "answers": answers}))

    def _calibrate(self) -> None:
        """It goes on through the next faults."""
        site = self._site
        self.calibrated = site.folder / f"calibrated-{now_ms()}"
        command = [sys.executable, str(ROOT / "cli.py"), "calibrate", "--from-stream"]
        environment = site.environment | {"SIN_HOME": str(site.folder / "person")}
        command, log = (
            [*command, "--out", str(self.calibrated)],
            self.calibrated.with_suffix(".log"),
        )
        self._calibrating = self._commands.enter_context(child(command, log, environment))

    def _is_calibrated(self) -> bool:
        """A command that a fault has made fail is given again, as a person would."""
        status = self._calibrating.poll() if self._calibrating else 0
        if status:
            self._calibrate()
        return status == 0

    def _scatter(self, topic: str, values: list[bytes]) -> None:
        """From three producers. Two have wrong clocks, and one of those has odd habits too."""
        partitions = len(self._wire.partitions[topic])
        for turn, skew in enumerate(_SKEWS):
            key = _ODD_KEY if skew < 0 and topic == TOPICS.items else None
            own = ((self._rng.randrange(partitions), key, x) for x in values[turn :: len(_SKEWS)])
            self._wire.send(topic, own, now_ms() + skew, self._headers if skew < 0 else None)

    def _orphans_are_gone(self) -> bool:
        window = read_topic(self._site.address, TOPICS.join).records
        return not any(ORPHAN.encode() in (record.value or b"") for record in window)

    def _receipts_are_final(self) -> bool:
        receipts = latest(read_topic(self._site.address, TOPICS.labels).records).values()
        return not any(json.loads(receipt).get("adapting") for receipt in receipts)
