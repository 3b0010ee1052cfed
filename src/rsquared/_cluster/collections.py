"""Read each chunk of some Dask collections where it lies, and reduce the results in a tree."""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._core.reading import ROW
from .._core.variant import Inputs
from .._extras import require
from .._inputs.adapters import as_source, stack
from .._inputs.containers import Kind, is_dask_frame, kind_of, labels_along
from .._inputs.job import MODEL, Arguments, Job, checked_integer, prepare
from .._inputs.labels import check_surveys, survey
from .._inputs.sources import Joined, Source
from .alignment import Chunks, UnequalPartsError, aligned, paired
from .graphs import blocks_in_one_graph
from .reduction import tree


def is_dask(data: Any) -> bool:
    """Whether it is a Dask collection, or holds one."""
    if data is None or type(data) is np.ndarray:
        return False
    if (kind := kind_of(data)) is Kind.MAPPING or kind is Kind.SEQUENCE:
        items = data.values() if kind is Kind.MAPPING else data
        if not (items and hasattr(type(next(iter(items))), "__len__")):
            return False
        kinds = set(map(type, items)) - {list, tuple, np.ndarray}
        return any(is_dask(next(x for x in items if type(x) is each)) for each in kinds)
    if kind is Kind.XARRAY:  # Asking for chunks takes 10 µs.
        return type(getattr(data.variable, "_data", None)) is not np.ndarray and bool(data.chunks)
    return kind is Kind.DASK_FRAME or kind is Kind.DASK_ARRAY


def _stand_in(data: Any, name: str, rows: int) -> Any:
    """Something of the same shape and labels, that holds nothing."""
    if isinstance(data, Mapping):
        return {key: _stand_in(each, name, rows) for key, each in data.items()}
    if not is_dask(data):
        return data
    if isinstance(data, list | tuple):
        return stack([_stand_in(x, name, rows) for x in data], range(len(data)), name, axis=0)
    if kind_of(data) is Kind.XARRAY:
        return as_source(data, name)
    shape = (math.nan, *data._meta.shape[1:]) if is_dask_frame(data) else data.shape
    source = Source()
    source.shape = tuple(rows if math.isnan(length) else int(length) for length in shape)
    source.strides = (0,) * len(shape)
    if is_dask_frame(data) and len(shape) == 2:
        source.labels = {1: data.columns}
    return source


class _Column(NamedTuple):
    """An argument, or one model of a mapping."""

    name: str
    data: Any
    row_axis: int = 0
    model_axis: int | None = None

    def lazy(self, is_split: bool) -> Any:
        """Its Dask collection, with whole rows in each chunk unless it may be split by model."""
        data = self.data.data if kind_of(self.data) is Kind.XARRAY else self.data
        if is_dask_frame(data):
            return data
        kept = (self.row_axis, self.model_axis if is_split else None)
        chunks: dict[int, Any] = {
            x: -1 for x in range(data.ndim) if x not in kept and data.numblocks[x] > 1
        }
        if self.model_axis in chunks and not math.isnan(data.shape[self.row_axis]):
            chunks[self.row_axis] = "auto"  # Else one task might hold all the data.
        if is_split and self.model_axis is not None:
            chunks[self.model_axis] = tuple(filter(None, data.chunks[self.model_axis]))
        return data.rechunk(chunks)


class _Span(NamedTuple):
    """How to make a job of the parts of one range of rows."""

    options: Arguments  # without the data
    model_names: tuple[Any, ...] | None
    is_list: bool  # the predictions are a part for each model

    def job(self, start: int | str, true: Any, weight: Any, groups: Any, *preds: Any) -> Job:
        pred = dict(zip(self.model_names or (), preds, strict=True)) if self.is_list else preds[0]
        given = self.options._replace(true=true, pred=pred, weight=weight, groups=groups)
        lengths = {len(each) for each in (true, weight, groups) if each is not None}
        axis = int(self.options.model_axis in (0, -np.ndim(preds[0])) and not self.is_list)
        if isinstance(start, str) and len(lengths | {x.shape[axis] for x in preds}) > 1:
            raise UnequalPartsError
        job = prepare(given, check_rows=False)
        rows = range(start, start + job.shape[ROW]) if isinstance(start, int) else None
        return job._replace(
            layout=job.layout._replace(model_names=self.model_names), row_numbers=rows
        )

    def read[Result](self, read: Callable[[Job], Result], start: int | str, *parts: Any) -> Result:
        try:
            return read(self.job(start, *parts))
        except ValueError as error:
            raise error if isinstance(start, int) else ValueError(f"{start}: {error}") from None


