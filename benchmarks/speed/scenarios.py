"""Who meets whom, and the ratios that must hold. Each prints its table."""

from contextlib import ExitStack
from dataclasses import replace
from itertools import islice, pairwise

from benchmarks.speed.alone import Aside, Ceiling
from benchmarks.speed.contender import Contender
from benchmarks.speed.ours import Ours
from benchmarks.speed.peers.job import Scorer
from benchmarks.speed.peers.setfit_label import seconds_to_learn
from benchmarks.speed.quality import compare
from benchmarks.speed.race import race
from benchmarks.speed.report import Ratio, over, show, spread
from benchmarks.speed.stage import Stage
from benchmarks.speed.workloads import Workload
from streamer.processes import free_port

_ITEMS_AN_ARRAY = 100
_ADAPTED = 200
_KNOWN = 50
_FRAMES = {"faust_agent": "Faust agent", "quix": "Quix Streams", "loop": "confluent-kafka loop"}
_SCORERS = {"sin": "same model", "centroids": "sentence-transformers", "echo": "only echoes"}


def features(stage: Stage, workload: Workload, stack: ExitStack) -> list[Ratio]:
    worker = Ours(stage, workload, stack)
    echoing = _peer("faust_agent", "echo", stage, workload, stack)
    peers = [_peer(frame, "sin", stage, workload, stack) for frame in _FRAMES]
    ceiling = Ceiling("the model alone", stage, workload, stack)
    runners: list[Contender | Ceiling] = [worker, echoing, *peers, ceiling]
    alike = worker, echoing, peers[-1]  # the others could not keep up with their rate
    ours, echo, faust, quix, *_ = race("Delicious, one a message", stage, runners, alike)
    return [
        Ratio("Delicious, against a Faust agent", over(ours.rates, faust.rates), 2.5, 4),
        Ratio("Delicious, against Quix Streams", over(ours.rates, quix.rates), 1.2, 2),
        Ratio("p99 delay, against an echo", over(ours.p99s, echo.p99s), 3, 1.5),
    ]


def arrays(stage: Stage, workload: Workload, stack: ExitStack) -> list[Ratio]:
    workload = replace(workload, a_message=_ITEMS_AN_ARRAY)
    peers = [_peer(frame, "sin", stage, workload, stack) for frame in ("quix", "loop")]
    ceiling = Ceiling("the model alone", stage, workload, stack)
    title = f"Delicious, {_ITEMS_AN_ARRAY} a message"
    ours, alone, *_ = race(title, stage, [Ours(stage, workload, stack), ceiling, *peers])
    return [Ratio("arrays, against the model alone", over(ours.rates, alone.rates), 0.45, 0.7)]


def texts(stage: Stage, workload: Workload, stack: ExitStack) -> list[Ratio]:
    runners = (
        Ours(stage, workload, stack),
        Ceiling("our encoder alone", stage, workload, stack),
        _peer("quix", "centroids", stage, workload, stack),
        _peer("loop", "centroids", stage, workload, stack),
        _peer("loop", "sin", stage, workload, stack),
    )
    ours, alone, quix, *_ = race("Cooking texts", stage, runners)
    return [
        Ratio("texts, against Quix Streams", over(ours.rates, quix.rates), 2.5, 5),
        Ratio("texts, against our encoder alone", over(ours.rates, alone.rates), 0.8, 0.9),
    ]


def many_labels(stage: Stage, workload: Workload, stack: ExitStack) -> list[Ratio]:
    runners = [Ours(stage, workload.with_labels(n), stack, f"{n:,} labels") for n in (100, 10_000)]
    few, many = race("Cooking texts", stage, runners)
    return [Ratio("10,000 labels, against 100", over(many.rates, few.rates), 0.7, 0.9)]


def adapting(stage: Stage, workload: Workload, stack: ExitStack) -> list[Ratio]:
    """Each round's new labels stay, so it is compared with the rounds before and after it."""
    worker, kind = Ours(stage, workload, stack), workload.kind
    worker.warm_up()
    calm, busy = [worker.round().items_a_second], []
    for _ in range(stage.rounds):
        busy.append(worker.rate_while_adapting(_ADAPTED))
        calm.append(worker.round().items_a_second)
    rates, seconds = zip(*busy, strict=True)
    show(
        f"A backlog of {kind}",
        ["items a second", "seconds until all are live"],
        [
            ["undisturbed", spread(calm), ""],
            [f"while {_ADAPTED} labels adapt", spread(rates), spread(seconds)],
        ],
    )
    around = [(before + after) / 2 for before, after in pairwise(calm)]
    return [Ratio(f"{kind} while {_ADAPTED} labels adapt", over(rates, around), 0.7, 0.9)]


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
    return [Ratio("SetFit's time for a label, over ours", [trained / x for x in ours], 100, 1000)]


def quality(stage: Stage, workload: Workload, stack: ExitStack) -> list[Ratio]:
    return Aside(stage, stack).call(compare, workload)


def _peer(
    frame: str, scorer: Scorer, stage: Stage, workload: Workload, stack: ExitStack
) -> Contender:
    peer, arguments = Contender(f"{_FRAMES[frame]}, {_SCORERS[scorer]}", stage, workload, stack), []
    if frame == "faust_agent":
        arguments = ["--datadir", str(stage.folder / peer.topics.prefix), "worker"]
        arguments += ["--web-bind", "127.0.0.1", "--web-port", str(free_port())]
    peer.start_peer(frame, scorer, *arguments)
    return peer
