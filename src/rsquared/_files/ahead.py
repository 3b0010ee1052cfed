"""Decode on all cores, a little ahead of the scoring."""

import collections
import itertools
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from .._engine.limits import get_num_threads

Item = TypeVar("Item")
Decoded = TypeVar("Decoded")


def decoded_ahead(decode: Callable[[Item], Decoded], items: Iterable[Item]) -> Iterator[Decoded]:
    """In order. One item alone is not worth a thread."""
    items, threads = iter(items), get_num_threads()
    first = list(itertools.islice(items, 2))
    if len(first) < 2 or threads == 1:
        yield from map(decode, itertools.chain(first, items))
        return
    pool = ThreadPoolExecutor(threads, "rsquared")
    waiting = collections.deque(pool.submit(decode, first.pop(0)) for _ in range(2))
    try:
        for item in items:
            waiting.append(pool.submit(decode, item))
            if len(waiting) > threads + 1:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
