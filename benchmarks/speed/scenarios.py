"""The comparisons. Each prints its table, and returns the ratios that must hold."""

from contextlib import ExitStack
from dataclasses import replace
from itertools import islice, pairwise

from benchmarks.speed.alone import ModelAlone, PinnedProcess
from benchmarks.speed.contender import Contender
from benchmarks.speed.peers.job import LabelScorer
from benchmarks.speed.peers.setfit_label import seconds_to_learn
from benchmarks.speed.peers.static import distil
from benchmarks.speed.quality import compare, of_models
from benchmarks.speed.race import Runners, race
from benchmarks.speed.testbed import Testbed
from benchmarks.speed.worker import NAME, WorkerContender
from benchmarks.speed.workloads import Workload
from benchmarks.tables import Ratio, median_and_range, print_table, ratios_of
from streamer.processes import free_port

_ITEMS_AN_ARRAY = 100
_ADAPTED = 200
_KNOWN = 50
_ALONE = "the model alone"
_MODELS = "builtin", "builtin-fast"
_FRAMES = {"loop": "confluent-kafka loop", "quix": "Quix Streams", "faust_agent": "Faust agent"}
_SCORERS = {
    "sin": "same model",
    "centroids": "sentence-transformers",
    "model2vec": "model2vec",
    "echo": "only echoes",
}


def features(testbed: Testbed, workload: Workload, stack: ExitStack) -> list[Ratio]:
    """Compare the worker with other frameworks on feature items, one a message."""
    worker = WorkerContender(testbed, workload, stack)
    joinless = WorkerContender(
        testbed, workload, stack, f"{NAME}, no join window", SIN_JOIN_WINDOW="0"
    )
    echoing = _peer("faust_agent", "echo", testbed, workload, stack)
    peers = [_peer(frame, "sin", testbed, workload, stack) for frame in _FRAMES]
    model_alone = ModelAlone(_ALONE, testbed, workload, stack)
    runners: Runners = [worker, joinless, *peers, echoing, model_alone]
    alike = worker, joinless, echoing, peers[0]  # the others could not keep up
    ours, bare, loop, quix, faust, echo, _ = race(
        "Delicious, one a message", testbed, runners, alike
    )
    return [
        Ratio("Delicious, against a Faust agent", ratios_of(ours.rates, faust.rates), 2.5),
        Ratio("Delicious, against Quix Streams", ratios_of(ours.rates, quix.rates), 1.2),
        Ratio("Delicious, against the loop", ratios_of(ours.rates, loop.rates), 0.88),
        Ratio("the same, with no join window", ratios_of(bare.rates, loop.rates), 0.95),
        Ratio("p99 delay, against an echo", ratios_of(ours.p99s, echo.p99s), most=3),
    ]


def arrays(testbed: Testbed, workload: Workload, stack: ExitStack) -> list[Ratio]:
    """Compare the worker with the model alone, on messages of many items."""
    workload = replace(workload, items_per_message=_ITEMS_AN_ARRAY)
    peers = [_peer(frame, "sin", testbed, workload, stack) for frame in ("loop", "quix")]
    runners: Runners = (
        WorkerContender(testbed, workload, stack),
        ModelAlone(_ALONE, testbed, workload, stack),
        *peers,
    )
    title = f"Delicious, {_ITEMS_AN_ARRAY} a message"
    ours, alone, _, _ = race(title, testbed, runners)
    return [Ratio("arrays, against the model alone", ratios_of(ours.rates, alone.rates), 0.65)]


def texts(testbed: Testbed, workload: Workload, stack: ExitStack) -> list[Ratio]:
    """Compare the worker with sentence-transformers in other frameworks."""
    runners: Runners = (
        WorkerContender(testbed, workload, stack),
        ModelAlone(_ALONE, testbed, workload, stack),
        _peer("quix", "centroids", testbed, workload, stack),
        _peer("loop", "centroids", testbed, workload, stack),
    )
    ours, alone, quix, _ = race("Cooking texts", testbed, runners)
    return [
        Ratio("texts, against Quix Streams", ratios_of(ours.rates, quix.rates), 2.5),
        Ratio("texts, against the model alone", ratios_of(ours.rates, alone.rates), 0.88),
    ]


