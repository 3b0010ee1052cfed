"""Dask arrays and frames: a tally for each chunk, where it lies, and a tree that pools them."""

import bisect
import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._extras import require
from .._inputs.job import MODEL, ROW, Job, checked_integer, prepare
from .._inputs.sources import Source
from .._inputs.traits import offers
from .reduction import tree
from .tally import Tally, pooled, side_by_side, tally_of


def is_dask(data: Any) -> bool:
    """xarray has the same methods, but is read in slices like any other store."""
    if data is None or type(data) is np.ndarray:
        return False
    if isinstance(data, Mapping):
        return any(map(is_dask, {type(each): each for each in data.values()}.values()))
    return offers(data, "__dask_graph__") and hasattr(data, "_meta")


class _Chunks(NamedTuple):
    """One argument, or some of its models, cut along its rows."""

    parts: Sequence[Any]  # delayed, or else in memory
    lengths: Sequence[float]  # NaN where Dask does not know
    row_axis: int


def _is_dask_frame(data: Any) -> bool:
    return offers(data, "map_partitions")


def _rows_of(data: Any, axis: int, start: int, stop: int) -> Any:
    index = (*[slice(None)] * axis, slice(start, stop))
    return getattr(data, "iloc", data)[index if axis else index[0]]


def _chunks(data: Any, row_axis: int, model_axis: int | None = None) -> list[_Chunks]:
    """One for each chunk of models."""
    if not is_dask(data):
        data = np.asarray(data, object) if row_axis and not hasattr(data, "shape") else data
        return [_Chunks([data], [data.shape[row_axis] if row_axis else len(data)], row_axis)]
    if _is_dask_frame(data):
        return [_Chunks(data.to_delayed(), [math.nan] * data.npartitions, row_axis)]
    whole = {axis: -1 for axis in range(data.ndim) if axis not in (row_axis, model_axis)}
    blocks = np.moveaxis(data.rechunk(whole).to_delayed(), row_axis, -1)
    columns = blocks.reshape(-1, blocks.shape[-1])
    return [_Chunks(list(column), data.chunks[row_axis], row_axis) for column in columns]


def _stand_in(data: Any, rows: int) -> Any:
    """Something of the same shape and labels, that holds nothing."""
    if isinstance(data, Mapping):
        return {name: _stand_in(each, rows) for name, each in data.items()}
    if not is_dask(data):
        return data
    shape = (math.nan, *data._meta.shape[1:]) if _is_dask_frame(data) else data.shape
    source = Source()
    source.shape = tuple(rows if math.isnan(length) else int(length) for length in shape)
    source.strides = (0,) * len(shape)
    if _is_dask_frame(data) and len(shape) == 2:
        source.labels = {1: data.columns}
    return source


