"""Run the units of a task on the team's threads."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._inputs.blocks import Array
from .._kernels.addresses import address_kernel
from .._kernels.compiling import Kernel
from .._kernels.tasks import FLAGS, NEXT_UNIT, NO_MEMORY, UNIT_COUNT, VIEW_COUNT, Task, task_kernel
from .limits import get_num_threads
from .pool import team

_NO_VIEWS = (None,) * VIEW_COUNT


def run(task: Task, units: int, plan: Any, *views: Array | None, shared: bool = True) -> int:
    """Return the flags that the units raised. Arrays in `plan` are passed as their addresses."""
    return launch(kernel_of(task), plan_words(units, plan), views, shared)


def kernel_of(task: Task) -> Kernel:
    kind: type = type(task)
    return task_kernel(kind, task)


def plan_words(units: int, plan: Any) -> Array:
    return np.array(_flattened(plan, [0, units, 0]), np.int64)


def launch(kernel: Kernel, words: Array, views: Sequence[Array | None], shared: bool) -> int:
    """`run` in its parts, for callers that keep them. It uses `words` up."""
    units, arrays = words.item(UNIT_COUNT), (*views, *_NO_VIEWS)[:VIEW_COUNT]
    threads = min(units, get_num_threads()) if shared and units > 1 else 1
    while words.item(NEXT_UNIT) < units:
        team.run(kernel, threads, words, *arrays)
    if (flags := int(words.item(FLAGS))) >= NO_MEMORY:
        raise no_working_space()
    return flags


def no_working_space() -> MemoryError:
    return MemoryError("no memory for a kernel's working space")


def _flattened(plan: Any, words: list[int]) -> list[int]:
    for item in plan:
        if type(item) is int:
            words.append(item)
        elif isinstance(item, np.ndarray):
            words.append(address_kernel()(item))
        elif isinstance(item, tuple):
            _flattened(item, words)
        else:
            words.append(item)
    return words


def aligned_zeros(words: int) -> Array:
    """Words that start on a pair of cache lines."""
    memory = np.zeros(words + 16)
    return memory[-address_kernel()(memory) % 128 // 8 :][:words]
