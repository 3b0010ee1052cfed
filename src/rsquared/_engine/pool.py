"""The helper threads.

Numba's own `parallel=True` aborts the process on concurrent calls or after a fork, depending on
its threading layer.
"""

import contextlib
import ctypes
import os
import queue
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from .._kernels.compiling import Kernel
from .._kernels.team import BOARD_WORDS, follow_kernel, lead_kernel


class _Team:
    """Daemon threads, started on demand and shared by all calls."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._board = np.zeros(BOARD_WORDS, np.int64)
        # Never freed, because a helper may still be polling it while the interpreter exits.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._board))
        self._alarms: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._size = 0

    def run(self, kernel: Kernel, threads: int, *arguments: Any) -> int:
        """Make one kernel call on up to this many threads, the caller's among them."""
        helpers = threads - 1
        if helpers < 1:
            return int(kernel.call(*arguments))
        if self._size < helpers:
            self._grow(helpers, follow_kernel())
        lead = lead_kernel()
        for _ in range(helpers - self._alarms.qsize()):
            self._alarms.put(None)
        return lead(self._board, kernel.address, helpers, *arguments)

    def _grow(self, size: int, follow: Callable[..., int]) -> None:
        def serve() -> None:
            while True:
                self._alarms.get()
                follow(self._board)

        # If the system refuses another thread, those there are do the work.
        with self._lock, contextlib.suppress(RuntimeError):
            while self._size < size:
                threading.Thread(target=serve, name="rsquared", daemon=True).start()
                self._size += 1


team = _Team()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=team.reset)  # A child has none of the threads.
