"""Who meets whom, and the ratios that must hold. Each prints its table."""

from contextlib import ExitStack
from dataclasses import replace
from itertools import islice, pairwise

from benchmarks.speed.alone import Aside, Ceiling
from benchmarks.speed.contender import Contender
from benchmarks.speed.ours import NAME, Ours
from benchmarks.speed.peers.job import LabelScorer
from benchmarks.speed.peers.setfit_label import seconds_to_learn
from benchmarks.speed.peers.static import distil
from benchmarks.speed.quality import compare, of_models
from benchmarks.speed.race import Runners, race
from benchmarks.speed.report import Ratio, number, over, show, spread
from benchmarks.speed.stage import Stage
from benchmarks.speed.workloads import Workload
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


def features(stage: Stage, workload: Workload, stack: ExitStack) -> list[Ratio]:
    worker = Ours(stage, workload, stack)
    joinless = Ours(stage, workload, stack, f"{NAME}, no join window", SIN_JOIN_WINDOW="0")
    echoing = _peer("faust_agent", "echo", stage, workload, stack)
    peers = [_peer(frame, "sin", stage, workload, stack) for frame in _FRAMES]
    ceiling, released = Ceiling(_ALONE, stage, workload, stack), _released(stage, workload, stack)
    runners: Runners = [worker, joinless, *peers, echoing, ceiling, *released]
    alike = worker, joinless, echoing, peers[0], *released  # the others could not keep up
    ours, bare, loop, quix, faust, echo, _, *old = race(
        "Delicious, one a message", stage, runners, alike
    )
    return [
        Ratio("Delicious, against a Faust agent", over(ours.rates, faust.rates), 2.5),
        Ratio("Delicious, against Quix Streams", over(ours.rates, quix.rates), 1.2),
        Ratio("Delicious, against the loop", over(ours.rates, loop.rates), 0.88),
        Ratio("the same, with no join window", over(bare.rates, loop.rates), 0.95),
        Ratio("p99 delay, against an echo", over(ours.p99s, echo.p99s), most=3),
        *(Ratio("Delicious, against the release", over(ours.rates, x.rates)) for x in old),
    ]


def arrays(stage: Stage, workload: Workload, stack: ExitStack) -> list[Ratio]:
    workload = replace(workload, a_message=_ITEMS_AN_ARRAY)
    peers = [_peer(frame, "sin", stage, workload, stack) for frame in ("loop", "quix")]
    runners: Runners = Ours(stage, workload, stack), Ceiling(_ALONE, stage, workload, stack), *peers
    title, released = f"Delicious, {_ITEMS_AN_ARRAY} a message", _released(stage, workload, stack)
    ours, alone, _, _, *old = race(title, stage, [*runners, *released])
    return [
        Ratio("arrays, against the model alone", over(ours.rates, alone.rates), 0.65),
        *(Ratio("arrays, against the release", over(ours.rates, x.rates)) for x in old),
    ]


def texts(stage: Stage, workload: Workload, stack: ExitStack) -> list[Ratio]:
    runners: Runners = (
        Ours(stage, workload, stack),
        Ceiling(_ALONE, stage, workload, stack),
        _peer("quix", "centroids", stage, workload, stack),
        _peer("loop", "centroids", stage, workload, stack),
        *_released(stage, workload, stack),
    )
    ours, alone, quix, _, *old = race("Cooking texts", stage, runners)
    return [
        Ratio("texts, against Quix Streams", over(ours.rates, quix.rates), 2.5),
        Ratio("texts, against the model alone", over(ours.rates, alone.rates), 0.88),
        *(Ratio("texts, against the release", over(ours.rates, x.rates)) for x in old),
    ]