class Distributed:
    """The arguments of one call, of which some are Dask collections."""

    def __init__(self, arguments: Arguments) -> None:
        true, pred, weight, groups, axis, *_, names = arguments
        axis = 0 if isinstance(pred, Mapping) else checked_integer(axis, "model_axis")
        self._options = arguments._replace(true=None, pred=None, weight=None, groups=None)
        shared = zip((names[0], names[2], "groups"), (true, weight, groups), strict=True)
        self._shared = list(itertools.starmap(_Column, shared))
        self._is_list = isinstance(pred, Mapping | list | tuple) and axis == 0 and is_dask(pred)
        self._is_list |= isinstance(pred, Mapping)
        if self._is_list:
            items = pred.items() if isinstance(pred, Mapping) else enumerate(pred)
            self._models = [_Column(f"{names[1]}[{key!r}]", each) for key, each in items]
        else:
            axis = axis if axis is None else axis % max(1, np.ndim(pred))
            self._models = [_Column(names[1], pred, int(axis == 0), axis)]
        self._given = [each for each in (*self._shared, *self._models) if each.data is not None]
        for name, data, _, own_axis in self._given:
            if isinstance(data, list | tuple) and is_dask(data):
                raise TypeError(f"{name} is a list of Dask collections; stack them into one")
            if own_axis == 0 and is_dask_frame(data):
                raise ValueError("the models of a Dask frame are its columns, so pass model_axis=1")

        # All that the shapes allow is checked now. If the rows are not known, each chunk is.
        known = (_row_count(x.data, x.row_axis) for x in self._given if x.name != "groups")
        rows = next((each for each in known if not math.isnan(each)), 1)
        true, pred, weight = map(
            _stand_in, (true, pred, weight), names, [int(rows)] * 3, strict=True
        )
        groups = None if is_dask(groups) and kind_of(groups) is not Kind.XARRAY else groups
        self.outline = prepare(
            arguments._replace(true=true, pred=pred, weight=weight, groups=groups)
        )

    def reduce[Result](
        self,
        read: Callable[[Job], Result],
        join: Callable[[Result, Result], Any],
        side_by_side: Callable[[Sequence[Result]], Result] | None = None,
    ) -> Result:
        """Join what is read from each range of rows. `side_by_side` lets models be read apart."""
        delayed = require("dask", "dask").delayed

        def reduced(span: _Span, rows: list[Any]) -> Any:
            leaf = delayed(functools.partial(span.read, read))
            return tree(list(itertools.starmap(leaf, rows)), join)

        results: list[Result] = self._computed(reduced, list, is_split=bool(side_by_side))
        return side_by_side(results) if side_by_side and len(results) > 1 else results[0]

    def whole(self) -> Job:
        """The job of all the rows, brought to this process."""
        jobs = self._computed(
            lambda span, rows: [functools.partial(span.job), rows],
            lambda found: list(itertools.starmap(*found[0])),
            is_split=False,
        )
        operands = [
            each[0]._replace(source=Joined([x.source for x in each], each[0].axes.index(ROW)))
            for each in zip(*(job.inputs.present for job in jobs), strict=True)
        ]
        shape = (*self.outline.shape[:2], sum(job.shape[ROW] for job in jobs))
        return self.outline._replace(inputs=Inputs(*operands), shape=shape)

    def _computed(
        self, plan: Callable[[_Span, list[Any]], Any], finish: Callable[[Any], Any], is_split: bool
    ) -> Any:
        """`finish` of a list with the computed `plan` for each set of models."""

        def attempt(may_pair: bool) -> Any:
            columns, (names, surveys), check = self._cut(is_split, may_pair)
            plans = [plan(*each) for each in columns]
            results, found, _ = require("dask", "dask").compute(plans, surveys, check)
            results = finish(results)
            if found:
                check_surveys("index labels", names, found)
            return results

        with contextlib.suppress(UnequalPartsError):
            return attempt(may_pair=True)
        return attempt(may_pair=False)

    def _cut(self, is_split: bool, may_pair: bool) -> tuple[list[tuple[_Span, Any]], Any, Any]:
        """For each set of models, the parts of each range of rows; the surveys; and a check."""
        are_frames = all(is_dask_frame(each.data) for each in self._models)
        is_split &= not are_frames  # A frame's columns are loaded together anyway.
        lazy = {each.name: each.lazy(is_split) for each in self._given if is_dask(each.data)}
        found, check = blocks_in_one_graph(
            list(lazy.values()), list(lazy), beside_others=len(lazy) < len(self._given)
        )
        blocks = dict(zip(lazy, found, strict=True))
        chunks = [_chunks(x, lazy.get(x.name), blocks.get(x.name)) for x in self._given]
        by_block = check is not None
        pairs = paired(list(itertools.chain(*chunks)), by_block) if may_pair else None
        if by_block and not pairs:
            raise ValueError(
                "the arguments were shuffled apart, into different partitions. Pass the columns "
                "of one Dask frame, without .values"
            )
        starts, parts = pairs or aligned(list(itertools.chain(*chunks)))

        owners = [each for each, own in zip(self._given, chunks, strict=True) for _ in own]
        surveys = _surveys(owners, parts, starts)

        nothing = [None] * len(starts)
        shared = [nothing if each.data is None else parts.pop(0) for each in self._shared]
        layout, models = self.outline.layout, self.outline.shape[MODEL]
        sets, widths = [parts], [models]
        if is_split and len(parts) > 1:
            sets, name = [[each] for each in parts], self._models[0].name
            widths = (
                [1] * models if self._is_list else lazy[name].chunks[self._models[0].model_axis]
            )
        columns, edges = [], itertools.pairwise(itertools.accumulate(widths, initial=0))
        for own, (first, stop) in zip(sets, edges, strict=True):
            own_names = tuple((layout.model_names or range(models))[first:stop])
            is_named = layout.model_names or len(sets) > 1 or self._is_list
            span = _Span(self._options, own_names if is_named else None, self._is_list)
            columns.append((span, list(zip(starts, *shared, *own, strict=True))))
        return columns, surveys, check


