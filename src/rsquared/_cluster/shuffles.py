"""Find the shuffles in a Dask graph, and tell whether two of them give one order of rows."""

import collections
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from .._extras import require
from .._inputs.containers import Kind, kind_of

# How the tasks begin that deal a frame's rows out: on disk, in tasks, peer to peer, and in joins.
_ON_DISK = "shuffle-partition-"
_SHUFFLES = (
    *(_ON_DISK, "group-taskshuffle-", "group-simpleshuffle-", "group-stage-"),
    *("shuffle-transfer-", "hash-join-transfer-", "inter-broadcastjoin-"),
)
_JOINS = ("blockwisemerge-", "hashjoinp2p-", "broadcastjoin-")
# A task is named after its steps, unless they are many. These first ones read rows in their order.
_SOURCES, _HIDING = ("read-", "read_parquet-", "readparquet", "frompandas-"), ("fused", "merge")

Order = frozenset[str]  # the shuffles that some rows have been through
_Digests = dict[Any, str]  # of each column of a partition, in the order of its rows


def _name_of(key: Any) -> str:
    return str(key[0] if type(key) is tuple else key)


def _shuffle_of(key: Any) -> str | None:
    return name if (name := _name_of(key)).startswith(_SHUFFLES) else None


def _tasks_of(data: Any) -> Iterator[tuple[Any, Any]]:
    """Those that stand ready. A frame's tasks are never in a layer that is still to be expanded."""
    if kind_of(data) is Kind.DASK_FRAME:
        layers = [each.layer for each in data.expr.walk() if type(each).__name__ == "FromGraph"]
    else:
        layers = [each for each in data.dask.layers.values() if each.is_materialized()]
    return (item for layer in layers for item in layer.items())


def has_shuffle(array: Any) -> bool:
    return any(_shuffle_of(key) for key, _ in _tasks_of(array))


def _needs(graph: Any) -> dict[Any, set[Any]]:
    """What is persisted on a cluster would need itself."""
    needs, _ = require("dask.core", "dask").get_deps(graph)
    return {key: set(own) - {key} for key, own in needs.items()}


def orders_of(graph: Any, keys: list[Any]) -> list[Order]:
    """For each collection's keys."""
    return _inherited(graph, keys, lambda key: frozenset(filter(None, [_shuffle_of(key)])))


def persisted_orders_of(lazy: Sequence[Any]) -> list[Order | None]:
    """The shuffles that `persist` may have run for each, or None where no order can be wrong."""
    held = list(map(_held_parts, lazy))
    if len(set(map(frozenset, held))) < 2:
        return [None] * len(lazy)
    parts = dict(collections.ChainMap(*held))
    found = {name: _order_behind(name, parts) for name in parts}
    orders: list[Order | None] = []
    for data, names in zip(lazy, held, strict=True):
        order = frozenset().union(*(found[name] for name in names))
        # An array may well have been made from what a persisted frame computed.
        orders.append(order if order or kind_of(data) is Kind.DASK_FRAME else None)
    return orders


def _held_parts(data: Any) -> dict[str, Any]:
    """The first partition of each persisted frame, or of its values, that has the data's rows."""
    parts: dict[str, dict[Any, Any]] = collections.defaultdict(dict)
    for key, task in _tasks_of(data):
        kind, name = type(task).__name__, _name_of(key)
        if kind in ("Future", "DataFrame", "Series") or (kind == "ndarray" and "values-" in name):
            parts[name][key] = task
    # A lone partition beside many is a table to look things up in.
    least = min(2, data.npartitions)
    return {name: own[min(own)] for name, own in parts.items() if len(own) >= least}


def _order_behind(name: str, parts: Mapping[str, Any]) -> Order:
    """A cluster remembers it. Elsewhere the past is lost, so an order is its own unless proven."""
    if type(part := parts[name]).__name__ == "Future":
        part.exception()  # This waits, since the scheduler may not have heard of it yet.
        return frozenset(part.client.run_on_scheduler(_shuffles_behind, part.key))
    if _is_as_read(name):
        return frozenset()
    if (index := getattr(part, "index", None)) is None:
        return frozenset([name])
    if index.is_unique and (index.name is not None or index.dtype.kind not in "iu"):
        return frozenset()  # These are labels, and will be compared.
    # pandas hands a frame's index on to all that is computed from it row by row.
    kin = [each for each, other in parts.items() if index.is_(getattr(other, "index", None))]
    return frozenset(() if any(map(_is_as_read, kin)) else [min(kin)])


