"""Put a call's Dask collections in one graph, in which their rows are sure to pair.

Dask optimises each collection for its own columns. Taken apart, two columns of one joined frame
each get a shuffle of their own, and with it an order of rows of their own.
"""

import collections
import functools
import uuid
from collections.abc import Sequence
from typing import Any

from .._extras import require
from .._inputs.blocks import Array
from .._inputs.containers import is_dask_frame
from .._inputs.group_labels import objects
from . import shuffles
from .persisted import persisted_orders_of


def blocks_in_one_graph(
    lazy: Sequence[Any], names: Sequence[str], *, beside_others: bool
) -> tuple[list[Array], Any]:
    """The delayed blocks of each collection; and a delayed check, if they pair only block by block.

    `beside_others` says that some argument is in memory, and so has an order of its own.
    """
    dask, graphs = require("dask", "dask"), require("dask.highlevelgraph", "dask")
    are_frames = all(map(is_dask_frame, lazy))
    graph, keys = _merged(lazy)
    orders = shuffles.orders_of(graph, keys)
    if are_frames and len(set(orders)) > 1:
        # A column may have got its own shuffle, if another argument needs the whole frame.
        plain = _merged(lazy, is_optimised=False)
        if len(set(plain_orders := shuffles.orders_of(*plain))) == 1:
            (graph, keys), orders = plain, plain_orders

    are_apart = any(orders) and (beside_others or len(set(orders)) > 1)
    may_be_copies = are_apart and not (beside_others or are_frames)
    may_be_copies = may_be_copies and shuffles.have_one_shape(graph, orders)
    if may_be_copies:
        graph = shuffles.in_sequence(shuffles.unfused(graph))
    earlier = persisted_orders_of(lazy)
    were_apart = len(set(earlier) - {None}) > 1
    layer = f"arguments-{uuid.uuid4().hex}"
    layers = graphs.HighLevelGraph.from_collections(layer, graph)
    delayed = functools.partial(require("dask.delayed", "dask").Delayed, dsk=layers, layer=layer)

    blocks = []
    for data, own_keys, name, order, before in zip(lazy, keys, names, orders, earlier, strict=True):
        parts = list(map(delayed, dask.core.flatten(own_keys)))
        if (order and are_apart and not may_be_copies) or (before and were_apart):
            if not getattr(data, "known_divisions", False):
                raise _unordered(name)
            parts = [dask.delayed(_with_unique_index)(part, name) for part in parts]
        blocks.append(objects(parts).reshape(_shape_of(own_keys)))
    if not may_be_copies:
        return blocks, None
    found, digests_of = shuffles.witnesses(graph, keys), dask.delayed(shuffles.digests_of)
    digests = {
        name: [digests_of(name, delayed(key)) for key in own]
        for name, own in collections.ChainMap(*found).items()
    }
    witnessed = [[digests[name] for name in each] for each in found]
    return blocks, dask.delayed(_check_copies)(witnessed, names[0])


def _shape_of(keys: Any) -> tuple[int, ...]:
    return (len(keys), *_shape_of(keys[0])) if type(keys) is list else ()


def _merged(lazy: Sequence[Any], *, is_optimised: bool = True) -> tuple[Any, list[Any]]:
    """One graph, optimised as `dask.compute` would, and each collection's keys in it."""
    base, graph, keys = require("dask.base", "dask"), {}, {}
    for are_frames in {is_dask_frame(each) for each in lazy}:
        alike = [each for each in lazy if is_dask_frame(each) == are_frames]
        # Fusing an array's tasks would hide its shuffles.
        may_fuse = are_frames or not any(map(shuffles.has_shuffle, alike))
        # The first comes twice, so that even one collection gives a list of keys for each.
        joint = base.collections_to_expr([*alike, alike[0]], may_fuse)
        joint = joint.optimize() if is_optimised else joint.lower_completely()
        graph.update(joint.__dask_graph__())
        keys[are_frames] = iter(
            joint.__dask_keys__() if are_frames else [x.__dask_keys__() for x in alike]
        )
    return graph, [next(keys[is_dask_frame(each)]) for each in lazy]


def _check_copies(witnessed: Any, name: str) -> None:
    if not shuffles.are_copies(witnessed):
        raise _unordered(name)


def _with_unique_index(part: Any, name: str) -> Any:
    """Sorted by its index, a partition has an order except among equal labels."""
    if not getattr(part, "index", part).is_unique:
        raise _unordered(name)
    return part


def _unordered(name: str) -> ValueError:
    return ValueError(
        f"{name} has been persisted or shuffled apart from the other arguments (by merge, shuffle, "
        "sort_values or set_index), so its rows may not pair with theirs. Take all arguments as "
        "columns of one Dask frame, joined by merge if need be, and persist only that frame"
    )
