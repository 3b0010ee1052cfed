"""Reduce Dask's delayed results in a tree."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from .._extras import require

_FAN_IN = 16


def tree(leaves: Sequence[Any], join: Callable[[Any, Any], Any]) -> Any:
    """The reduction of delayed results, in an order that no scheduler can change."""
    reduce = require("dask", "dask").delayed(functools.reduce)
    while len(leaves) > 1:
        starts = range(0, len(leaves), _FAN_IN)
        leaves = [reduce(join, list(leaves[start : start + _FAN_IN])) for start in starts]
    return leaves[0]


def reduce_on[Result](
    client: Any,
    leaves: Sequence[Any],
    join: Callable[[Result, Result], Result],
    sizes: Sequence[float],
    advance: Callable[[float], object],
) -> Result:
    """Compute the tree of some leaves, and report each one's size as it finishes."""
    # Small results stand in for the leaves, which a future would keep in the workers' memory.
    done = map(require("dask", "dask").delayed(id), leaves)
    total, *signals = client.compute([tree(leaves, join), *done])
    try:
        size_of = {signal.key: size for signal, size in zip(signals, sizes, strict=True)}
        for signal in require("distributed", "dask").as_completed(signals, loop=client.loop):
            if signal.status == "error":
                signal.result()
            advance(size_of[signal.key])
        result: Result = total.result()
    finally:
        client.cancel([total, *signals])
    return result
