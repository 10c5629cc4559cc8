"""Where released modules and names are now. The old paths work, with a `DeprecationWarning`."""

import sys
import warnings
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

# `package.*` moves a whole package, except for the modules that have a line of their own.
MODULES = {
    "sin.evaluation.exam": "sin.evaluation.task_set",
    "sin.evaluation.metrics": "sin.metrics",
    "sin.evaluation.trial": "sin.evaluation.split_methods",
    "sin.exclusive.*": "sin.models.exclusive",
    "sin.matching.*": "sin.models.mgimn",
    "sin.matching.mgimn": "sin.models.mgimn.network",
    "sin.mentions": "sin.models.multilabel.mentions",
    "sin.methods.*": "sin.evaluation.methods",
    "sin.methods.base": "sin.evaluation.scores",
    "sin.methods.episodic.*": "sin.evaluation.methods.episodic",
    "sin.network.*": "sin.models.multilabel",
    "sin.network.sparse": "sin.encoders.sparse",
    "sin.report.*": "sin.evaluation.report",
    "sin.serving.*": "sin.models",
    "sin.serving.exclusive": "sin.models.exclusive.model",
    "sin.serving.head_table": "sin.models.multilabel.head_table",
    "sin.serving.matching": "sin.models.mgimn.model",
    "sin.serving.multilabel": "sin.models.multilabel.model",
    "sin.serving.shots": "sin.models.exclusive.shots",
    "streamer.agents.*": "streamer.worker.agents",
    "streamer.client.checkup": "streamer.actions.checkup",
    "streamer.client.export": "streamer.actions.export",
    "streamer.client.files": "streamer.actions.files",
    "streamer.client.lessons": "streamer.actions.replay_teacher",
    "streamer.client.offline": "streamer.actions.offline",
    "streamer.client.replay": "streamer.actions.replay",
    "streamer.client.streaming": "streamer.actions.streaming",
    "streamer.client.teaching": "streamer.actions.teaching",
    "streamer.commands.cluster": "streamer.commands.topics",
    "streamer.commands.desk": "streamer.commands.opening",
    "streamer.commands.items": "streamer.commands.explain",
    "streamer.commands.local": "streamer.commands.demo",
    "streamer.commands.training": "streamer.commands.metatrain",
    "streamer.commands.upgrades": "streamer.commands.models",
    "streamer.context": "streamer.worker.context",
    "streamer.core.evidence": "streamer.ledger.evidence",
    "streamer.core.judgements": "streamer.ledger.verdict_index",
    "streamer.core.ledger": "streamer.ledger.ledger",
    "streamer.core.names": "streamer.ledger.aliases",
    "streamer.core.register": "streamer.ledger.label_settings",
    "streamer.core.roster": "streamer.core.receipt_cache",
    "streamer.core.scratch": "streamer.ledger.scratch",
    "streamer.core.verdicts": "streamer.ledger.verdicts",
    "streamer.desk.*": "streamer.actions",
    "streamer.doctor": "streamer.actions.doctor",
    "streamer.faust_overrides": "streamer.worker.faust_overrides",
    "streamer.feed_settings": "streamer.settings.feeds",
    "streamer.logs": "streamer.worker.logs",
    "streamer.security_settings": "streamer.settings.security",
    "streamer.service": "streamer.worker.service",
    "streamer.topic_settings": "streamer.settings.topics",
    "streamer.transport.*": "streamer.worker.transport",
}

