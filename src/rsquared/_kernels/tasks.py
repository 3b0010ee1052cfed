"""Kernels written wholly in traced code, as numbered units of work that threads claim."""

import functools
import itertools
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol

from . import simd, system
from .arguments import View
from .compiling import Kernel, compile_kernel
from .simd import INDEX, Value, Variable, loop, when

# Python sees Ctrl-C only between calls, and a memory map may lie on a slow disk.
_CALL_MICROSECONDS = 100_000
# The first words of a plan. A task's own follow.
NEXT_UNIT, UNIT_COUNT, FLAGS, HEADER_WORDS = range(4)
VIEW_COUNT = 8
NO_MEMORY = 2**32  # a flag beyond those of any task


class Task(Hashable, Protocol):
    """What a kernel is specialised for, in a named tuple whose `repr` tells it from all others."""

    def plan_type(self) -> Any:
        """A named tuple of the integers that `run` needs, each typed `Any`, or of more such."""

    def run(self, unit: Value, plan: Any, views: tuple[View, ...]) -> Value | None:
        """Do one unit, and return any flags to raise."""


@functools.cache
def task_kernel(kind: type, task: Task) -> Kernel:
    """`kernel(plan, *views)`, to be repeated until the plan's next unit is past its last.

    `kind` is the task's type, without which tuples of equal fields would share a kernel.
    """
    return compile_kernel(_task, task)


def _task(
    task: Task, plan: View, a: View, b: View, c: View, d: View, e: View, f: View, g: View, h: View
) -> int:
    _run_units(task, plan, (a, b, c, d, e, f, g, h))
    return 1


def is_overdue(began: Value) -> Value:
    elapsed = system.microseconds() - began
    return (elapsed < 0) | (elapsed >= _CALL_MICROSECONDS)


@contextmanager
def working_space(size: Value, flags: Variable) -> Iterator[Value]:
    """The address of some bytes. If there are none, the body is skipped and a flag is raised."""
    memory = system.allocate(size)
    flags.set(flags.get() | flag_if(memory.equals(0), NO_MEMORY))
    with when(memory.differs(0)):
        yield memory
        system.free(memory)


def flag_if(condition: Value, flag: int) -> Value:
    return simd.any_lane(condition).cast("zext", INDEX) * flag


@simd.traced
def _run_units(task: Task, plan: View, views: tuple[View, ...]) -> None:
    def word(position: int) -> Value:
        return simd.load(plan.address + 8 * position, INDEX)

    def loaded(kind: Any) -> Any:
        if kind is Any:
            return word(next(positions))
        return kind(*map(loaded, kind.__annotations__.values()))

    positions = itertools.count(HEADER_WORDS)
    words = loaded(task.plan_type())
    began, done = system.microseconds(), Variable(simd.truth(False))
    for _ in loop(0, word(UNIT_COUNT), until=done):
        unit = system.atomic("add", plan.address + 8 * NEXT_UNIT, simd.index(1))
        with when(unit < word(UNIT_COUNT)):
            if (flags := task.run(unit, words, views)) is not None:
                system.atomic("or", plan.address + 8 * FLAGS, flags)
        done.set((unit >= word(UNIT_COUNT) - 1) | is_overdue(began))