def _surveys(
    columns: list[_Column], parts: list[list[Any]], starts: list[Any]
) -> tuple[list[str], list[Any]]:
    """The names of the columns that have row labels, and a delayed survey for each range."""
    delayed, indexes = require("dask", "dask").delayed, {}
    if not any(is_dask_frame(each.data) for each in columns):
        return [], []  # The outline had all the labels.
    for (name, data, axis, _), own in zip(columns, parts, strict=True):
        if is_dask_frame(data):
            if labels_along(data._meta, 0) is not None:
                indexes[name] = [delayed(labels_along)(part, axis) for part in own]
        elif (labels := labels_along(data, axis)) is not None:
            spans = itertools.pairwise([*starts, len(labels)])
            indexes[name] = [delayed(labels[a:b], traverse=False, pure=False) for a, b in spans]
    rows = zip(*indexes.values(), strict=True) if len(indexes) > 1 else ()
    return list(indexes), list(map(delayed(survey), rows))


def _row_count(data: Any, axis: int) -> float:
    if is_dask_frame(data):
        return math.nan
    if not axis and not hasattr(data, "shape"):
        return len(data)
    shape: tuple[float, ...] = np.shape(data)
    return shape[axis] if axis < len(shape) else math.nan


def _chunks(column: _Column, lazy: Any, blocks: Any) -> list[Chunks]:
    """One for each chunk of models."""
    _, data, axis, _ = column
    if lazy is None:
        data = np.asarray(data, object) if axis and not hasattr(data, "shape") else data
        return [Chunks([data], [_row_count(data, axis)], axis)]
    if is_dask_frame(lazy):
        return [Chunks(list(blocks), [math.nan] * len(blocks), axis)]
    by_row = np.moveaxis(blocks, axis, -1).reshape(-1, blocks.shape[axis])
    return [Chunks(list(each), lazy.chunks[axis], axis) for each in by_row]
