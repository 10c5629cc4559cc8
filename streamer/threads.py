"""Threads that neither keep the process from ending nor crash it as it ends.

Python kills a daemon thread when it next takes the interpreter's lock. Inside torch, that aborts
the process. So these threads are told to leave just before, wherever they are in their work.
"""

import atexit
import ctypes
import threading
import time
from collections.abc import Callable
from weakref import WeakSet

_LEAVE_WITHIN = 5.0  # seconds: more than a call of torch takes. One that only waits is safe to kill


class Daemon(threading.Thread):
    """Starts at once. The end of the process waits for it only while it is `busy`."""

    def __init__(
        self, name: str, work: Callable[[], None], busy: Callable[[], bool] = lambda: True
    ) -> None:
        super().__init__(target=work, name=name, daemon=True)
        self.busy = busy
        _started.add(self)
        self.start()


_started: WeakSet[Daemon] = WeakSet()


@atexit.register
def _dismiss() -> None:
    busy = [thread for thread in _started if thread.is_alive() and thread.busy()]
    for thread in busy:
        assert thread.ident
        ctypes.pythonapi.PyThreadState_SetAsyncExc(
            ctypes.c_ulong(thread.ident), ctypes.py_object(SystemExit)
        )
    deadline = time.monotonic() + _LEAVE_WITHIN
    for thread in busy:
        thread.join(max(deadline - time.monotonic(), 0))
