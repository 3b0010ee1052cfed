"""Run the units of a task on the team's threads."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._inputs.blocks import Array
from .._kernels.addresses import address_kernel
from .._kernels.tasks import FLAGS, NEXT_UNIT, VIEW_COUNT, Task, task_kernel
from .pool import get_num_threads, team


def run(task: Task, units: int, plan: Any, *views: Array | None, shared: bool = True) -> int:
    """Return the flags that the units raised. Arrays in `plan` are passed as their addresses."""
    kind: type = type(task)
    kernel, threads = task_kernel(kind, task), min(units, get_num_threads()) if shared else 1
    words = np.array([0, units, 0, *_flattened(plan)], np.int64)
    arrays = (*views, *[None] * (VIEW_COUNT - len(views)))
    while words.item(NEXT_UNIT) < units:
        team.run(kernel, threads, words, *arrays)
    return int(words.item(FLAGS))


def _flattened(plan: Any) -> Iterator[int]:
    for item in plan:
        if isinstance(item, tuple):
            yield from _flattened(item)
        else:
            yield address_kernel()(item) if isinstance(item, np.ndarray) else item


def aligned_zeros(words: int) -> Array:
    """Words that start on a pair of cache lines."""
    memory = np.zeros(words + 16)
    return memory[-address_kernel()(memory) % 128 // 8 :][:words]
