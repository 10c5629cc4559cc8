"""Python aborts if it ends while a daemon thread is inside torch."""

import os
import subprocess
import sys

import pytest

from tests.command import ROOT

ENDLESS_WORK = """
import threading, torch

begun, square = threading.Event(), torch.ones(300, 300)

def calculates(_):
    begun.set()
    while True:
        square @ square

def waits(_):
    begun.set()
    threading.Event().wait()
"""

LANE = """
import asyncio
from streamer.actions.session_thread import SessionThread
from streamer.settings import load_settings

async def main():
    SessionThread("studying", load_settings(), None).submit({work})
    begun.wait()

asyncio.run(main())
"""

UNCLOSED_TAGGER = """
from streamer import LiveTagger

LiveTagger()._fold = calculates
begun.wait()
"""

PROGRAMS = {
    "a session thread that calculates": LANE.format(work="calculates"),
    "a session thread that waits for good": LANE.format(work="waits"),
    "a tagger that was not closed": UNCLOSED_TAGGER,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_process_ends_with_its_own_status_whatever_our_threads_are_doing(site, name):
    ended = subprocess.run(
        [sys.executable, "-c", f"{ENDLESS_WORK}{PROGRAMS[name]}\nraise SystemExit(7)"],
        cwd=ROOT,
        env=os.environ | site.environment,
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert ended.returncode == 7, ended.stderr
    assert "Traceback" not in ended.stderr
