"""Checks of all that a worker needs, for `doctor` and `topics check`. They change nothing."""

import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from kafka.errors import GroupAuthorizationFailedError, KafkaError

from sin.errors import SinError
from streamer.actions.labels.teaching import NO_WORKER
from streamer.actions.session import ClusterSession
from streamer.errors import GRANT, Denied, Unreachable, UserError
from streamer.kafka.cluster import Cluster, connect, explaining_kafka_errors
from streamer.kafka.probe import advertised_addresses, missing_acls, probe
from streamer.settings import Settings, load_settings
from topics.admin import TopicError, TopicStatus, create, foreign_missing, inspect_topics
from topics.specs import TopicSpec, model_of_client, shots_of_client

if TYPE_CHECKING:
    from sin.model import Model

_PATIENCE = 5.0
_REQUESTS = {  # by their keys in Kafka's protocol
    2: "ListOffsets, by which a worker knows that it has caught up",
    9: "OffsetFetch, by which commands wait for the workers",
    15: "DescribeGroups, by which commands find the workers",
    16: "ListGroups, by which commands find the workers",
    21: "DeleteRecords, so only a retention of its own bounds the join topic",
    22: "InitProducerId, which an idempotent producer needs",
    32: "DescribeConfigs, by which compaction is checked",
}


@dataclass(frozen=True)
class Check:
    """The result of one check. `fix` means that it cannot work; a `note` is only worth knowing."""

    name: str
    status: Literal["ok", "note", "fix", "skipped"]
    detail: str
    workers: int | None = None
    lag: int | None = None
    models: list[str] | None = None


def examine(model: str | None, device: str | None) -> list[Check]:
    """Run every check in turn, skipping only those that depend on one that failed."""
    checks: list[Check] = []
    with _checking("settings", checks):
        settings = load_settings(model=model, device=device)
        _check_home(settings, checks)
        _check_cluster(settings, _check_model(settings, checks), checks)
    return checks


@contextmanager
def _checking(name: str, checks: list[Check]) -> Iterator[None]:
    """Turn an error in the block into a failed check of this name."""
    try:
        yield
    except SinError as error:
        checks.append(Check(name, "fix", str(error)))


def _check_home(settings: Settings, checks: list[Check]) -> None:
    home = settings.home.absolute()
    with _checking("home", checks):
        try:
            nearest = next(folder for folder in (home, *home.parents) if folder.exists())
            tempfile.TemporaryFile(dir=nearest).close()
        except OSError as error:
            raise UserError(f"cannot write to {home} ({error.strerror}): set SIN_HOME") from None
        checks.append(Check("home", "ok", str(home)))


def _check_model(settings: Settings, checks: list[Check]) -> "Model | None":
    from sin.device import pick_device
    from sin.models.loading import load_model

    device = "cpu"
    with _checking("device", checks):
        device = pick_device(settings.device).type
        checks.append(Check("device", "ok", device))
    with _checking("model", checks):
        model = load_model(
            settings.model_source,
            device,
            exclusive=settings.exclusive,
            arithmetic=settings.arithmetic,
        )
        reads = f"{model.config.features} features" if model.config.features else "text"
        detail = f"{settings.model_source} ({model.fingerprint}) reads {reads}"
        checks.append(Check("model", "ok", detail, models=[model.fingerprint]))
        return model
    return None


def _check_cluster(settings: Settings, model: "Model | None", checks: list[Check]) -> None:
    with ExitStack() as stack:
        cluster = None
        with _checking("broker", checks):
            reached = check_broker(settings)
            cluster = stack.enter_context(connect(settings, prepare=False))
            checks.append(reached)
        if not cluster or settings.standin:
            checks += [Check(x, "skipped", "needs a Kafka broker") for x in ("topics", "workers")]
            return
        with _checking("topics", checks), explaining_kafka_errors(settings):
            checks += summarise_topics(cluster)
        with _checking("abilities", checks), explaining_kafka_errors(settings):
            checks += check_abilities(cluster)
        with _checking("workers", checks), explaining_kafka_errors(settings):
            checks += check_workers(cluster, model.fingerprint if model else None)
        # Without workers there may be no topics, and reading one could create it.
        if model and all(x.status != "fix" and x.workers != 0 for x in checks):
            with _checking("calibration", checks), explaining_kafka_errors(settings):
                session = ClusterSession(cluster, lambda: model, 0)
                checks += [*_check_calibration(session), *_check_tuning(session)]