class Distributed:
    """The arguments of one call, of which some are Dask collections."""

    def __init__(self, true: Any, pred: Any, weight: Any, model_axis: int | None) -> None:
        self._arguments = true, pred, weight
        self._model_axis = checked_integer(model_axis, "model_axis")
        self.job = self._outline()

    def _outline(self) -> Job:
        """Check all that the shapes allow. If the rows are not known, each chunk checks its own."""
        true, pred, weight = self._arguments
        first = next(iter(pred.values())) if isinstance(pred, Mapping) and pred else pred
        known = [
            each.shape[0] if is_dask(each) else len(each)
            for each in (true, weight)
            if each is not None and not _is_dask_frame(each)
        ]
        if not _is_dask_frame(first) and np.ndim(first):
            is_second = (
                first is pred
                and self._model_axis is not None
                and self._model_axis % np.ndim(first) == 0
            )
            known.append(np.shape(first)[is_second])
        rows = next((each for each in known if not math.isnan(each)), 1)
        true, pred, weight = (_stand_in(each, rows) for each in self._arguments)
        return prepare(true, pred, weight, self._model_axis)

    def tally(self, groups: Any, nan_policy: str, full: bool) -> Tally:
        dask, (true, pred, weight) = require("dask", "dask"), self._arguments
        axes, names = self.job.operands[1].axes, self.job.layout.model_names
        axis, widths = None, [1] * self.job.shape[MODEL]
        if isinstance(pred, Mapping):
            models = [chunks for each in pred.values() for chunks in _chunks(each, 0)]
        else:
            axis = axes.index(MODEL) if MODEL in axes else None
            if axis == 0 and _is_dask_frame(pred):
                raise ValueError("the models of a Dask frame are its columns, so pass model_axis=1")
            models = _chunks(pred, axes.index(ROW), axis)
            widths = pred.chunks[axis] if len(models) > 1 else [len(widths)]
        shared = [None if each is None else _chunks(each, 0)[0] for each in (true, weight, groups)]
        starts, aligned = _aligned([*filter(None, shared), *models])
        trues, weights, labels = (
            aligned.pop(0) if each else [None] * len(starts) for each in shared
        )

        columns, edges = [], [0, *itertools.accumulate(widths)]
        for (first, stop), preds in zip(itertools.pairwise(edges), aligned, strict=True):
            own_names = (
                tuple((names or range(stop))[first:stop]) if self.job.layout.has_models else None
            )
            score = dask.delayed(_Chunk(axis, own_names, nan_policy, full).tally)
            leaves = list(map(score, trues, preds, weights, labels, starts))
            columns.append(tree(leaves, functools.partial(pooled, nan_policy=nan_policy)))
        tally = side_by_side(dask.compute(*columns))
        return Tally(tally.states, self.job.layout._replace(groups=tally.layout.groups))


class _Chunk(NamedTuple):
    model_axis: int | None
    model_names: tuple[Any, ...] | None
    nan_policy: str
    full: bool

    def tally(self, true: Any, pred: Any, weight: Any, groups: Any, start: int | str) -> Tally:
        try:
            job = prepare(true, pred, weight, self.model_axis)
            layout = job.layout._replace(
                has_models=self.model_names is not None, model_names=self.model_names
            )
            rows = range(start, start + job.shape[ROW]) if isinstance(start, int) else None
            return tally_of(
                job._replace(layout=layout, row_numbers=rows), groups, self.nan_policy, self.full
            )
        except ValueError as error:
            raise error if isinstance(start, int) else ValueError(f"{start}: {error}") from None


def _aligned(arguments: list[_Chunks]) -> tuple[list[Any], list[list[Any]]]:
    """Where each common range of rows starts, and every argument's delayed part for each."""
    dask = require("dask", "dask")
    counts = {len(each.parts) for each in arguments}
    if len(counts) == 1 and all(math.isnan(x) for each in arguments for x in each.lengths):
        return [f"partition {x}" for x in range(counts.pop())], [list(x.parts) for x in arguments]

    def length(each: _Chunks, part: Any, known: float) -> Any:
        return dask.delayed(np.shape)(part)[each.row_axis] if math.isnan(known) else known

    lengths = dask.compute(
        *([length(each, *pair) for pair in zip(*each[:2], strict=True)] for each in arguments)
    )
    edges = [[0, *itertools.accumulate(each)] for each in lengths]
    if len(totals := sorted({each[-1] for each in edges})) > 1:
        raise ValueError(f"all arguments must have the same rows, not {totals[0]} and {totals[-1]}")
    spans = list(itertools.pairwise(sorted(set(itertools.chain(*edges))))) or [(0, 0)]

    def cut(each: _Chunks, own: list[int], start: int, stop: int) -> Any:
        number = min(bisect.bisect_right(own, start), len(each.parts)) - 1
        part, span = each.parts[number], (each.row_axis, start - own[number], stop - own[number])
        if not isinstance(part, require("dask.delayed", "dask").Delayed):
            return dask.delayed(_rows_of(part, *span), traverse=False, pure=False)
        return (
            part
            if own[number : number + 2] == [start, stop]
            else dask.delayed(_rows_of)(part, *span)
        )

    parts = [[cut(*pair, *span) for span in spans] for pair in zip(arguments, edges, strict=True)]
    return [start for start, _ in spans], parts