def faster_models(stage: Stage, workload: Workload, stack: ExitStack) -> list[Ratio]:
    """Ours are calibrated, on the texts that the rival has as its negatives."""
    aside, static = Aside(stage, stack), stage.folder / "model2vec"
    loads = {name: aside.call(workload.calibrated, name, stage.folder) for name in _MODELS}
    loads["builtin-fast"] = loads["builtin-fast"].with_all_items()
    aside.call(distil, static)
    rival = replace(workload.with_all_items(), model=str(static))
    f1 = {name: figures[1] for name, figures in aside.call(of_models, loads, rival).items()}
    runners: Runners = (
        *(Ours(stage, load, stack, name) for name, load in loads.items()),
        *(_peer(frame, "model2vec", stage, rival, stack) for frame in ("quix", "loop")),
        Ceiling("builtin-fast alone", stage, loads["builtin-fast"], stack),
    )
    usual, fast, quix, loop, _ = race("Cooking texts, calibrated", stage, runners)
    return [
        Ratio("builtin-fast, against builtin", over(fast.rates, usual.rates), 15),
        Ratio("builtin-fast, against model2vec in Quix Streams", over(fast.rates, quix.rates), 1.2),
        Ratio("the same, in the loop", over(fast.rates, loop.rates)),
        Ratio("its F1, against model2vec's", [f1["builtin-fast"] / f1["model2vec"]], 1),
    ]


def many_labels(stage: Stage, workload: Workload, stack: ExitStack) -> list[Ratio]:
    runners = [Ours(stage, workload.with_labels(n), stack, f"{n:,} labels") for n in (100, 10_000)]
    few, many = race("Cooking texts", stage, runners)
    return [Ratio("10,000 labels, against 100", over(many.rates, few.rates), 0.7)]


def adapting(stage: Stage, workload: Workload, stack: ExitStack) -> list[Ratio]:
    """Each round's new labels stay, so it is compared with the rounds before and after it."""
    worker, kind = Ours(stage, workload, stack), workload.kind
    worker.warm_up()
    calm, busy = [worker.round().items_a_second], []
    for _ in range(stage.rounds):
        busy.append(worker.rate_while_adapting(_ADAPTED))
        calm.append(worker.round().items_a_second)
    rates, seconds = zip(*busy, strict=True)
    rows = [
        ["undisturbed", spread(calm), ""],
        [f"while {_ADAPTED} labels adapt", spread(rates), spread(seconds)],
    ]
    for old in _released(stage, workload, stack):  # once, since it takes long
        old.warm_up()
        rows.append(["the same, the release", *map(number, old.rate_while_adapting(_ADAPTED))])
    show(f"A backlog of {kind}", ["items a second", "seconds until all are live"], rows)
    around = [(before + after) / 2 for before, after in pairwise(calm)]
    return [
        Ratio(f"{kind} while {_ADAPTED} labels adapt", over(rates, around)),
        Ratio(f"seconds until they are live, beside {kind}", list(seconds), most=15),
    ]


def new_label(stage: Stage, workload: Workload, stack: ExitStack) -> list[Ratio]:
    """SetFit runs once, since it takes minutes."""
    shots = list(workload.shots.items())
    worker = Ours(stage, replace(workload, shots=dict(shots[:_KNOWN])), stack)
    worker.warm_up()
    new = islice(shots[_KNOWN:], stage.rounds)
    ours = [worker.seconds_to_learn(label, examples) for label, examples in new]
    trained, refitted = Aside(stage, stack).call(seconds_to_learn, dict(shots[: _KNOWN + 1]))
    show(
        f"One more label than {_KNOWN}",
        ["seconds"],
        [
            [worker.name, spread(ours)],
            ["SetFit", spread([trained])],
            ["SetFit, fitting only its head", spread([refitted])],
        ],
    )
    return [Ratio("SetFit's time for a label, over ours", [trained / x for x in ours], 100)]


def quality(stage: Stage, workload: Workload, stack: ExitStack) -> list[Ratio]:
    return Aside(stage, stack).call(compare, workload)


def _released(stage: Stage, workload: Workload, stack: ExitStack) -> list[Ours]:
    if not stage.released:
        return []
    return [Ours(stage, workload.as_released(stage.folder), stack, "the release", stage.released)]


def _peer(
    frame: str, scorer: LabelScorer, stage: Stage, workload: Workload, stack: ExitStack
) -> Contender:
    peer, arguments = Contender(f"{_FRAMES[frame]}, {_SCORERS[scorer]}", stage, workload, stack), []
    if frame == "faust_agent":
        arguments = ["--datadir", str(stage.folder / peer.topics.prefix), "worker"]
        arguments += ["--web-bind", "127.0.0.1", "--web-port", str(free_port())]
    peer.start_peer(frame, scorer, *arguments)
    return peer
