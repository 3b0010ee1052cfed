"""Tell which shuffles may lie behind Dask collections that were persisted apart.

A cluster remembers each task's past. Without one it is lost, so a persisted frame is taken to have
an order of its own, unless something proves otherwise.
"""

import collections
from collections.abc import Mapping, Sequence
from typing import Any

from .._inputs.containers import is_dask_frame
from .shuffles import Order, name_of, shuffle_of, tasks_of

# A task is named after its steps, or if they are many after the first, "fused" and the last.
_SOURCES, _MAY_JOIN = ("read-", "read_parquet-", "readparquet", "frompandas-"), ("fused", "merge")


def persisted_orders_of(lazy: Sequence[Any]) -> list[Order | None]:
    """The shuffles that `persist` may have run for each, or None where nothing tells."""
    held = list(map(_held_parts, lazy))
    if len(set(map(frozenset, held))) < 2:
        return [None] * len(lazy)
    parts = dict(collections.ChainMap(*held))
    are_labelled = all(is_dask_frame(each) and _has_labels(each._meta) for each in lazy)
    found = {name: _order_behind(name, parts, are_labelled) for name in parts}
    orders: list[Order | None] = []
    for data, names in zip(lazy, held, strict=True):
        order = frozenset().union(*(found[name] for name in names))
        # An array may well have been made from what a persisted frame computed.
        orders.append(order if order or is_dask_frame(data) else None)
    return orders


def _has_labels(part: Any) -> bool:
    index = getattr(part, "index", None)
    return index is not None and (index.name is not None or index.dtype.kind not in "iu")


def _may_join(name: str) -> bool:
    return any(each in name for each in _MAY_JOIN)


def _held_parts(data: Any) -> dict[str, Any]:
    """The first partition of each persisted frame, or of a join's values, that gives it rows."""
    parts: dict[str, dict[Any, Any]] = collections.defaultdict(dict)
    for key, task in tasks_of(data):
        kind, name = type(task).__name__, name_of(key)
        are_values = kind == "ndarray" and "-values-" in name and _may_join(name)
        if are_values or kind in ("Future", "DataFrame", "Series"):
            parts[name][key] = task
    # A lone partition beside other sources of rows is a table to look things up in.
    sources = (
        [x for x in data.expr.walk() if not x.dependencies()] if is_dask_frame(data) else parts
    )
    least = min(2, len(sources), data.npartitions)
    return {name: own[min(own)] for name, own in parts.items() if len(own) >= least}


def _order_behind(name: str, parts: Mapping[str, Any], are_labelled: bool) -> Order:
    if type(part := parts[name]).__name__ == "Future":
        part.exception()  # This waits, since the scheduler may not have heard of it yet.
        return frozenset(part.client.run_on_scheduler(_shuffles_behind, part.key))
    kin = [name]
    if (index := getattr(part, "index", None)) is not None:
        if are_labelled and _has_labels(part) and index.is_unique:
            return frozenset()  # The labels will be compared.
        # pandas hands a frame's index on to all that is computed from it row by row.
        kin = [each for each, other in parts.items() if index.is_(getattr(other, "index", None))]
    # A join with a small file also begins by reading, and gives two columns two orders.
    is_as_read = (x.startswith(_SOURCES) and not (len(parts) > 1 and _may_join(x)) for x in kin)
    return frozenset(() if any(is_as_read) else [min(kin)])


def _shuffles_behind(key: Any, dask_scheduler: Any) -> Order:
    def has_rows(task: Any) -> bool:
        """A lone task is a reduction, unless it is a shuffle's barrier."""
        return len(task.group) > 1 or "barrier" in name_of(task.key)

    tasks = latest = {dask_scheduler.tasks[key]}
    while latest := {x for task in latest for x in task.dependencies if has_rows(x)} - tasks:
        tasks |= latest
    return frozenset(filter(None, (shuffle_of(task.key) for task in tasks)))