def _check_calibration(session: ClusterSession) -> Iterator[Check]:
    from streamer.actions.cluster.calibrating import state

    view = state(session)
    if view.suggested:
        detail = (
            "the model is not fitted to this stream: `calibrate --from-stream` improves its tags"
        )
        yield Check("calibration", "note", detail)
    elif view.relearning:
        yield Check("calibration", "note", f"{view.relearning} labels are still to be relearnt")
    elif view.calibrated:
        detail = f"model {view.model} is fitted to {view.items:,} items of this stream"
        yield Check("calibration", "ok", detail, models=[view.model])


def _check_tuning(session: ClusterSession) -> Iterator[Check]:
    from streamer.actions.cluster.tuning import state

    view = state(session)
    if view.job and view.job.state in ("waiting", "running"):
        yield Check("tuning", "note", f"one is {view.job.state}: `tune --status` shows it")
    elif view.job and view.job.state == "failed":
        yield Check("tuning", "note", f"the last one failed: {view.job.summary}")
    elif view.suggested:
        since = f", against {view.tuned_on:,} at the last tuning" if view.tuned_on else ""
        detail = f"the labels have {view.examples:,} examples{since}: try `tune --from-stream`"
        yield Check("tuning", "note", detail)
    elif view.tuned:
        yield Check("tuning", "ok", f"the encoder is tuned on {view.tuned_on:,} examples")


def check_broker(settings: Settings) -> Check:
    """Connect to the first broker, and to each address that it advertises."""
    advertised = [] if settings.standin else advertised_addresses(settings, 0)
    for address in advertised:
        try:
            probe(settings.model_copy(update={"broker": address}), address, _PATIENCE)
        except Unreachable as failure:
            cause = str(failure).rpartition(": ")[0]
            raise Unreachable(
                f"{settings.broker} answers and sends clients on, but {cause}: start that broker, "
                "or correct the cluster's advertised.listeners"
            ) from None
    login = f" with {settings.sasl_mechanism}" if settings.uses_sasl else ""
    link = f"{settings.broker} over {settings.security_protocol}{login}"
    return Check("broker", "ok", f"{link}, brokers: {len(advertised) or 1}")


def check_topics(cluster: Cluster, *, rights: bool = True) -> list[Check]:
    """Check each topic. Without `rights`, the ACLs and the user's topics are left out."""
    settings = cluster.settings
    found = inspect_topics(cluster.admin, settings.topic_specs(foreign=rights))
    needed, further = (
        missing_acls(settings, found, needed=x) if rights else {} for x in (True, False)
    )
    return [_check_topic(f, needed.get(f.spec.name), further.get(f.spec.name)) for f in found]


def _check_topic(found: TopicStatus, needed: list[str] | None, further: list[str] | None) -> Check:
    spec = found.spec
    if found.hidden:
        return Check(spec.name, "fix", f"is hidden from this client by the ACLs: {GRANT}")
    if found.missing and spec.foreign:
        return Check(spec.name, "fix", foreign_missing([spec.name]))
    if found.missing:
        return Check(spec.name, "fix", f"is missing: create {spec}, as `topics create` does")
    problems = [f"{problem}: change the topic" for problem in found.problems]
    if needed:
        problems.append(f"lacks the ACL {', '.join(needed)}: {GRANT}")
    notes = list(found.notes)
    if further:
        notes.append(f"lacks the ACL {', '.join(further)}, which some commands need")
    if problems or notes:
        return Check(spec.name, "fix" if problems else "note", "; ".join(problems + notes))
    return Check(spec.name, "ok", f"partitions={found.partitions} replication={found.replication}")


