import gc
import os
import shutil

import pytest
from filelock import FileLock
from hypothesis import settings

from sin.models.loading import load_model
from streamer.processes import OBJECTS_A_COLLECTION
from tests import world

gc.set_threshold(OBJECTS_A_COLLECTION)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Files that train or build something. `make check` leaves them out.
SLOW = {
    *("test_evaluate", "test_exclusive", "test_kinds", "test_matching", "test_methods"),
    *("test_single_label", "test_training", "test_wheel"),
}


def pytest_configure(config):
    """Parallel processes fill the cores, and threads within them would only wait for each other."""
    if config.getoption("numprocesses", None):
        os.environ.setdefault("OMP_NUM_THREADS", "1")
        os.environ.setdefault("OMP_WAIT_POLICY", "passive")  # for a test that asks for more


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Long files go first, so that short ones fill the gaps and no process ends alone."""
    on_kafka = {item.path for item in items if "kafka_cache" in item.fixturenames}
    items.sort(key=lambda item: (item.path not in on_kafka, item.path.stem not in SLOW))
    for item in items:
        if item.path.stem in SLOW:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session", autouse=True)
def _no_outside_settings():
    """Keep a developer's own cluster and model out of the tests, but not their cache or data."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith("SIN_") and name not in ("SIN_HOME", "SIN_DATA"):
                patch.delenv(name)
        yield


@pytest.fixture
def float32(monkeypatch):
    """Have the encoders that the test loads compute in 32 bits."""
    monkeypatch.setenv("SIN_ARITHMETIC", "float32")


@pytest.fixture
def hasty():
    with world.hasty():
        yield


@pytest.fixture(scope="session")
def text_model():
    return load_model("builtin", "cpu")


def _trained_once(tmp_path_factory, name, train):
    """The first of a run's processes to ask trains the model, and each gets a copy of its own."""
    base = tmp_path_factory.getbasetemp()
    shared = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / f"trained-{name}"
    with FileLock(shared.with_suffix(".lock")):
        if not shared.exists():
            train().save(shared)
    return shutil.copytree(shared, tmp_path_factory.mktemp(name), dirs_exist_ok=True)


@pytest.fixture(scope="session")
def mgimn_folder(tmp_path_factory):
    return _trained_once(tmp_path_factory, "mgimn", world.train_mgimn)


@pytest.fixture(scope="session")
def feature_folder(tmp_path_factory):
    return _trained_once(tmp_path_factory, "model", world.train)


@pytest.fixture(scope="session")
def feature_model(feature_folder):
    return load_model(feature_folder, "cpu")
