"""Run a task on several threads, with no GIL and no sleep between them.

Handing work to a Python thread and back costs 100 µs, the time to score a million rows. Here a
leader posts its kernel call on a board that helpers poll, and each makes the same call. The
leader returns only when all helpers have left it.

Numba's own `parallel=True` aborts the process on concurrent calls or after a fork, depending on
its threading layer.
"""

import contextlib
import ctypes
import functools
import os
import queue
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from .._codegen import simd, system
from .._codegen.compiling import Kernel, address_kernel, address_of, compile_kernel
from .._codegen.numba_internals import VIEW_STRUCT, View
from .._codegen.simd import INDEX, Value
from .._core.tasks import (
    FLAGS,
    NEXT_UNIT,
    NO_MEMORY,
    NO_VIEWS,
    UNIT_COUNT,
    Task,
    Views,
    task_kernel,
)
from .._inputs.blocks import Array
from .limits import get_num_threads

# Below this many values, waking a helper costs more than it saves a kernel that takes R²'s sums.
SHARED_FROM = 2**17
LATER = None

_TAKEN, _POSTED, _VISITORS = 0, 8, 16  # the words of a board
_FUNCTION, _SEATS, _ARGUMENTS = 0, 8, 16  # those of a posted call
_VIEW_COUNT, _VIEW_BYTES = 1 + len(Views._fields), 56
# About 0.2 ms: it bridges the tiles of a job and the calls of a hot loop.
_POLLS_BEFORE_SLEEP = 500


def run_task(
    task: Task, units: int, given: Any, views: Views = NO_VIEWS, *, shared: bool = True
) -> int:
    """Return the flags that the units raised. Arrays in `given` are passed as their addresses."""
    return launch(task_kernel(task), call_words(units, given), views, None if shared else 1)


def call_words(units: int, given: Any) -> Array:
    return np.array(_flattened(given, [0, units, 0]), np.int64)


class Call:
    """`run_task`, made ready but for the addresses that are `LATER` in `given`."""

    def __init__(self, task: Task, units: int, given: Any, *, shared: bool = True) -> None:
        words = _flattened(given, [0, units, 0])
        self._blanks = [at for at, word in enumerate(words) if word is LATER]
        self._words = np.array([word or 0 for word in words], np.int64)
        self._kernel, self._threads = task_kernel(task), None if shared else 1

    def run(self, views: Sequence[Any], *later: Array | int) -> int:
        words, address = self._words.copy(), address_kernel()
        for at, item in zip(self._blanks, later, strict=True):
            words[at] = item if type(item) is int else address(item)
        return launch(self._kernel, words, views, self._threads)


def _flattened(items: Any, words: list[int]) -> list[int]:
    """`words`, extended by nested tuples of integers and of arrays, which give their addresses."""
    for item in items:
        if type(item) is int:
            words.append(item)
        elif isinstance(item, tuple):
            _flattened(item, words)
        else:
            words.append(address_kernel()(item) if isinstance(item, np.ndarray) else item)
    return words


def launch(kernel: Kernel, words: Array, views: Sequence[Any], threads: int | None) -> int:
    """`run_task` for callers that keep its parts. It uses `words` up. None is for all threads."""
    units, flags = words.item(UNIT_COUNT), 0
    if units == 1:
        flags = kernel.call(words, *views)
    else:
        threads = min(units, threads or get_num_threads())
        while words.item(NEXT_UNIT) < units and not flags & NO_MEMORY:
            if threads > 1:
                team.run(kernel, threads, words, *views)
            else:
                kernel.call(words, *views)
            flags = words.item(FLAGS)
    if flags & NO_MEMORY:
        raise MemoryError("no memory for a kernel's working space")
    return flags


def aligned_zeros(words: int) -> Array:
    """Words that start on a pair of cache lines."""
    memory = np.zeros(words + 16)
    return memory[-address_of(memory) % 128 // 8 :][:words]


class _Team:
    """Daemon threads, started on demand and shared by all calls."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._board = np.zeros(3, np.int64)
        # Never freed, because a helper may still be polling it while the interpreter exits.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._board))
        self._alarms: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._lock, self._size = threading.Lock(), 0

    def run(self, kernel: Kernel, threads: int, *arguments: Any) -> None:
        """Make one kernel call on up to this many threads, the caller's among them."""
        lead, follow = _kernels()
        if self._size < threads - 1:
            self._grow(threads - 1, follow)
        for _ in range(threads - 1 - self._alarms.qsize()):
            self._alarms.put(None)
        lead.call(self._board, kernel.address, threads - 1, *arguments)

    def _grow(self, size: int, follow: Kernel) -> None:
        def serve() -> None:
            while True:
                self._alarms.get()
                follow.call(self._board)

        # If the system refuses another thread, those there are do the work.
        with self._lock, contextlib.suppress(RuntimeError):
            while self._size < size:
                threading.Thread(target=serve, name="rsquared", daemon=True).start()
                self._size += 1


team = _Team()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=team.reset)  # A child has none of the threads.


@functools.cache
def _kernels() -> tuple[Kernel, Kernel]:
    return compile_kernel(_lead), compile_kernel(_follow)


def _lead(
    _: None, board: View, function: int, helpers: int,
    a: View, b: View, c: View, d: View, e: View, f: View, g: View, h: View, i: View,
) -> None:  # fmt: skip
    call = _describe(function, helpers, (a, b, c, d, e, f, g, h, i))
    if _exchange(board.address + _TAKEN, 1):  # The helpers are with another leader.
        _make(call)
        return
    _exchange(board.address + _POSTED, call)
    _make(call)
    _exchange(board.address + _POSTED, 0)
    while _read(board.address + _VISITORS):
        _give_way()
    _exchange(board.address + _TAKEN, 0)


def _follow(_: None, board: View) -> None:
    """Join in the calls that are posted, until there are none for a while."""
    polls = 0
    while polls < _POLLS_BEFORE_SLEEP:
        polls += 1
        if _read(board.address + _POSTED):
            # Sign in and then look again: a call seen from here on lasts until we sign out.
            _add(board.address + _VISITORS, 1)
            call = _read(board.address + _POSTED)
            if call and _add(call + _SEATS, -1) > 0:
                polls = 0
                _make(call)
            _add(board.address + _VISITORS, -1)
        _give_way()


@simd.traced
def _describe(function: Value, helpers: Value, views: tuple[View, ...]) -> Value:
    """Write a call to the caller's stack, and return its address."""
    words = [function, helpers, *(x for y in views for x in (y.address, *y.shape, *y.strides))]
    call = simd.stack_words(len(words))
    for position, word in enumerate(words):
        simd.store(call + 8 * position, word)
    return call


@simd.traced
def _make(call: Value) -> Value:
    static = Value(ir.Constant(ir.IntType(8).as_pointer(), None))
    views = (
        simd.load(call + (_ARGUMENTS + x * _VIEW_BYTES), VIEW_STRUCT) for x in range(_VIEW_COUNT)
    )
    return simd.call_address(simd.load(call + _FUNCTION, INDEX), INDEX, static, *views)


_exchange = simd.traced(functools.partial(system.atomic, "xchg"))
_add = simd.traced(functools.partial(system.atomic, "add"))
_read = simd.traced(system.atomic_read)
_give_way = simd.traced(system.give_way)
