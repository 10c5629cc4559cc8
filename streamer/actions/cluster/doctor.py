"""Everything that a worker needs, checked in turn."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from sin.errors import SinError
from streamer.actions.cluster.checks import (
    Check,
    check_abilities,
    check_broker,
    check_workers,
    summarise_topics,
)
from streamer.actions.session import ClusterSession
from streamer.errors import UserError
from streamer.kafka.cluster import connect, explained
from streamer.settings import Settings, load_settings

if TYPE_CHECKING:
    from sin.model import Model


def examine(model: str | None, device: str | None) -> list[Check]:
    """A check is skipped only if it depends on one that failed."""
    checks: list[Check] = []
    with _checking("settings", checks):
        settings = load_settings(model=model, device=device)
        _check_home(settings, checks)
        _check_cluster(settings, _check_model(settings, checks), checks)
    return checks


@contextmanager
def _checking(name: str, checks: list[Check]) -> Iterator[None]:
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
        model = load_model(settings.model_source, device, exclusive=settings.exclusive)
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
        with _checking("topics", checks), explained(settings):
            checks += summarise_topics(cluster)
        with _checking("abilities", checks), explained(settings):
            checks += check_abilities(cluster)
        with _checking("workers", checks), explained(settings):
            checks += check_workers(cluster, model.fingerprint if model else None)
        # Without workers there may be no topics, and reading one could create it.
        if model and all(x.status != "fix" and x.workers != 0 for x in checks):
            with _checking("calibration", checks), explained(settings):
                checks += _check_calibration(ClusterSession(cluster, lambda: model, 0))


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