def faster_models(testbed: Testbed, workload: Workload, stack: ExitStack) -> list[Ratio]:
    """Compare `builtin` and `builtin-fast` with model2vec.

    Both are calibrated, on the texts that the rival has as its negatives.
    """
    pinned, static = PinnedProcess(testbed, stack), testbed.folder / "model2vec"
    loads = {name: pinned.call(workload.calibrated, name, testbed.folder) for name in _MODELS}
    loads["builtin-fast"] = loads["builtin-fast"].with_all_items()
    pinned.call(distil, static)
    rival = replace(workload.with_all_items(), model=str(static))
    f1 = {name: figures[1] for name, figures in pinned.call(of_models, loads, rival).items()}
    runners: Runners = (
        *(WorkerContender(testbed, load, stack, name) for name, load in loads.items()),
        *(_peer(frame, "model2vec", testbed, rival, stack) for frame in ("quix", "loop")),
        ModelAlone("builtin-fast alone", testbed, loads["builtin-fast"], stack),
    )
    usual, fast, quix, loop, _ = race("Cooking texts, calibrated", testbed, runners)
    return [
        Ratio("builtin-fast, against builtin", ratios_of(fast.rates, usual.rates), 15),
        Ratio(
            "builtin-fast, against model2vec in Quix Streams",
            ratios_of(fast.rates, quix.rates),
            1.2,
        ),
        Ratio("the same, in the loop", ratios_of(fast.rates, loop.rates)),
        Ratio("its F1, against model2vec's", [f1["builtin-fast"] / f1["model2vec"]], 1),
    ]


def many_labels(testbed: Testbed, workload: Workload, stack: ExitStack) -> list[Ratio]:
    """Compare a worker that has 10,000 labels with one that has 100."""
    runners = [
        WorkerContender(testbed, workload.with_labels(n), stack, f"{n:,} labels")
        for n in (100, 10_000)
    ]
    few, many = race("Cooking texts", testbed, runners)
    return [Ratio("10,000 labels, against 100", ratios_of(many.rates, few.rates), 0.7)]


def adapting(testbed: Testbed, workload: Workload, stack: ExitStack) -> list[Ratio]:
    """Measure the throughput while new labels are learnt.

    Each round's new labels stay, so it is compared with the rounds before and after it.
    """
    worker, kind = WorkerContender(testbed, workload, stack), workload.kind
    worker.warm_up()
    calm, busy = [worker.round().items_a_second], []
    for _ in range(testbed.rounds):
        busy.append(worker.rate_while_adapting(_ADAPTED))
        calm.append(worker.round().items_a_second)
    rates, seconds = zip(*busy, strict=True)
    rows = [
        ["undisturbed", median_and_range(calm), ""],
        [f"while {_ADAPTED} labels adapt", median_and_range(rates), median_and_range(seconds)],
    ]
    print_table(f"A backlog of {kind}", ["items a second", "seconds until all are live"], rows)
    around = [(before + after) / 2 for before, after in pairwise(calm)]
    return [
        Ratio(f"{kind} while {_ADAPTED} labels adapt", ratios_of(rates, around)),
        Ratio(f"seconds until they are live, beside {kind}", list(seconds), most=15),
    ]


def new_label(testbed: Testbed, workload: Workload, stack: ExitStack) -> list[Ratio]:
    """Compare the time to learn one more label with SetFit's, which runs once as it is slow."""
    shots = list(workload.shots.items())
    worker = WorkerContender(testbed, replace(workload, shots=dict(shots[:_KNOWN])), stack)
    worker.warm_up()
    new = islice(shots[_KNOWN:], testbed.rounds)
    ours = [worker.seconds_to_learn(label, examples) for label, examples in new]
    trained, refitted = PinnedProcess(testbed, stack).call(
        seconds_to_learn, dict(shots[: _KNOWN + 1])
    )
    print_table(
        f"One more label than {_KNOWN}",
        ["seconds"],
        [
            [worker.name, median_and_range(ours)],
            ["SetFit", median_and_range([trained])],
            ["SetFit, fitting only its head", median_and_range([refitted])],
        ],
    )
    return [Ratio("SetFit's time for a label, over ours", [trained / x for x in ours], 100)]


def quality(testbed: Testbed, workload: Workload, stack: ExitStack) -> list[Ratio]:
    """Check that the optimised path gives the quality of the model's definition."""
    return PinnedProcess(testbed, stack).call(compare, workload)


def _peer(
    frame: str, scorer: LabelScorer, testbed: Testbed, workload: Workload, stack: ExitStack
) -> Contender:
    peer, arguments = (
        Contender(f"{_FRAMES[frame]}, {_SCORERS[scorer]}", testbed, workload, stack),
        [],
    )
    if frame == "faust_agent":
        arguments = ["--datadir", str(testbed.folder / peer.topics.prefix), "worker"]
        arguments += ["--web-bind", "127.0.0.1", "--web-port", str(free_port())]
    peer.start_peer(frame, scorer, *arguments)
    return peer
