"""Old import paths and names."""

import pickle
import subprocess
import sys
import warnings
from importlib import import_module
from pkgutil import resolve_name

import pytest

from sin import moved
from tests.command import ROOT
from tests.released.stored import RELEASES

RELEASED = {
    path.split()[1]
    for release in RELEASES
    for path in release.read("surface.json")
    if path.startswith("python ")
}
OLD_PACKAGES = sorted(x.removesuffix(".*") for x in moved.MODULES if x.endswith(".*"))
OLD_MODULES = sorted({*filter(moved.new_path, RELEASED)} - {*OLD_PACKAGES})
OLD_NAMES = [(module, name) for module, names in moved.NAMES.items() for name in names]


@pytest.fixture(autouse=True)
def _as_if_never_imported():
    for name in [*filter(moved.new_path, sys.modules)]:
        del sys.modules[name]


def run(statement):
    """What it binds to `x`, and the warnings about moves that are attributed to its line."""
    scope = {}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        exec(compile(f"\n{statement}", "program.py", "exec"), scope)
    caught = [each for each in caught if "has moved" in str(each.message)]
    assert {(x.category, x.filename, x.lineno) for x in caught} <= {
        (DeprecationWarning, "program.py", 2)
    }
    return scope["x"], [str(each.message) for each in caught]


def test_the_table_holds_only_paths_that_were_released():
    assert {path.removesuffix(".*") for path in moved.MODULES} <= RELEASED


def test_an_old_path_gives_the_very_module_of_the_new_one_and_warns():
    for old in OLD_MODULES:
        module, said = run(f"import {old} as x")
        assert module is import_module(new := moved.new_path(old))
        assert module.__name__ == module.__spec__.name == new
        assert said[-1] == f"{old} has moved to {new}"


def test_an_old_package_warns_and_has_no_children_but_those_that_moved():
    for old in OLD_PACKAGES:
        assert run(f"import {old} as x")[1][-1] == f"{old} has moved to {moved.new_path(old)}"
        assert import_module(moved.new_path(old)).__path__
        with pytest.raises(ModuleNotFoundError, match=rf"{old}\.absent"):
            import_module(f"{old}.absent")


def test_a_module_can_be_imported_from_its_old_package():
    module, said = run("from sin.serving import multilabel as x")
    assert (module.__name__, len(said)) == ("sin.models.multilabel.model", 2)
    assert import_module("sin.models.multilabel").__name__ == "sin.models.multilabel"


def test_an_old_name_gives_the_very_object_of_the_new_one_and_warns():
    for module, old in OLD_NAMES:
        new = moved.NAMES[module][old]
        value, said = run(f"from {module} import {old} as x")
        assert value is resolve_name(new if ":" in new else f"{module}:{new}")
        assert said and all(line.startswith(f"{module}.{old} has moved to ") for line in said)
        assert not hasattr(import_module(module), "absent")


@pytest.mark.filterwarnings("ignore:.* has moved to :DeprecationWarning")
def test_a_pickle_that_names_an_old_class_loads():
    from sin.training.tasks import TrainingTask
    from streamer.ledger.verdicts import Verdict

    assert pickle.loads(b"csin.training.tasks\nTask\n.") is TrainingTask
    today = pickle.dumps(Verdict.YES, protocol=0)
    released = today.replace(b"streamer.ledger.verdicts", b"streamer.core.verdicts")
    assert released != today
    assert pickle.loads(released) is Verdict.YES


def test_a_new_process_is_warned_of_an_old_path_and_of_no_current_one(tmp_path):
    program = tmp_path / "program.py"
    program.write_text(
        "import streamer.core.names\n"
        "import pkgutil, sin, streamer, topics, warnings\n"
        "warnings.filterwarnings('error', '.* has moved to ')\n"
        "for package in sin, streamer, topics:\n"
        "    for each in pkgutil.walk_packages(package.__path__, package.__name__ + '.'):\n"
        "        __import__(each.name)\n"
    )
    # As `__main__`, whose deprecations Python shows by default.
    code = f"import runpy; runpy.run_path({str(program)!r}, run_name='__main__')"
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert f"{program}:1: DeprecationWarning: streamer.core.names has moved to" in done.stderr
