"""One seed: send the waves, strike while each is being worked on, then call the checker."""

import json
import random
import shutil
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.checker.reading import latest, read_topic
from benchmarks.checker.verdict import COMPACTED, Verdict, check
from benchmarks.faults.schedule import ADAPTER, Fault, Form, schedule, worker_name
from benchmarks.faults.workload import ORPHAN, Wave, Workload, encoded
from benchmarks.rig.compaction import compact
from benchmarks.rig.deployment import PARTITIONS, TOPICS, Deployment, Exit, Setup, deploy
from benchmarks.rig.toy import WIDTH
from streamer.clock import now_ms
from topics.records import Definition

_ROLES = "tagger,joiner,collector"
_SHOTS = 5
_AFTER_AT_MOST = 2  # seconds, from a wave's items to the annotations behind them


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
    workload = Workload(seed, form.items, form.labels, waves=len(faults) + 1)
    outcome, start = Outcome(seed), time.monotonic()
    with deploy(setup, folder, SIN_JOIN_WINDOW=form.join_window, SIN_SHOTS=str(_SHOTS)) as site:
        try:
            driver = _Driver(site, form.workers, seed)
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
                model=setup.model,
                width=WIDTH,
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
    def __init__(self, site: Deployment, workers: int, seed: int) -> None:
        self._site, self._wire = site, site.wire
        self._rng = random.Random(f"partitions {seed}")
        self.struck = 0.0
        for number in range(workers):
            site.add(worker_name(number), _ROLES)
        self._adapters = TOPICS.group(f"adapter.{site.fingerprint(site.add(ADAPTER, 'adapter'))}")
        site.until("the workers to start", site.all_ready)

    def play(self, wave: Wave, fault: Fault | None) -> int:
        """Returns the work in flight at the fault. Only its victim need be over the last one."""
        site, wire = self._site, self._wire
        if fault and fault.victim:
            if fault.kind == "add":  # it joins while the wave comes in
                site.fingerprint(site.add(fault.victim, _ROLES))
            else:
                site.until(f"{fault.victim} to be ready", site.workers[fault.victim].ready)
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
        return in_flight

    def settle(self) -> None:
        site = self._site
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

        def shared_by_all() -> dict[str, list[int]]:
            owners = wire.owners(group)
            return owners if len(owners) == len(site.workers) - 1 else {}

        def attempt() -> list[list[str]]:
            owners, serial = site.until("all workers to share the items", shared_by_all), now_ms()
            ids = [
                [f"probe-{serial}-{p}-{n}" for n in range(len(probes))] for p in range(PARTITIONS)
            ]
            arrays = ([x | {"id": i} for x, i in zip(probes, row, strict=True)] for row in ids)
            due = wire.written(TOPICS.predictions) + len(probes) * PARTITIONS
            wire.send(TOPICS.items, ((p, None, encoded(x)) for p, x in enumerate(arrays)))
            site.until("the probes' tags", lambda: wire.written(TOPICS.predictions) >= due)
            site.until("the probes' commit", lambda: not wire.uncommitted(group, TOPICS.items))
            if shared_by_all() != owners:
                return []
            return [[x for partition in held for x in ids[partition]] for held in owners.values()]

        return site.until("the partitions to stay put", attempt)

    def _strike(self, fault: Fault) -> None:
        site, self.struck = self._site, time.monotonic()
        if fault.victim is None:
            site.restart_broker(kill=fault.kind == "kill broker")
        elif fault.kind.startswith("freeze"):
            site.workers[fault.victim].freeze(fault.seconds)
        elif fault.kind != "add":
            worker = site.workers[fault.victim]
            worker.kill()
            if fault.kind == "wipe":
                shutil.rmtree(worker.disk)
            worker.start()

    def _scatter(self, topic: str, values: list[bytes]) -> None:
        partitions = len(self._wire.partitions[topic])
        self._wire.send(topic, ((self._rng.randrange(partitions), None, x) for x in values))

    def _orphans_are_gone(self) -> bool:
        window = read_topic(self._site.address, TOPICS.join).records
        return not any(ORPHAN.encode() in (record.value or b"") for record in window)

    def _receipts_are_final(self) -> bool:
        receipts = latest(read_topic(self._site.address, TOPICS.labels).records).values()
        return not any(json.loads(receipt).get("adapting") for receipt in receipts)
