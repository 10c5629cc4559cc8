"""The comparisons. Each prints its table, and returns the ratios that must hold."""

from contextlib import ExitStack
from dataclasses import replace
from itertools import islice, pairwise
from statistics import median

from benchmarks.speed.alone import ModelAlone, PinnedProcess
from benchmarks.speed.contender import Contender
from benchmarks.speed.peers.encoders import distil
from benchmarks.speed.peers.job import LabelScorer
from benchmarks.speed.peers.setfit_label import seconds_to_learn
from benchmarks.speed.plot import save_plot
from benchmarks.speed.quality import compare, of_models
from benchmarks.speed.race import Runners, Timings, race
from benchmarks.speed.testbed import Testbed
from benchmarks.speed.worker import NAME, WorkerContender
from benchmarks.speed.workloads import Workload
from benchmarks.tables import Ratio, median_and_range, print_table, ratios_of
from streamer.processes import free_port
from streamer.settings import load_settings

_ITEMS_AN_ARRAY = 100
_ADAPTED = 200
_KNOWN = 50
_ALONE = "the model alone"
_MODELS = "builtin", "builtin-fast"
_FRAMES = {"loop": "confluent-kafka loop", "quix": "Quix Streams", "faust_agent": "Faust agent"}
_SCORERS = {
    "sin": "same model",
    "int8-export": "8-bit export",
    "openvino": "OpenVINO",
    "model2vec": "model2vec",
    "echo": "only echoes",
}
_TEXT_PEERS: list[tuple[str, LabelScorer]] = [
    ("loop", "int8-export"),
    ("loop", "openvino"),
    ("loop", "model2vec"),
    ("quix", "model2vec"),
]
_IN_A_PLOT = {"loop": "loop", "quix": "Quix Streams"}


def features(testbed: Testbed, workload: Workload, stack: ExitStack) -> list[Ratio]:
    """Compare the worker with the batched loop on feature items, one a message."""
    worker = WorkerContender(testbed, workload, stack)
    joinless = WorkerContender(
        testbed, workload, stack, f"{NAME}, no join window", SIN_JOIN_WINDOW="0"
    )
    echoing = _peer("faust_agent", "echo", testbed, workload, stack)
    looping = _peer("loop", "sin", testbed, workload, stack)
    alike = worker, joinless, looping, echoing
    runners: Runners = [*alike, ModelAlone(_ALONE, testbed, workload, stack)]
    ours, bare, loop, echo, _ = race("Delicious, one a message", testbed, runners, alike)
    return [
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
    """Compare `builtin` and `builtin-fast` with the strongest peers, on short and long texts.

    The plot of the short texts goes to `speed.png` in `SIN_HOME`.
    """
    pinned = PinnedProcess(testbed, stack)
    loads, rival = _text_models(pinned, workload)
    f1s = {name: f1 for name, (_, f1) in pinned.call(of_models, loads, rival).items()}
    runners: Runners = (
        *(WorkerContender(testbed, load, stack, name) for name, load in loads.items()),
        *(_peer(frame, scorer, testbed, rival, stack) for frame, scorer in _TEXT_PEERS),
        ModelAlone("builtin alone", testbed, loads["builtin"], stack),
    )
    short = race("Short texts", testbed, runners)
    for runner in runners:
        runner.workload = runner.workload.with_long_texts()
    long = race("Long texts", testbed, runners)
    rates = [median(each.rates) for each in short]
    ours = {name: (rate, f1s[name]) for name, rate in zip(loads, rates, strict=False)}
    peers = {
        f"{_SCORERS[scorer]}, {_IN_A_PLOT[frame]}": (rate, f1s[f"{scorer}, at its best threshold"])
        for (frame, scorer), rate in zip(_TEXT_PEERS, rates[len(loads) :], strict=False)
    }
    save_plot(load_settings().home / "speed.png", ours, peers)
    accuracies = (
        Ratio(f"F1 of {name}, against {peer}", [f1s[name] / f1s[peer]], 1)
        for name, peer in (("builtin", "int8-export"), ("builtin-fast", "model2vec"))
    )
    return [*_text_ratios(short, is_short=True), *_text_ratios(long, is_short=False), *accuracies]


def _text_ratios(timings: list[Timings], is_short: bool) -> list[Ratio]:
    usual, fast, export, openvino, loop, quix, alone = (each.rates for each in timings)
    rows = [  # with the bounds for short texts and for long ones
        ("builtin, against the 8-bit export", usual, export, 1, 0.8),
        ("builtin, against OpenVINO", usual, openvino, 0, 0),
        ("builtin, against the model alone", usual, alone, 0.88, 0),
        ("builtin-fast, against model2vec in Quix Streams", fast, quix, 1.2, 0),
        ("builtin-fast, against model2vec in the loop", fast, loop, 0.45, 0),
    ]
    length = "short" if is_short else "long"
    return [
        Ratio(f"{length} texts: {what}", ratios_of(ours, theirs), short if is_short else long)
        for what, ours, theirs, short, long in rows
    ]


def _text_models(pinned: PinnedProcess, workload: Workload) -> tuple[dict[str, Workload], Workload]:
    """Make the workloads of our models, and that of the peers, whose model is model2vec's.

    Ours are calibrated on the texts that the peers have as their negatives.
    """
    loads = {x: pinned.call(workload.calibrated, x, pinned.testbed.folder) for x in _MODELS}
    if not (distilled := load_settings().home / "speed-model2vec").exists():
        pinned.call(distil, distilled)
    return loads, replace(workload, model=str(distilled))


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


def tuning(testbed: Testbed, workload: Workload, stack: ExitStack) -> list[Ratio]:
    """Measure the throughput while the worker's own adapter tunes the encoder."""
    workload = PinnedProcess(testbed, stack).call(workload.calibrated, "builtin", testbed.folder)
    worker = WorkerContender(testbed, workload, stack)
    worker.warm_up()
    rounds = range(testbed.rounds)
    calm, busy = zip(
        *((worker.round().items_a_second, worker.rate_while_tuning()) for _ in rounds), strict=True
    )
    rows = [["undisturbed", median_and_range(calm)], ["while tuning", median_and_range(busy)]]
    print_table("A backlog of texts", ["items a second"], rows)
    return [Ratio("texts while the adapter tunes", ratios_of(busy, calm), 0.4)]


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