# By today's module, the names that it had: each is now `name` there, or `module:name`.
NAMES = {
    "sin.encoders.text": {"as_text": "sin.encoders.base:as_text"},
    "sin.evaluation.methods.served": {"Served": "ServedSin"},
    "sin.evaluation.plan": {"Exams": "TaskSets"},
    "sin.evaluation.results": {"Table": "ResultTable"},
    "sin.evaluation.split_methods": {"Trial": "SplitMethods"},
    "sin.evaluation.task_set": {"Exam": "TaskSet"},
    "sin.models.exclusive.classes": {"Verdict": "Weighing"},
    "sin.models.exclusive.model": {"best_tag": "sin.models.best_tag:best_tag"},
    "sin.models.mgimn.network": {"Support": "SupportTokens"},
    "sin.models.multilabel.space": {"Origin": "Provenance"},
    "sin.models.multilabel.tensors": {
        "perceptron": "sin.models.layers:perceptron",
        "zeroed": "sin.models.layers:zeroed",
    },
    "sin.models.multilabel.weights": {
        "awaits_background": "sin.models.backgrounds:awaits_background"
    },
    "sin.training.tasks": {"Task": "TrainingTask"},
    "streamer.actions.scoring": {"trial": "try_item"},
    "streamer.actions.teaching": {
        "read_dead_letters": "streamer.client.dead_letters:read_dead_letters"
    },
    "streamer.actions.views": {"Trial": "Tried"},
    "streamer.client.reading": {"parsed": "topics.codec:parsed"},
    "streamer.commands.demo": {"broker": "streamer.commands.broker:broker"},
    "streamer.commands.explain": {"forget": "streamer.commands.forget:forget"},
    "streamer.commands.metatrain": {"calibrate": "streamer.commands.calibrate:calibrate"},
    "streamer.commands.models": {
        "open_model": "streamer.commands.opening:open_model",
        "tag": "streamer.commands.tag:tag",
    },
    "streamer.commands.stream": {
        "model_for": "streamer.commands.replay:model_for",
        "replay": "streamer.commands.replay:replay",
    },
    "streamer.commands.topics": {"doctor": "streamer.commands.doctor:doctor"},
    "streamer.core.adapter": {"Lesson": "Reading", "read_lesson": "read_label"},
    "streamer.core.receipt_cache": {"Roster": "ReceiptCache"},
    "streamer.ledger.evidence": {"Examples": "LabelExamples"},
    "streamer.ledger.verdict_index": {"Judgements": "VerdictIndex"},
}


def install() -> None:
    """First among the finders, so that files left by an earlier install cannot shadow a move."""
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)


def new_path(old: str) -> str | None:
    """Of a module or a package, or None if it has not moved."""
    package, _, name = old.rpartition(".")
    moved_along = (parent := MODULES.get(f"{package}.*")) and f"{parent}.{name}"
    return MODULES.get(old) or MODULES.get(f"{old}.*") or moved_along


class _Finder(MetaPathFinder):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if (new := new_path(name)) and find_spec(new):
            return ModuleSpec(name, _Alias(new), is_package=f"{name}.*" in MODULES)
        if name in NAMES and (spec := PathFinder.find_spec(name, path)) and spec.loader:
            spec.loader = _WithOldNames(spec.loader)  # type: ignore[assignment]
            return spec
        return None


class _Alias(Loader):
    """The old path gives the very module of the new one, so classes and patches are shared."""

    def __init__(self, new: str) -> None:
        self._new = new

    def exec_module(self, module: ModuleType) -> None:
        _warn(module.__name__, self._new)
        # An old package stays an empty one. Its children would otherwise be set on the new one.
        if not hasattr(module, "__path__"):
            sys.modules[module.__name__] = import_module(self._new)


class _WithOldNames:
    """The usual loader, which also lets its module answer for the names that it had."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = partial(_by_old_name, module.__name__)
        self._loader.exec_module(module)


def _by_old_name(module: str, name: str) -> Any:
    if not (new := NAMES[module].get(name)):
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    new = new if ":" in new else f"{module}:{new}"
    _warn(f"{module}.{name}", new.replace(":", "."))
    return resolve_name(new)


def _warn(old: str, new: str) -> None:
    warnings.warn(f"{old} has moved to {new}", DeprecationWarning, stacklevel=3)


_FINDER = _Finder()
