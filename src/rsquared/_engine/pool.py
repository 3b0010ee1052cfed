"""Threads for kernels that release the GIL.

Numba's own `parallel=True` aborts the process on concurrent calls or after a fork, depending on
its threading layer. `concurrent.futures` refuses work once the interpreter starts to exit, and
would make a caller wait for helpers that are busy with other calls.
"""

import contextlib
import itertools
import operator
import os
import queue
import threading
import time
from collections.abc import Callable

import numba

_limit: int | None = None


def set_num_threads(count: int | None) -> None:
    """Limit the threads that one call uses, the caller's included. None restores the default.

    The limit holds for the whole process. Results have the same bits at any limit.
    """
    global _limit
    if count is not None:
        if isinstance(count, bool) or not hasattr(count, "__index__"):
            raise TypeError(f"the number of threads must be an integer or None, not {count!r}")
        if (count := operator.index(count)) < 1:
            raise ValueError(f"the number of threads must be at least 1, not {count}")
    _limit = count


def get_num_threads() -> int:
    """The most threads that one call uses.

    By default that is the number of cores this process may run on, or `NUMBA_NUM_THREADS` if
    that is lower.
    """
    if _limit is not None:
        return _limit
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, min(cores or 1, int(numba.config.NUMBA_NUM_THREADS)))


class _Helpers:
    """Daemon threads, started on demand and shared by all calls."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._requests: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._started = 0

    def ask(self, request: Callable[[], None], count: int) -> None:
        # If the system refuses another thread, those there are do the work.
        with self._lock, contextlib.suppress(RuntimeError):
            while self._started < count:
                threading.Thread(target=self._serve, name="rsquared", daemon=True).start()
                self._started += 1
        for _ in range(min(count, self._started)):
            self._requests.put(request)

    def _serve(self) -> None:
        while True:
            self._requests.get()()


_helpers = _Helpers()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_helpers.reset)  # A child has none of the threads.

Finish = Callable[[], None] | None


class _Run:
    """The tasks of one call, which the caller and any free helpers claim one by one."""

    def __init__(self, task: Callable[[int], Finish], count: int, threads: int) -> None:
        self.task: Callable[[int], Finish] | None = task
        self.errors: list[BaseException] = []
        self.busy: list[threading.Lock] = []  # one for each helper, held while it works
        self._count, self._lead = count, 4 * threads
        self._tickets = itertools.count()
        self._waiting: dict[int, Finish] = {}
        self._finished = 0
        self._lock = threading.Lock()

    def work(self) -> None:
        while task := self.task:
            with self._lock:
                number = next(self._tickets)
            if number >= self._count:
                return
            # Results wait for their turn, so a stalled thread must hold the others back.
            while number > self._finished + self._lead:
                if self.task is None:
                    return
                time.sleep(1e-4)
            self._waiting[number] = task(number)
            with self._lock:
                while self._finished in self._waiting:
                    if finish := self._waiting.pop(self._finished):
                        finish()
                    self._finished += 1

    def help(self) -> None:
        with (lock := threading.Lock()):
            self.busy.append(lock)
            try:
                self.work()
            except BaseException as error:
                self.errors.append(error)
                self.task = None


def run_in_order(task: Callable[[int], Finish], count: int, threads: int) -> None:
    """Run `task(0)` to `task(count - 1)` in parallel, and what each returns strictly in order.

    Ctrl-C or an error in any thread stops all of them after their current task.
    """
    threads = min(threads, count)
    run = _Run(task, count, threads)
    try:
        _helpers.ask(run.help, threads - 1)
        run.work()
        _wait_for_helpers(run)
    finally:
        run.task = None  # Also lets go of the input, as a request may stay queued for a while.
        _wait_for_helpers(run)
    if run.errors:
        raise run.errors[0]


def _wait_for_helpers(run: _Run) -> None:
    for lock in run.busy:
        with lock:
            pass
