"""Score each box of a space, here or where Dask holds it, and put the states together."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .._cluster.collections import is_dask
from .._cluster.reduction import tree
from .._engine.tally import Tally, check_size, on_same_groups, pooled
from .._extras import require
from .._inputs.containers import Kind, kind_of
from .._inputs.grid import Over
from .._inputs.job import Arguments, Job, Layout
from .._inputs.sources import Index
from .boxes import BoxReader, block_of, edges_of
from .space import Space, space_of


def tally_over(arguments: Arguments, over: Over, read: Callable[[Job], Tally]) -> Tally:
    space, policy = space_of(arguments, over), arguments.nan_policy
    layout, groups = space.layout, arguments.groups
    check_size(
        1, space.shape[0], math.prod(space.shape[1 + space.reduced :]), layout.metrics.fields
    )
    groups = np.asarray(groups) if kind_of(groups) in (Kind.XARRAY, Kind.DASK_ARRAY) else groups
    reader = BoxReader(
        read,
        arguments._replace(true=None, pred=None, weight=None, groups=None),
        (None, *space.dims[1:]),
        space.reduced,
        [each.axes for each in space.fields],
        space.weight is not None,
        (layout.model_names or range(space.shape[0])) if layout.has_models else None,
    )
    join = functools.partial(pooled, nan_policy=policy)
    keep_models = policy == "common" or space.is_mapping
    reduce: Callable[[Any], Any]
    if any(is_dask(each.data) for each in space.fields):
        dask = require("dask", "dask")
        edges, chunks = _unified(space, keep_models)
        leaf, reduce = dask.delayed(reader.tally), functools.partial(tree, join=join)
    else:
        dask, edges, chunks = None, edges_of(space, keep_models), {}
        leaf, reduce = reader.tally, functools.partial(functools.reduce, join)

    def leaves(places: list[range]) -> Iterator[Any]:
        for place in itertools.product(*places):
            box = _box(edges, place)
            parts = (
                chunks[at][tuple(0 if x is None else place[x] for x in each.axes)]
                if at in chunks
                else block_of(each, box)
                for at, each in enumerate(space.fields)
            )
            yield leaf(box, None if groups is None else groups[box[1]], *parts)

    counts, cut = [range(len(each) - 1) for each in edges], 1 + space.reduced
    results = list(itertools.product(counts[0], *counts[cut:]))
    runs = (
        leaves(
            [range(x, x + 1) for x in own[:1]] + counts[1:cut] + [range(x, x + 1) for x in own[1:]]
        )
        for own in results
    )
    tallies = dask.compute(*(reduce(list(x)) for x in runs)) if dask else [reduce(x) for x in runs]
    boxes = [_box([edges[0], *edges[cut:]], each) for each in results]
    return _assembled(on_same_groups(tallies), boxes, (space.shape[0], *space.shape[cut:]), layout)


def _box(edges: list[list[int]], place: tuple[int, ...]) -> Index:
    return tuple(slice(own[at], own[at + 1]) for own, at in zip(edges, place, strict=True))


def _unified(space: Space, keep_models: bool) -> tuple[list[list[int]], dict[int, Any]]:
    """Edges at every chunk's, and each Dask array's delayed chunks, by its field's position."""
    arrays = {
        at: each.data.data if kind_of(each.data) is Kind.XARRAY else each.data
        for at, each in enumerate(space.fields)
        if is_dask(each.data)
    }
    cuts = [{0} for _ in space.shape]
    for at, array in arrays.items():
        for axis, lengths in zip(space.fields[at].axes, array.chunks, strict=True):
            if axis or (axis == 0 and not keep_models):
                cuts[axis].update(itertools.accumulate(lengths[:-1]))
    edges = [[0, *sorted(x - {0, end}), end] for x, end in zip(cuts, space.shape, strict=True)]
    for at, array in arrays.items():
        axes = space.fields[at].axes
        arrays[at] = array.rechunk(
            [(1,) if x is None else tuple(np.diff(edges[x]).tolist()) for x in axes]
        )
    return edges, {at: array.to_delayed() for at, array in arrays.items()}


def _assembled(
    tallies: list[Tally], boxes: list[Index], shape: tuple[int, ...], layout: Layout
) -> Tally:
    states, lead = tallies[0].states, tallies[0].states.shape[:-2]
    if len(tallies) > 1:
        states = np.empty((*lead, *shape))
        for box, tally in zip(boxes, tallies, strict=True):
            place = states[(slice(None),) * len(lead) + box]
            place[...] = tally.states.reshape(place.shape)
    states = states.reshape(*lead, shape[0], math.prod(shape[1:]))
    return Tally(states, layout._replace(groups=tallies[0].layout.groups))
