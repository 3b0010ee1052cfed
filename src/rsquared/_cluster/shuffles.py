"""Find the shuffles in a Dask graph, and tell whether two of them give one order of rows."""

import collections
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from .._extras import require

# How the tasks begin that deal a frame's rows out: on disk, in tasks, peer to peer, and in joins.
_ON_DISK = "shuffle-partition-"
_SHUFFLES = (
    *(_ON_DISK, "group-taskshuffle-", "group-simpleshuffle-", "group-stage-"),
    *("shuffle-transfer-", "hash-join-transfer-", "inter-broadcastjoin-"),
)

Order = frozenset[str]  # the shuffles that some rows have been through
_Input = tuple[str, str]  # a shuffle, and the name of some tasks that it reads
_Digests = dict[Any, str]  # of each column of a partition, in the order of its rows


def _shuffle_of(key: Any) -> str | None:
    name = key[0] if type(key) is tuple else key
    return name if type(name) is str and name.startswith(_SHUFFLES) else None


def has_shuffle(array: Any) -> bool:
    """A frame's tasks are never in a layer that is still to be expanded."""
    layers = (each for each in array.dask.layers.values() if each.is_materialized())
    return any(_shuffle_of(key) for layer in layers for key in layer)


def _needs(graph: Any) -> dict[Any, set[Any]]:
    """What is persisted on a cluster would need itself."""
    needs, _ = require("dask.core", "dask").get_deps(graph)
    return {key: set(own) - {key} for key, own in needs.items()}


def orders_of(graph: Any, keys: list[Any]) -> list[Order]:
    """For each collection's keys."""
    if not any(map(_shuffle_of, graph)):
        return [frozenset()] * len(keys)
    core, needs, order_of = require("dask.core", "dask"), _needs(graph), dict[Any, Order]()
    for key in core.toposort(graph, needs):
        own = frozenset(filter(None, [_shuffle_of(key)]))
        order_of[key] = own.union(*{order_of[each] for each in needs[key]})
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


def inputs_of_shuffles(graph: Any) -> dict[_Input, list[Any]]:
    """The keys of each one's partitions, in order."""
    inputs: dict[_Input, set[Any]] = collections.defaultdict(set)
    for key, needs in _needs(graph).items():
        if shuffle := _shuffle_of(key):
            for each in needs:
                if type(each) is tuple and not _shuffle_of(each):
                    inputs[shuffle, each[0]].add(each)
    return {name: sorted(own, key=str) for name, own in inputs.items()}


def digests_of(part: Any) -> _Digests:
    hashed = require("pandas.util", "dask").hash_pandas_object
    tokenize = require("dask.base", "dask").tokenize
    return {
        name: tokenize(hashed(column, index=False, categorize=False).to_numpy())
        for name, column in (part.items() if hasattr(part, "columns") else ())
    }


def are_copies(orders: Sequence[Order], inputs: Mapping[_Input, list[_Digests]]) -> bool:
    """Whether each frame that one order deals out has a twin in the others."""
    frames = [[x for (y, _), x in inputs.items() if y in order and any(x)] for order in orders]
    return all(
        any(_have_same_rows(a, b) for b in theirs)
        for ours, theirs in itertools.pairwise([*frames, frames[0]])
        for a in ours
    )


def _have_same_rows(a: list[_Digests], b: list[_Digests]) -> bool:
    """By the columns that both have, among which are the keys."""
    agree = [x[name] == y[name] for x, y in zip(a, b, strict=False) for name in x.keys() & y]
    return len(a) == len(b) and bool(agree) and all(agree)