def summarise_topics(cluster: Cluster) -> Iterator[Check]:
    """Check the topics, and report one by one only those that need a look.

    Missing topics that a worker can create for itself need no fixing.
    """
    checks = {check.name: check for check in check_topics(cluster)}
    found = inspect_topics(cluster.admin, cluster.settings.topic_specs(foreign=False))
    if missing := [each.spec for each in found if each.missing]:
        try:
            create(cluster.admin, missing, dry_run=True)
        except TopicError as error:
            yield Check("topics", "fix", str(error))
        else:
            detail = f"{len(missing)} do not exist yet: a worker or `topics create` makes them"
            yield Check("topics", "note", detail)
        for spec in missing:
            del checks[spec.name]
    if good := sum(check.status == "ok" for check in checks.values()):
        yield Check("topics", "ok", f"{good} are as they should be")
    yield from (check for check in checks.values() if check.status != "ok")


def check_abilities(cluster: Cluster) -> Iterator[Check]:
    """Check that the broker offers the requests that some Kafka-compatible services lack."""
    offered = {int(key) for key in cluster.admin.api_versions()}
    lacks = [need for key, need in _REQUESTS.items() if key not in offered]
    (join,) = inspect_topics(cluster.admin, [TopicSpec(cluster.topics.join)])
    if join.partitions and not lacks and {"READ", "DELETE"} <= (join.allowed or {"READ", "DELETE"}):
        partition, offsets = next(iter(cluster.scanner.bounds(cluster.topics.join).items()))
        try:
            cluster.admin.delete_records({partition: offsets.start}, 1000 * _PATIENCE)
        except KafkaError as error:
            lacks.append(f"{_REQUESTS[21]} ({type(error).__name__})")
    if lacks:
        yield Check("abilities", "fix", f"the broker does not offer {'; '.join(lacks)}")
    else:
        yield Check("abilities", "ok", "the broker offers every request that workers rely on")


def check_workers(cluster: Cluster, fingerprint: str | None) -> Iterator[Check]:
    """Check that each agent runs, with the same model and settings on all workers.

    `fingerprint` is that of the model here, if it could be loaded.
    """
    members = _members(cluster)
    if not any(members.values()):
        yield Check("workers", "note", f"none is running: {NO_WORKER}", workers=0)
        return
    for agent, topics in cluster.settings.inputs.items():
        groups = {name: ids for name, ids in members.items() if name.partition(".")[0] == agent}
        models = Counter(model_of_client(each) for ids in groups.values() for each in ids)
        if not models:
            role = {"intake": "joiner", "backfiller": "collector"}.get(agent, agent)
            detail = f"no worker runs it: start one whose SIN_ROLES has {role}"
            if agent == "tagger":
                detail += ", or wait while an adapter relearns the labels for it"
            yield Check(agent, "fix", detail, workers=0)
            continue
        lag = max(
            sum(cluster.backlog(name, topic)() for topic in topics)
            for name, ids in groups.items()
            if ids
        )
        detail = f"workers: {models.total()}, lag: {lag:,}, model: {', '.join(sorted(models))}"
        if differs := fingerprint is not None and set(models) != {fingerprint}:
            detail += f", but {fingerprint} here: give all the same SIN_MODEL and SIN_EXCLUSIVE"
        shots = {shots_of_client(each) for ids in groups.values() for each in ids} - {None}
        if len(shots) > 1:
            listed = " and ".join(sorted(map(str, shots)))
            detail, differs = f"{detail}, and SIN_SHOTS is {listed}: give all the same", True
        yield Check(agent, "fix" if differs else "ok", detail, models.total(), lag, sorted(models))


def _members(cluster: Cluster) -> dict[str, list[str]]:
    """List the client ids in each of our consumer groups, by its name after the prefix."""
    admin, prefix = cluster.admin, cluster.topics.group("")
    # Any broker tells a refusal. Looking for the coordinator would create Kafka's offsets topic.
    tagger, broker = f"{prefix}tagger", admin.describe_cluster()["brokers"][0]["broker_id"]
    answer = admin.describe_groups([tagger], group_coordinator_id=broker)[tagger]
    if GroupAuthorizationFailedError.__name__ in (answer["error"] or ""):
        raise Denied(f"Read on the groups {prefix}*")
    names = [group for group in cluster.groups() if group.startswith(prefix)]
    ours = [x for x in names if x.removeprefix(prefix).partition(".")[0] in cluster.settings.inputs]
    return {group.removeprefix(prefix): cluster.clients_in(group) for group in ours}
