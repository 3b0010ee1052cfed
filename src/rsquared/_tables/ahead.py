"""Work on several batches at once, a little ahead of their use."""

import collections
import itertools
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

from .._engine.limits import get_num_threads


def mapped_ahead[Item, Mapped](
    function: Callable[[Item], Mapped], items: Iterable[Item]
) -> Iterator[Mapped]:
    """In order. One item alone is not worth a thread."""
    items, threads = iter(items), get_num_threads()
    first = list(itertools.islice(items, 2))
    if len(first) < 2 or threads == 1:
        yield from map(function, itertools.chain(first, items))
        return
    pool = ThreadPoolExecutor(threads, "rsquared")
    waiting = collections.deque(pool.submit(function, first.pop(0)) for _ in range(2))
    try:
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > threads + 1:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