def _is_as_read(name: str) -> bool:
    return name.startswith(_SOURCES) and not any(each in name for each in _HIDING)


def _shuffles_behind(key: Any, dask_scheduler: Any) -> Order:
    def has_rows(task: Any) -> bool:
        """A lone task is a reduction, unless it is a shuffle's barrier."""
        return len(task.group) > 1 or "barrier" in _name_of(task.key)

    tasks = latest = {dask_scheduler.tasks[key]}
    while latest := {x for task in latest for x in task.dependencies if has_rows(x)} - tasks:
        tasks |= latest
    return frozenset(filter(None, (_shuffle_of(task.key) for task in tasks)))


def _inherited(graph: Any, keys: list[Any], own_order: Callable[[Any], Order]) -> list[Order]:
    if not any(map(own_order, graph)):
        return [frozenset()] * len(keys)
    core, needs, order_of = require("dask.core", "dask"), _needs(graph), dict[Any, Order]()
    for key in core.toposort(graph, needs):
        order_of[key] = own_order(key).union(*{order_of[each] for each in needs[key]})
    return [frozenset().union(*(order_of[x] for x in core.flatten(own))) for own in keys]


def have_one_shape(graph: Any, orders: Sequence[Order]) -> bool:
    """As copies of the same shuffles do, which `.values` gives each column."""
    sizes = collections.Counter(map(_shuffle_of, graph))
    return len({tuple(sorted(sizes[each] for each in order)) for order in orders}) == 1


def in_sequence(graph: Mapping[Any, Any]) -> dict[Any, Any]:
    """The graph with the partitions of each shuffle on disk written in order, as others do."""
    tasks = dict(graph)
    for key, task in graph.items():
        if (_shuffle_of(key) or "").startswith(_ON_DISK) and key[1]:
            tasks[key] = (_after, (key[0], key[1] - 1), *task)
    return tasks


def _after(_: Any, function: Any, *arguments: Any) -> Any:
    return function(*arguments)


def unfused(graph: Mapping[Any, Any]) -> dict[Any, Any]:
    """The graph with a key for each step of a frame's fused tasks, so that joins can be seen."""
    tasks = dict(graph)
    for key, task in graph.items():
        if getattr(getattr(task, "func", None), "__name__", "") == "_execute_subgraph":
            steps, last = task.args[:2]
            tasks |= {key: last} | unfused(steps)
    return tasks


def witnesses(graph: Any, keys: list[Any]) -> list[dict[str, list[Any]]]:
    """For each collection, the partitions of each frame that is dealt out or joined for it."""
    frames: dict[str, set[Any]] = collections.defaultdict(set)
    for key, needs in _needs(graph).items():
        if _shuffle_of(key):
            for each in needs:
                if type(each) is tuple and not _shuffle_of(each):
                    frames[each[0]].add(each)
        elif _name_of(key).startswith(_JOINS):
            frames[key[0]].add(key)
    used = _inherited(graph, keys, lambda key: frozenset({_name_of(key)} & frames.keys()))
    return [{name: sorted(frames[name], key=str) for name in names} for names in used]


def digests_of(name: str, part: Any) -> _Digests:
    """What was joined is told apart from what was dealt out, and has its keys or its index."""
    hashed = require("pandas.util", "dask").hash_pandas_object
    tokenize = require("dask.base", "dask").tokenize
    is_join = name.startswith(_JOINS)
    columns = [*part.items(), *[(None, part.index)] * is_join] if hasattr(part, "columns") else []
    return {
        (is_join, label): tokenize(hashed(column, index=False, categorize=False).to_numpy())
        for label, column in columns
    }


def are_copies(witnessed: Sequence[Sequence[list[_Digests]]]) -> bool:
    """Whether each witness of one collection has a twin among those of the others."""
    frames = [list(filter(any, each)) for each in witnessed]
    return all(
        any(_have_same_rows(a, b) for b in theirs)
        for ours, theirs in itertools.pairwise([*frames, frames[0]])
        for a in ours
    )


def _have_same_rows(a: list[_Digests], b: list[_Digests]) -> bool:
    """By the columns that both have, among which are the keys."""
    agree = [x[name] == y[name] for x, y in zip(a, b, strict=False) for name in x.keys() & y]
    return len(a) == len(b) and bool(agree) and all(agree)
