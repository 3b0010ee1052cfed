"""Find the shuffles in a Dask graph, and tell whether two of them give one order of rows."""

import collections
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from .._extras import require
from .._inputs.containers import is_dask_frame

# How the tasks begin that deal a frame's rows out: on disk, in tasks, peer to peer, and in joins.
_ON_DISK = "shuffle-partition-"
_SHUFFLES = (
    *(_ON_DISK, "group-taskshuffle-", "group-simpleshuffle-", "group-stage-"),
    *("shuffle-transfer-", "hash-join-transfer-", "inter-broadcastjoin-"),
)
_JOINS = ("blockwisemerge-", "hashjoinp2p-", "broadcastjoin-")

Order = frozenset[str]  # the shuffles that some rows have been through
_Digests = dict[Any, str]  # of each column of a partition, in the order of its rows


def name_of(key: Any) -> str:
    return str(key[0] if type(key) is tuple else key)


def shuffle_of(key: Any) -> str | None:
    return name if (name := name_of(key)).startswith(_SHUFFLES) else None


def tasks_of(data: Any) -> Iterator[tuple[Any, Any]]:
    """Those that stand ready. A frame's tasks are never in a layer that is still to be expanded."""
    if is_dask_frame(data):
        layers = [each.layer for each in data.expr.walk() if type(each).__name__ == "FromGraph"]
    else:
        layers = [each for each in data.dask.layers.values() if each.is_materialized()]
    return (item for layer in layers for item in layer.items())


def has_shuffle(array: Any) -> bool:
    return any(shuffle_of(key) for key, _ in tasks_of(array))


def _needs(graph: Any) -> dict[Any, set[Any]]:
    """What is persisted on a cluster would need itself."""
    needs, _ = require("dask.core", "dask").get_deps(graph)
    return {key: set(own) - {key} for key, own in needs.items()}


def orders_of(graph: Any, keys: list[Any]) -> list[Order]:
    """For each collection's keys."""
    return _inherited(graph, keys, lambda key: frozenset(filter(None, [shuffle_of(key)])))


def _inherited(graph: Any, keys: list[Any], own_order: Callable[[Any], Order]) -> list[Order]:
    if not any(map(own_order, graph)):
        return [frozenset()] * len(keys)
    core, needs, order_of = require("dask.core", "dask"), _needs(graph), dict[Any, Order]()
    for key in core.toposort(graph, needs):
        order_of[key] = own_order(key).union(*{order_of[each] for each in needs[key]})
    return [frozenset().union(*(order_of[x] for x in core.flatten(own))) for own in keys]


def have_one_shape(graph: Any, orders: Sequence[Order]) -> bool:
    """As copies of the same shuffles do, which `.values` gives each column."""
    sizes = collections.Counter(map(shuffle_of, graph))
    return len({tuple(sorted(sizes[each] for each in order)) for order in orders}) == 1


def in_sequence(graph: Mapping[Any, Any]) -> dict[Any, Any]:
    """The graph with the partitions of each shuffle on disk written in order, as others do."""
    tasks = dict(graph)
    for key, task in graph.items():
        if (shuffle_of(key) or "").startswith(_ON_DISK) and key[1]:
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
        if shuffle_of(key):
            for each in needs:
                if type(each) is tuple and not shuffle_of(each):
                    frames[each[0]].add(each)
        elif name_of(key).startswith(_JOINS):
            frames[key[0]].add(key)
    used = _inherited(graph, keys, lambda key: frozenset({name_of(key)} & frames.keys()))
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
