"""Tasks: kernels that work in numbered units, which any number of threads may claim."""

import functools
import itertools
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple, Protocol

from .._codegen import simd, system
from .._codegen.compiling import Kernel, compile_kernel
from .._codegen.numba_internals import View
from .._codegen.simd import INDEX, Value, Variable, loop, when, where

# Python sees Ctrl-C only between calls, and a memory map may lie on a slow disk.
_CALL_MICROSECONDS = 100_000
# The first words of a call. The task's parameters follow.
NEXT_UNIT, UNIT_COUNT, FLAGS, HEADER_WORDS = range(4)
# The flags that units raise.
NOT_FINITE, BAD_WEIGHT, UNDERFLOW, NO_MEMORY, NO_LABEL = 1, 2, 4, 8, 16


class Views(NamedTuple):
    """A task's arrays, shaped `(outer, cell, row)` or broadcast to that. Nothing checks them."""

    true: Any = None
    pred: Any = None
    weight: Any = None
    true_side: Any = None  # a mask or offsets, as the input's encoding says
    pred_side: Any = None
    weight_side: Any = None
    before: Any = None
    after: Any = None  # what the task writes

    @property
    def inputs(self) -> tuple[Any, ...]:
        """All but the states."""
        return self[:-2]


NO_VIEWS = Views()


class Task(Hashable, Protocol):
    """What a kernel is specialised for, in a named tuple whose `repr` tells it from all others.

    One that also has `working_bytes(given, views)` gets so many on each thread, as `memory`.
    """

    def run(self, unit: Value, given: Any, views: Views, memory: Value) -> Value | None:
        """Do one unit, and return any flags to raise.

        `given` is annotated with a named tuple of integers, each typed `Any`, or of more such.
        """


@functools.lru_cache(maxsize=None, typed=True)
def task_kernel(task: Task) -> Kernel:
    """`kernel(words, *views)` returns the flags raised so far.

    It stops claiming units after 0.1 s, so repeat it until the next unit is past the last. With
    None for the words, it does one unit, whose parameters are all 0.
    """
    return compile_kernel(_task, task)


def _task(
    task: Task, words: View, a: View, b: View, c: View, d: View, e: View, f: View, g: View, h: View
) -> int:
    flags: int = _claim_units(task, words, (a, b, c, d, e, f, g, h))
    return flags


def flag_if(condition: Value, flag: int) -> Value:
    return simd.any_lane(condition).cast("zext", INDEX) * flag


def _filled(kind: Any, words: Iterator[Any]) -> Any:
    if kind is Any:
        return next(words)
    return kind(*(_filled(each, words) for each in kind.__annotations__.values()))


@simd.traced
def _claim_units(task: Task, words: View, arrays: tuple[View, ...]) -> Value:
    kind, positions = task.run.__annotations__["given"], itertools.count(HEADER_WORDS)
    _filled(kind, positions)
    own = simd.stack_words(count := next(positions))
    for position in range(count):
        simd.store(own + 8 * position, simd.index(int(position == UNIT_COUNT)))
    header = where(words.address.equals(0), own, words.address)
    units, *loaded = (
        simd.load(header + 8 * x, INDEX) for x in (UNIT_COUNT, *range(HEADER_WORDS, count))
    )
    given, views = _filled(kind, iter(loaded)), Views(*arrays)

    working_bytes = getattr(task, "working_bytes", None)
    memory = system.allocate(working_bytes(given, views) + 64) if working_bytes else simd.index(1)
    flags, began = Variable(flag_if(memory.equals(0), NO_MEMORY)), Variable(simd.index(0))
    with when(units > 1):
        began.set(system.microseconds())
    done = Variable(memory.equals(0))
    for _ in loop(0, units, until=done):
        unit = system.atomic("add", header + 8 * NEXT_UNIT, simd.index(1))
        with when(unit < units):
            if (raised := task.run(unit, given, views, (memory + 63) & -64)) is not None:
                flags.set(flags.get() | raised)
        done.set(unit >= units - 1)
        with when(~done.get()):
            elapsed = system.microseconds() - began.get()
            done.set((elapsed < 0) | (elapsed >= _CALL_MICROSECONDS))
    if working_bytes:
        system.free(memory)
    with when(flags.get().differs(0)):
        system.atomic("or", header + 8 * FLAGS, flags.get())
    return simd.load(header + 8 * FLAGS, INDEX)
