"""Cut arguments that are chunked differently into the same ranges of rows."""

import bisect
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._extras import require


class Chunks(NamedTuple):
    """One argument, or some of its models, cut along its rows."""

    parts: Sequence[Any]  # delayed, or else in memory
    lengths: Sequence[float]  # NaN where Dask does not know
    row_axis: int


class UnequalPartsError(Exception):
    """Partitions that were taken to pair have different lengths."""


def paired(arguments: list[Chunks], is_forced: bool) -> tuple[list[Any], list[list[Any]]] | None:
    """What `aligned` gives, on the chance that as many partitions have the same lengths.

    It spares running the graph once for the lengths alone. Known lengths need it only if forced.
    """
    counts = {len(each.parts) for each in arguments}
    are_unknown = all(math.isnan(x) for each in arguments for x in each.lengths)
    if len(counts) > 1 or not (are_unknown or is_forced):
        return None
    return [f"partition {x}" for x in range(counts.pop())], [list(x.parts) for x in arguments]


def aligned(arguments: list[Chunks]) -> tuple[list[Any], list[list[Any]]]:
    """Where each common range of rows starts, and every argument's delayed part for each."""
    dask = require("dask", "dask")

    def length(each: Chunks, part: Any, known: float) -> Any:
        return dask.delayed(np.shape)(part)[each.row_axis] if math.isnan(known) else known

    lengths = dask.compute(
        *([length(each, *pair) for pair in zip(*each[:2], strict=True)] for each in arguments)
    )
    edges = [[0, *itertools.accumulate(each)] for each in lengths]
    if len(totals := sorted({each[-1] for each in edges})) > 1:
        raise ValueError(f"all arguments must have the same rows, not {totals[0]} and {totals[-1]}")
    spans = list(itertools.pairwise(sorted(set(itertools.chain(*edges))))) or [(0, 0)]

    def cut(each: Chunks, own: list[int], start: int, stop: int) -> Any:
        number = min(bisect.bisect_right(own, start), len(each.parts)) - 1
        part, span = each.parts[number], (each.row_axis, start - own[number], stop - own[number])
        if not isinstance(part, require("dask.delayed", "dask").Delayed):
            return dask.delayed(_rows_of(part, *span), traverse=False, pure=False)
        is_whole = own[number : number + 2] == [start, stop]
        return part if is_whole else dask.delayed(_rows_of)(part, *span)

    parts = [[cut(*pair, *span) for span in spans] for pair in zip(arguments, edges, strict=True)]
    return [start for start, _ in spans], parts


def _rows_of(data: Any, axis: int, start: int, stop: int) -> Any:
    index = (*[slice(None)] * axis, slice(start, stop))
    return getattr(data, "iloc", data)[index if axis else index[0]]
