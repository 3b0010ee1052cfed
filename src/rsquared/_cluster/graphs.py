"""Put a call's Dask collections in one graph, in which their rows are sure to pair.

Dask optimises each collection for its own columns. Taken apart, two columns of one joined frame
each get a shuffle of their own, and with it an order of rows of their own.
"""

import collections
import uuid
from collections.abc import Mapping, Sequence
from typing import Any

from .._extras import require
from .._inputs.blocks import Array
from .._inputs.containers import Kind, kind_of
from .._inputs.group_labels import objects

# How the tasks begin that deal a frame's rows out: on disk, in tasks, peer to peer, and in joins.
_ON_DISK = "shuffle-partition-"
_SHUFFLES = (
    *(_ON_DISK, "group-taskshuffle-", "group-simpleshuffle-", "group-stage-"),
    *("shuffle-transfer-", "hash-join-transfer-", "inter-broadcastjoin-"),
)

_Order = frozenset[str]  # the shuffles that some rows have been through


def is_dask_frame(data: Any) -> bool:
    return kind_of(data) is Kind.DASK_FRAME


def blocks_in_one_graph(
    lazy: Sequence[Any], names: Sequence[str], *, beside_others: bool
) -> tuple[list[Array], bool]:
    """The delayed blocks of each collection, and whether they may pair only block by block.

    `beside_others` says that some argument is in memory, and so has an order of its own.
    """
    dask, graphs = require("dask", "dask"), require("dask.highlevelgraph", "dask")
    graph, keys = _merged(lazy)
    orders, sizes = _orders(graph, keys)
    tests: list[Any] = [None] * len(lazy)
    is_fragile = False
    if any(orders) and (beside_others or len(set(orders)) > 1):
        shapes = {tuple(sorted(map(sizes.get, order))) for order in orders}
        is_fragile = len(shapes) == 1 and not (beside_others or all(map(is_dask_frame, lazy)))
        for at, (data, order) in enumerate(zip(lazy, orders, strict=True)):
            if order and not is_fragile:
                if not getattr(data, "known_divisions", False):
                    raise _unordered(names[at])
                tests[at] = dask.delayed(_with_unique_index)
        graph = _in_sequence(graph) if is_fragile else graph

    layer = f"arguments-{uuid.uuid4().hex}"
    graph = graphs.HighLevelGraph.from_collections(layer, graph)
    blocks, delayed = [], require("dask.delayed", "dask").Delayed
    for own_keys, name, test in zip(keys, names, tests, strict=True):
        parts = [delayed(key, graph, layer=layer) for key in dask.core.flatten(own_keys)]
        parts = parts if test is None else [test(part, name) for part in parts]
        blocks.append(objects(parts).reshape(_shape_of(own_keys)))
    return blocks, is_fragile


def _shape_of(keys: Any) -> tuple[int, ...]:
    return (len(keys), *_shape_of(keys[0])) if type(keys) is list else ()


def _merged(lazy: Sequence[Any]) -> tuple[Any, list[Any]]:
    """One graph, optimised as `dask.compute` would, and each collection's keys in it."""
    base, graph, keys = require("dask.base", "dask"), {}, {}
    for are_frames in {is_dask_frame(each) for each in lazy}:
        alike = [each for each in lazy if is_dask_frame(each) == are_frames]
        # Fusing an array's tasks would hide its shuffles.
        may_fuse = are_frames or not any(map(_has_shuffle, alike))
        # The first comes twice, so that even one collection gives a list of keys for each.
        joint = base.collections_to_expr([*alike, alike[0]], may_fuse).optimize()
        graph.update(joint.__dask_graph__())
        keys[are_frames] = iter(
            joint.__dask_keys__() if are_frames else [x.__dask_keys__() for x in alike]
        )
    return graph, [next(keys[is_dask_frame(each)]) for each in lazy]


def _shuffle_of(key: Any) -> str | None:
    name = key[0] if type(key) is tuple else key
    return name if type(name) is str and name.startswith(_SHUFFLES) else None


def _has_shuffle(array: Any) -> bool:
    """A frame's tasks are never in a layer that is still to be expanded."""
    layers = (each for each in array.dask.layers.values() if each.is_materialized())
    return any(_shuffle_of(key) for layer in layers for key in layer)


def _orders(graph: Any, keys: list[Any]) -> tuple[list[_Order], Any]:
    """Each collection's order, and the tasks in each shuffle."""
    if not (sizes := collections.Counter(filter(None, map(_shuffle_of, graph)))):
        return [frozenset()] * len(keys), sizes
    core, order_of = require("dask.core", "dask"), dict[Any, _Order]()
    needs, _ = core.get_deps(graph)
    for key in core.toposort(graph, needs):
        own = frozenset(filter(None, [_shuffle_of(key)]))
        order_of[key] = own.union(*{order_of[each] for each in needs[key]})
    return [frozenset().union(*(order_of[x] for x in core.flatten(own))) for own in keys], sizes


def _in_sequence(graph: Mapping[Any, Any]) -> dict[Any, Any]:
    """The graph with the partitions of each shuffle on disk written in order, as others do.

    `.values` leaves each column with a shuffle of its own, which then all give one order.
    """
    tasks = dict(graph)
    for key, task in graph.items():
        if (_shuffle_of(key) or "").startswith(_ON_DISK) and key[1]:
            tasks[key] = (_after, (key[0], key[1] - 1), *task)
    return tasks


def _after(_: Any, function: Any, *arguments: Any) -> Any:
    return function(*arguments)


def _with_unique_index(part: Any, name: str) -> Any:
    """Sorted by its index, a partition has an order except among equal labels."""
    if not getattr(part, "index", part).is_unique:
        raise _unordered(name)
    return part


def _unordered(name: str) -> ValueError:
    return ValueError(
        f"{name} has been shuffled apart from the other arguments (by merge, shuffle, sort_values "
        "or set_index), so its rows have no order that pairs with theirs. Take all arguments as "
        "columns of one Dask frame, joined by merge if need be"
    )
